"""A texture's packed bits on a device, and the two kernels that read them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import CHUNK_VALUES, Arrays, Data, Floats32, InputError, check_choice, check_int
from tsnn_lab.data import check_aligned, query_table, real_array, require_finite
from tsnn_lab.nn.internals import Weights
from tsnn_lab.recipes.texture._corrections import device_words
from tsnn_lab.recipes.texture._shape import TextureShape
from tsnn_lab.runtime import (
    NOTHING,
    Device,
    DeviceArray,
    Launch,
    Output,
    Stream,
    buffer_on,
    device_rows,
    output_array,
    rows_arguments,
    run_over_rows,
)

_WIDEST_IN_TRACER = 128
"""It equals the Slang `kWidestDecoder`."""


def packed_buffers(shape: TextureShape, stored: Arrays) -> Arrays:
    """The `grids` and `features` that a kernel or an exported shader reads."""
    packed = stored["features"]
    words = [np.pad(packed, (0, -len(packed) % 4)).view(np.uint32)]
    if shape.reserve:
        words.append(device_words(stored["corrections"], shape.mip_sizes, shape.sources))
    features = np.concatenate([*words, np.zeros(1, np.uint32)])
    return {"grids": np.array(shape.grids, np.uint32), "features": features}


def tracer_words(
    shape: TextureShape, channels: Sequence[Floats32], stored: Arrays
) -> NDArray[np.uint32] | None:
    """The words of `CompressedTexture` in rendering/maps.slang, or None if it cannot be one."""
    maps = np.column_stack(channels).astype(np.float32)
    if (
        max([shape.inputs, *shape.hidden]) > _WIDEST_IN_TRACER
        or (np.abs(maps[:, 2:] - 0.5) > 0.5).any()
    ):
        return None
    layers, grids = (
        shape.layout.networks.split(shape.whole_network(stored)),
        shape.grids[: shape.levels + 1],
    )
    parts = [np.array(grids, np.uint32).ravel(), maps.ravel().view(np.uint32)]
    for matrix, biases in layers:
        values = np.concatenate([biases, matrix.T], axis=None, dtype=np.float32)
        parts += [np.array(matrix.shape[::-1], np.uint32), values.view(np.uint32)]
    head = [shape.width, shape.height, shape.channels, shape.wrap, shape.fine, shape.coarse]
    features = len(head) + 4 + sum(map(len, parts))
    corrections = (features + -(-len(stored["features"]) // 4)) * bool(shape.reserve)
    head += [len(grids), len(layers), features, corrections]
    return np.concatenate(
        [np.array(head, np.uint32), *parts, packed_buffers(shape, stored)["features"]]
    )


class Decoder:
    def __init__(
        self, device: Device, shape: TextureShape, channels: Sequence[Floats32], stored: Arrays
    ) -> None:
        self.device, self._shape = device, shape
        arrays = packed_buffers(shape, stored)
        self._decoder = {
            "network": Weights(
                device, shape.layout.networks, shape.whole_network(stored)
            ).arguments,
            "grids": device.upload(arrays["grids"]),
            "features": {"words": device.upload(arrays["features"]), "start": 0},
            "channels": device.upload(np.column_stack(channels)),
        }

    def _launch(self, entry: str, part: slice, half: bool) -> Launch:
        # Corrections of a bit a value or more are finer than the error of half precision.
        half = half and 8 * self._shape.reserve < self._shape.values
        [kernel] = self.device.kernels(self._shape.kernel(entry, half))
        return kernel.bind({"query": {"decoder": self._decoder, "firstChannel": part.start}})

    def decode(self, mip: int, part: slice, out: Output | None, half: bool) -> Output:
        device, sizes, channels = self.device, self._shape.mip_sizes, part.stop - part.start
        if len(sizes) == 1 and mip != 0:
            raise InputError(f"This texture has only mip 0, got {mip!r}. Fit it with mips=True.")
        width, height = sizes[mip := check_int("mip", mip, 0, len(sizes) - 1)]
        array = output_array(out, (height, width, channels), np.float32)
        across = (width + 1) // 2
        rows = 2 * max(device.launch_samples // across, 1)
        if isinstance(array, DeviceArray):
            buffer = buffer_on(device, array, "out")
        else:
            rows = min(rows, 2 * max(CHUNK_VALUES // (2 * width * channels), 1))
            buffer = device.allocate(4 * min(rows, height) * width * channels)
        result = rows_arguments(buffer, channels)
        launch = self._launch("decode", part, half)
        unused = rows_arguments(device.placeholder(written=False), 0)
        launch.update({"query": {"result": result, "uv": unused, "lods": unused}})
        launch.update({"mip": mip, "size": (width, height)})
        for top in range(0, height, rows):
            count = min(rows, height - top)
            blocks = {"first": top // 2 * across, "count": (count + 1) // 2 * across}
            launch.update({"query.range": blocks, "firstRow": top * isinstance(array, np.ndarray)})
            with device.lock:
                launch.run(blocks["count"])
                if isinstance(array, np.ndarray):
                    target = array[top : top + count]
                    target[:] = buffer.read(np.float32, target.size).reshape(target.shape)
        return array

    def sample(
        self, uv: Data, lod: Data, filter_: str, part: slice, out: Output | None, half: bool
    ) -> Output:
        shape, channels = self._shape, part.stop - part.start
        if isinstance(uv, DeviceArray):
            rows = device_rows(uv, "uv", 2)
        else:
            check_aligned({"uv": uv, "lod": lod})
            table = query_table(uv, "uv", 2, None)
            require_finite(table, "uv")
            uv, rows = table.values, len(table.values)
        lods, single = _read_lods(lod, rows)
        between_mips = shape.mips and (lods.columns > 0 or single % 1 > 0)
        linear = check_choice("filter", filter_, ("linear", "nearest")) == "linear"
        launch, taps = self._launch("filter", part, half), 8 if between_mips else 4
        launch.update({"size": (shape.width, shape.height), "mips": len(shape.mip_sizes)})
        launch.update({"lod": single, "wraps": int(shape.wrap), "taps": taps if linear else 1})
        inside = (lambda x: x.astype(float) % 1) if shape.wrap else (lambda x: np.clip(x, 0, 1))
        result = Stream(output_array(out, (rows, channels), np.float32), channels)
        inputs = {"uv": Stream(uv, 2, inside), "lods": lods}
        run_over_rows(self.device, launch, rows, inputs, {"result": result}, prefix="query.")
        return result.array


def _read_lods(lod: Data, rows: int) -> tuple[Stream, float]:
    """A stream with a level of detail for each row, or else no stream and one level for all."""
    if not isinstance(lod, DeviceArray):
        lod = np.clip(real_array(lod, "lod").astype(float), 0, 32)
        if np.isnan(lod).any():
            raise InputError("lod must not be NaN.")
        if lod.ndim == 0:
            return NOTHING, float(lod)
    if lod.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"lod must be a number, or one for each of {rows:,} rows; got {lod.shape}."
        )
    return Stream(lod, 1), 0.0
