"""Exposes an image in chunks of pixels: the host's side of recipes/film.slang."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tsnn_lab.base._checks import check_int
from tsnn_lab.runtime._array import DeviceArray, buffer_on
from tsnn_lab.runtime._device import Arguments, Device
from tsnn_lab.runtime._streams import output_array

_MAX_CHUNK = 1 << 22


def chunk_pixels(device: Device, size: tuple[int, int]) -> int:
    return min(size[0] * size[1], device.launch_samples, _MAX_CHUNK)


def expose(
    device: Device,
    size: tuple[int, int],
    spp: int,
    out: Any,
    add_sample: Callable[[Arguments], None],
) -> Any:
    """`add_sample` gets the fields of `Film`, and launches what adds one sample to those pixels."""
    spp = check_int("spp", spp, 1, 1 << 24)
    image = output_array(out, (size[1], size[0], 3), np.float32)
    total, chunk = size[0] * size[1], chunk_pixels(device, size)
    on_device = isinstance(image, DeviceArray)
    buffer = (
        buffer_on(device, image, "out")
        if isinstance(image, DeviceArray)
        else device.allocate(12 * chunk)
    )
    for first in range(0, total, chunk):
        count = min(chunk, total - first)
        pixels = {"values": buffer, "first": first * on_device, "columns": 3}
        for sample in range(spp):
            with device.lock:
                add_sample(
                    {"pixels": pixels, "range": {"first": first, "count": count}, "samples": sample}
                )
        if isinstance(image, np.ndarray):
            image.reshape(-1)[3 * first :][: 3 * count] = buffer.read(np.float32, 3 * count)
    return image
