"""Paths that end in the cache: those of pixels, and those that make training records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.nn._layout import round_up
from tsnn_lab.recipes.radiance._structure import INPUTS, box_arguments
from tsnn_lab.render._scene import Scene, chunk_pixels, expose
from tsnn_lab.runtime._device import Arguments, Device, KernelSpec
from tsnn_lab.train._batches import rows_arguments

TRACE_PIXELS = KernelSpec("recipes/radiance_paths.slang", "tracePixels")
TRACE_RECORDS = KernelSpec("recipes/radiance_paths.slang", "traceRecords")
_RECORDED = 4
"""As `kRecorded`."""
_PATH_BYTES = 64
_UNIT_RECORDS = 1 << 14


class PixelPaths:
    """Renders images of one size. It keeps its buffer, so that a frame allocates nothing."""

    def __init__(self, device: Device, size: tuple[int, int]) -> None:
        self.device, self.size = device, size
        stride = chunk_pixels(device, size)
        self._paths = {"planes": device.allocate(_PATH_BYTES * stride), "stride": stride}

    def render(
        self,
        frame: Arguments,
        close: KernelSpec,
        cache: Arguments,
        spread: float,
        spp: int,
        out: Any,
    ) -> Any:
        tracer, closer = self.device.kernels(TRACE_PIXELS, close)
        trace = tracer.bind({"frame": frame, "spread": spread, "paths": self._paths})
        finish = closer.bind({"cache": cache, "scene": frame["scene"], "paths": self._paths})
        trace.uneven = True

        def add_sample(film: Arguments) -> None:
            trace.update({"range": film["range"], "frame": {"index": film["samples"]}})
            trace.run(film["range"]["count"])
            finish.update({"film": film}).run(film["range"]["count"])

        return expose(self.device, self.size, spp, out, add_sample)


class TrainingPaths:
    """Fills a table of `inputs` with at least `records` rows, and leaves their `paths` open."""

    def __init__(
        self,
        device: Device,
        cube: NDArray[np.float64],
        records: int,
        spread: float,
        unbiased: float,
    ) -> None:
        self.rows = round_up(records, _RECORDED)
        self.inputs = device.allocate(4 * INPUTS * self.rows)
        self.paths: Arguments = {
            "planes": device.allocate(_PATH_BYTES * self.rows),
            "stride": self.rows,
        }
        self.launch = device.kernels(TRACE_RECORDS)[0].bind(
            {
                "box": box_arguments(cube),
                "pathCount": self.rows // _RECORDED,
                "spread": spread,
                "unbiased": unbiased,
                "inputs": rows_arguments(self.inputs, INPUTS),
                "paths": self.paths,
            }
        )
        self.launch.uneven = True

    def trace(self, index: int) -> None:
        self.launch.set("frame.index", index)
        self.launch.run(self.rows // _RECORDED)


def typical_target(device: Device, scene: Scene, cube: NDArray[np.float64]) -> float:
    """The mean radiance over reflectance, from a few whole paths."""
    paths = TrainingPaths(device, cube, _UNIT_RECORDS, 0, unbiased=1)
    with device.lock:
        paths.launch.update({"frame": scene._frame(device, (1, 1), (0, 0))})
        paths.trace(0)
        planes = paths.paths["planes"].read().reshape(4, -1, 4)
    return float(planes[3, :, :3].mean(dtype=np.float64))
