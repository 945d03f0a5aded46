"""Launches on device arrays, kept so that the same call again costs the host almost nothing."""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

from tsnn_lab.runtime._array import DeviceArray
from tsnn_lab.runtime._device import Device, Launch

_ByCall = dict[Hashable, tuple[Launch, int]]


class Repeats:
    """A launch is forgotten with either of its arrays. `call` tells apart all else about it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._kept: WeakKeyDictionary[DeviceArray, WeakKeyDictionary[DeviceArray, _ByCall]]
        self._kept = WeakKeyDictionary()

    def keep(
        self, x: DeviceArray, out: DeviceArray, call: Hashable, launch: Launch, rows: int
    ) -> None:
        """For a launch that has just run on all the rows."""
        if rows <= self._device.launch_samples:
            self._kept.setdefault(out, WeakKeyDictionary()).setdefault(x, {})[call] = launch, rows

    def run(self, x: DeviceArray, out: DeviceArray, call: Hashable) -> bool:
        """Whether there was such a launch."""
        try:
            launch, rows = self._kept[out][x][call]
        except KeyError:
            return False
        with self._device.lock:
            launch.run(rows)
        return True
