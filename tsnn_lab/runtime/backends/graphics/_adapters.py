"""Finds the adapters without opening one.

The Vulkan loader is asked directly: it answers in milliseconds, while slangpy imports in seconds.
"""

import ctypes
import os
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence
from ctypes import byref, c_uint32, c_void_p
from dataclasses import dataclass
from pathlib import Path

from tsnn_lab.runtime._backend import Backend, Macros, Work
from tsnn_lab.runtime._device import NoHardwareError

_DEVICE_TYPE_CPU = 4
_VERSION_1_1 = 1 << 22 | 1 << 12
# Values of VkStructureType
_PROPERTIES_2, _SUBGROUP_SIZE_CONTROL, _COOPERATIVE_MATRIX = 1000059001, 1000225000, 1000506001
_HALF, _FLOAT, _SUBGROUP_SCOPE = 0, 1, 3


@dataclass(frozen=True)
class Adapter:
    is_hardware: bool
    matrix_shape: tuple[int, int] | None
    """The side of its cooperative matrices and its subgroup size, if the back end can use them."""
    driver_version: int = 0


@dataclass(frozen=True)
class CooperativeMatrices(Backend):
    """Half-precision products on a Vulkan GPU's matrix units."""

    macros: Macros
    group_threads: int
    has_vectors: bool
    name: str = "cooperative matrix"
    half = True

    def tuned(self, work: Work) -> Sequence[Backend]:
        is_query = work.task == "query field" and work.is_settled
        return [CooperativeVectors() if is_query and self.has_vectors else self]


@dataclass(frozen=True)
class CooperativeVectors(Backend):
    """The same units, which a thread uses on its own. It cannot train."""

    name: str = "cooperative vector"
    macros: Macros = (("TSNN_HALF_CELLS", "1"), ("TSNN_BACKEND_COOPVEC", "1"))
    group_threads: int = 64
    half = uses_vectors = True


def cooperative_matrices(
    side: int, subgroup: int, conversions: bool, vectors: bool = False
) -> Backend:
    macros = (
        ("TSNN_MATRIX_SIDE", str(side)),
        ("TSNN_SUBGROUP_SIZE", str(subgroup)),
        *[("TSNN_MATRIX_CONVERSIONS", "1")] * conversions,
        ("TSNN_BACKEND_COOPMAT", "1"),
    )
    return CooperativeMatrices(macros, 4 * subgroup, vectors)


def driver_identity(kind: str, adapters: Mapping[str, Adapter]) -> str:
    """What changes when the driver does, found without opening a device."""
    if kind == "vulkan":
        return repr(sorted(adapters.items()))
    # Metal's driver is part of the system. Windows keeps all its drivers in one folder.
    drivers = Path(os.environ.get("SYSTEMROOT", ""), "System32", "DriverStore", "FileRepository")
    return f"{platform.platform()} {drivers.is_dir() and drivers.stat().st_mtime}"


def direct3d_adapters() -> dict[str, Adapter]:
    """The adapters by name. Windows always lists a software one."""
    import slangpy

    names = [found.name for found in slangpy.Device.enumerate_adapters(slangpy.DeviceType.d3d12)]
    if not names:
        raise NoHardwareError("Direct3D 12 lists no adapter. Install your GPU's driver.")
    return {name: Adapter(not name.startswith("Microsoft Basic"), None) for name in names}


def require_metal_compiler() -> None:
    """slangpy needs Xcode's. Asking for it by name would make macOS offer to install tools."""
    chosen = subprocess.run(["xcode-select", "--print-path"], capture_output=True, check=False)
    if b".app/" not in chosen.stdout:
        raise NoHardwareError("It needs the compiler of a full Xcode, which is not installed.")


def vulkan_adapters() -> dict[str, Adapter]:
    """The adapters by name. A listed adapter may not open."""
    names = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}
    try:
        vulkan = ctypes.CDLL(names.get(sys.platform, "libvulkan.so.1"))
    except OSError as error:
        raise NoHardwareError(
            "No Vulkan loader was found. Install your GPU's driver and the loader "
            "(Debian and Ubuntu: apt install libvulkan1)."
        ) from error
    # VkApplicationInfo with only the API's version, in a VkInstanceCreateInfo with only that.
    application = (c_uint32 * 12)(*[0] * 11, _VERSION_1_1)
    create_info = (ctypes.c_uint64 * 8)(1, 0, 0, ctypes.addressof(application))
    instance = c_void_p()
    adapters = {}
    if vulkan.vkCreateInstance(create_info, None, byref(instance)) == 0:
        handles = (c_void_p * 64)()
        count = c_uint32(len(handles))
        if vulkan.vkEnumeratePhysicalDevices(instance, byref(count), handles) >= 0:
            for handle in handles[: count.value]:
                # VkPhysicalDeviceProperties begins with four ids, the device's type and its name.
                properties = (c_uint32 * 512)()
                vulkan.vkGetPhysicalDeviceProperties(c_void_p(handle), properties)
                name = ctypes.string_at(ctypes.addressof(properties) + 20).decode(errors="replace")
                shape = _matrix_shape(vulkan, instance, c_void_p(handle))
                adapters[name] = Adapter(properties[4] != _DEVICE_TYPE_CPU, shape, properties[1])
        vulkan.vkDestroyInstance(instance, None)
    if not adapters:
        raise NoHardwareError("Vulkan lists no adapter. Install your GPU's Vulkan driver.")
    return adapters


def _matrix_shape(
    vulkan: ctypes.CDLL, instance: c_void_p, adapter: c_void_p
) -> tuple[int, int] | None:
    """Square half-precision products with both kinds of sums, on subgroups of one fixed size."""
    count = c_uint32()
    vulkan.vkEnumerateDeviceExtensionProperties(adapter, None, byref(count), None)
    extensions = ctypes.create_string_buffer(260 * count.value)
    vulkan.vkEnumerateDeviceExtensionProperties(adapter, None, byref(count), extensions)
    vulkan.vkGetInstanceProcAddr.restype = c_void_p
    address = vulkan.vkGetInstanceProcAddr(
        instance, b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    )
    if not address or b"VK_KHR_cooperative_matrix\0" not in extensions.raw:
        return None

    # Both structures have their fields after a 16-byte header.
    sizes = (c_uint32 * 8)(_SUBGROUP_SIZE_CONTROL)
    vulkan.vkGetPhysicalDeviceProperties2(
        adapter, (ctypes.c_uint64 * 128)(_PROPERTIES_2, ctypes.addressof(sizes))
    )
    smallest, largest = sizes[4:6]
    products = ((c_uint32 * 14) * 256)(*[(c_uint32 * 14)(_COOPERATIVE_MATRIX)] * 256)
    count.value = len(products)
    ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p, c_void_p)(address)(
        adapter, byref(count), products
    )
    offered = {tuple(product[4:13]) for product in products[: count.value]}
    for side in (16, 8):
        wanted = {
            (side, side, side, _HALF, _HALF, sums, sums, 0, _SUBGROUP_SCOPE)
            for sums in (_HALF, _FLOAT)
        }
        if wanted <= offered and side <= smallest == largest <= 32:
            return side, smallest
    return None
