"""Asks the Vulkan loader what it has, which takes milliseconds where importing slangpy takes seconds."""

import ctypes
import sys
from ctypes import byref, c_uint32, c_void_p

from tsnn_lab.runtime._device import NoHardwareError

_DEVICE_TYPE_CPU = 4


def vulkan_adapters() -> dict[str, bool]:
    """Each adapter's name, and whether it is real hardware. A listed adapter may not open."""
    names = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}
    try:
        vulkan = ctypes.CDLL(names.get(sys.platform, "libvulkan.so.1"))
    except OSError as error:
        raise NoHardwareError(
            "No Vulkan loader was found. Install your GPU's driver and the loader "
            "(Debian and Ubuntu: apt install libvulkan1)."
        ) from error
    create_info = (ctypes.c_uint64 * 8)(1)  # VkInstanceCreateInfo with only its sType set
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
                adapters[name] = properties[4] != _DEVICE_TYPE_CPU
        vulkan.vkDestroyInstance(instance, None)
    if not adapters:
        raise NoHardwareError("Vulkan lists no adapter. Install your GPU's Vulkan driver.")
    return adapters
