"""Opens devices, and chooses among them."""

import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from tsnn_lab.base import DeviceError, DeviceWarning, check_choice, html_table, text_table, warn
from tsnn_lab.runtime._device import Device, NoHardwareError
from tsnn_lab.runtime._verdicts import Trial
from tsnn_lab.runtime.backends.cpu._device import CheckedCpuDevice, CpuDevice
from tsnn_lab.runtime.backends.cuda._device import CudaDevice, cuda_identity
from tsnn_lab.runtime.backends.graphics._adapters import (
    Adapter,
    direct3d_adapters,
    driver_identity,
    require_metal_compiler,
    vulkan_adapters,
)

KINDS = ("cuda", "vulkan", "d3d12", "metal", "cpu")
"""Fastest first."""

_PLATFORMS = {"d3d12": ("win32", "Windows"), "metal": ("darwin", "macOS")}

_opened: dict[str, Device] = {}
_automatic: list[Device] = []
_lock = threading.RLock()


def _open_gpu(kind: str, keeps_kernels: bool) -> Device:
    if kind == "cuda":
        return CudaDevice()
    try:
        from tsnn_lab.runtime.backends.graphics._device import GraphicsDevice
    except ImportError as error:
        raise DeviceError(f"slangpy does not import ({error}). Reinstall it.") from error

    return GraphicsDevice(kind, _adapters(kind), keeps_kernels)


def _adapters(kind: str) -> dict[str, Adapter]:
    if kind in _PLATFORMS and sys.platform != _PLATFORMS[kind][0]:
        raise NoHardwareError(f"It exists only on {_PLATFORMS[kind][1]}.")
    if kind == "metal":
        require_metal_compiler()
        return {}
    return vulkan_adapters() if kind == "vulkan" else direct3d_adapters()


def _open_with_trial(kind: str, ignores_cache: bool = False) -> tuple[Device, Trial]:
    """A GPU has passed its trial. The CPU's runs while its first kernels compile."""
    if kind == "cpu":
        cpu = CpuDevice()
        trial = Trial(kind, cpu.identity, ignores_cache)
        cpu.trying = trial.meanwhile
        return cpu, trial
    identity = cuda_identity() if kind == "cuda" else driver_identity(kind, _adapters(kind))
    trial = Trial(kind, identity, ignores_cache)
    return _open_gpu(kind, trial.run().keeps_kernels), trial


def open_untried(kind: str, keeps_kernels: bool) -> Device:
    """For the process that runs the device's trial."""
    _opened[kind] = CpuDevice() if kind == "cpu" else _open_gpu(kind, keeps_kernels)
    return _opened[kind]


def _open(kind: str) -> Device:
    with _lock:
        if kind not in _opened:
            _opened[kind] = _open_with_trial(kind)[0]
        return _opened[kind]


def _open_hardware(kind: str) -> Device:
    """Like `_open`, but a software adapter counts as absent and is not even opened."""
    if kind in ("vulkan", "d3d12") and not any(a.is_hardware for a in _adapters(kind).values()):
        raise NoHardwareError("It has only a software adapter.")
    device = _open(kind)
    if device.is_software:
        raise NoHardwareError("It has only a software adapter.")
    return device


def _choose() -> Device:
    reasons: dict[str, DeviceError] = {}
    attempts = [(_open_hardware, kind) for kind in KINDS] + [(_open, "vulkan"), (_open, "d3d12")]
    for opener, kind in attempts:
        try:
            device = opener(kind)
        except DeviceError as error:
            reasons[kind] = error
            continue
        for faster, reason in reasons.items():
            if not isinstance(reason, NoHardwareError):
                warn(
                    f"Running on {device.kind} ({device.name}), because {faster}, which would be "
                    f"faster, does not work. {reason}",
                    DeviceWarning,
                )
        return device
    listed = "".join(f"\n  {kind}: {reason}" for kind, reason in reasons.items())
    raise DeviceError(f"No device works.{listed}")


def use_checked_cpu() -> None:
    """From now on, every `device` setting gives debug mode's device."""
    with _lock:
        _automatic[:] = [CheckedCpuDevice()]
        _opened.update(dict.fromkeys(KINDS, _automatic[0]))


def requested_kind(setting: str | None) -> str:
    """The kind that a `device` setting asks for. TSNN_LAB_DEVICE stands in for None and "auto"."""
    choices = ("auto", *KINDS)
    if setting is not None and check_choice("device", setting, choices) != "auto":
        return setting
    default = os.environ.get("TSNN_LAB_DEVICE", "").strip().lower()
    return check_choice("TSNN_LAB_DEVICE", default, choices) if default else "auto"


def get_device(setting: str | None = None) -> Device:
    if isinstance(setting, str) and setting in _opened:
        return _opened[setting]
    kind = requested_kind(setting)
    if kind == "auto":
        with _lock:
            if not _automatic:
                _automatic.append(_choose())
            return _automatic[0]
    try:
        return _open(kind)
    except DeviceError as error:
        raise DeviceError(
            f"The device {kind!r} is not available. {error} tsnn_lab.devices() lists the others."
        ) from error


@dataclass(frozen=True)
class DeviceInfo:
    """One kind of device, and whether it opens here."""

    kind: str
    """What to pass as `device=`."""
    available: bool
    name: str = ""
    backend: str = ""
    """How it trains networks: "mma.sync", "cooperative matrix", "SIMD" or "portable"."""
    software: bool = False
    """Whether it is a GPU emulated on the CPU."""
    reason: str = ""
    """Why it does not open, and what to do."""


class DeviceList(list[DeviceInfo]):
    _HEADER = ("device", "opens", "back end", "details")

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (info.kind, "yes", info.backend, info.name + " (software, slow)" * info.software)
            if info.available
            else (info.kind, "no", "", info.reason)
            for info in self
        ]

    def __repr__(self) -> str:
        return text_table("Devices", self._rows(), self._HEADER)

    def _repr_html_(self) -> str:
        return html_table("Devices", self._rows(), self._HEADER)


def devices() -> list[DeviceInfo]:
    """Try to open every kind of device. Those that open come first, the fastest at the top.

    >>> "cpu" in [device.kind for device in tl.devices() if device.available]
    True
    """
    found = []
    for kind in KINDS:
        try:
            device = _open(kind)
        except DeviceError as error:
            found.append(DeviceInfo(kind, False, reason=str(error)))
        else:
            backend = device.half_backend.name
            found.append(DeviceInfo(kind, True, device.name, backend, device.is_software))
    return DeviceList(sorted(found, key=lambda info: (not info.available, info.software)))


def try_devices() -> Iterator[tuple[str, bool, str]]:
    """Run every kind's trial again. Each gives its kind, whether it works, and the details."""
    for kind in KINDS:
        try:
            device, trial = _open_with_trial(kind, ignores_cache=True)
            verdict = trial.run()
        except DeviceError as error:
            yield kind, False, str(error)
        else:
            notes = [device.name, device.half_backend.name, f"relative error {verdict.error:.1e}"]
            notes += ["emulated in software"] * device.is_software
            notes += ["it crashes if kernels are kept on disk"] * (not verdict.keeps_kernels)
            yield kind, True, "; ".join(notes)
