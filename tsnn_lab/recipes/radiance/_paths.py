"""Paths that end in the cache: those of pixels, and those that make training records."""

import copy

import numpy as np

from tsnn_lab.base import Arrays, Floats, Floats32, InputError
from tsnn_lab.nn import Loss
from tsnn_lab.nn.internals import round_up
from tsnn_lab.recipes.radiance._cache_field import CacheField
from tsnn_lab.render import SURFACE_INPUTS, Camera, Scene, box_arguments, chunk_pixels, expose
from tsnn_lab.runtime import Arguments, Device, KernelSpec, Launch, Output, rows_arguments
from tsnn_lab.slang import Slang
from tsnn_lab.train import Program, Setup
from tsnn_lab.train.field_objectives import FieldProgram, Supervised

TRACE_PIXELS = KernelSpec("recipes/radiance_paths.slang", "tracePixels")
TRACE_RECORDS = KernelSpec("recipes/radiance_paths.slang", "traceRecords")
Tracer = tuple[KernelSpec, Arguments]
"""A kernel with the arguments of `tracePixels`, and any others that it needs."""
FRAME_STEPS = 4
"""The steps that one set of traced records feeds."""
_RECORDED = 4
"""The most records of one path. It must equal `kRecorded` in recipes/radiance_paths.slang."""
_PLANES = 6
_PATH_BYTES = 16 * _PLANES
_UNIT_RECORDS = 1 << 14
_UNIT_LEEWAY = 10
"""A network can make up for a unit that is wrong by up to this factor."""


class PixelPaths:
    """Renders images of one size. It keeps its buffer, so that a frame allocates nothing."""

    def __init__(self, device: Device, size: tuple[int, int]) -> None:
        self.device, self.size = device, size
        stride = chunk_pixels(device, size)
        self._paths = {"planes": device.allocate(_PATH_BYTES * stride), "stride": stride}

    def render(
        self,
        paths: Tracer,
        frame: Arguments,
        close: KernelSpec,
        cache: Arguments,
        spread: float,
        spp: int,
        out: Output | None,
    ) -> Output:
        tracer, closer = self.device.kernels(paths[0], close)
        trace = tracer.bind({**paths[1], "frame": frame, "spread": spread, "paths": self._paths})
        finish = closer.bind({"cache": cache, "paths": self._paths})
        trace.uneven = True

        def add_sample(film: Arguments, pixels: int) -> None:
            trace.update({"range": film["range"], "frame": {"index": film["samples"]}})
            trace.run(pixels)
            finish.update({"film": film}).run(pixels)

        return expose(self.device, self.size, spp, out, add_sample)


class TrainingPaths:
    """Fills a table of `inputs` with at least `records` rows, and leaves their `paths` open."""

    def __init__(
        self, device: Device, cube: Floats, records: int, spread: float, unbiased: float
    ) -> None:
        self.rows = round_up(records, _RECORDED)
        self.inputs = device.allocate(4 * SURFACE_INPUTS * self.rows)
        self.planes = device.allocate(_PATH_BYTES * self.rows)
        self.paths: Arguments = {"planes": self.planes, "stride": self.rows}
        self.launch = device.kernels(TRACE_RECORDS)[0].bind(
            {
                "box": box_arguments(cube),
                "pathCount": self.rows // _RECORDED,
                "spread": spread,
                "unbiased": unbiased,
                "inputs": rows_arguments(self.inputs, SURFACE_INPUTS),
                "paths": self.paths,
            }
        )
        self.launch.uneven = True

    def trace(self, index: int) -> None:
        self.launch.set("frame.index", index)
        self.launch.run(self.rows // _RECORDED)


def some_records(device: Device, scene: Scene, cube: Floats) -> tuple[Floats32, Floats32]:
    """The field's inputs and targets, from a few whole paths."""
    paths = TrainingPaths(device, cube, _UNIT_RECORDS, 0, unbiased=1)
    with device.lock:
        paths.launch.update({"frame": scene.frame_arguments(device, (1, 1), (0, 0))})
        paths.trace(0)
        planes = paths.planes.read().reshape(_PLANES, -1, 4)
        return paths.inputs.read().reshape(-1, SURFACE_INPUTS), planes[3, :, :3]


def follow_lights(device: Device, cache: CacheField, scene: Scene) -> None:
    """Scale the cache's unit when the lights change. A network would follow them only slowly."""

    def lights(scene: Scene) -> tuple[object, ...]:
        lamps = (mesh.material.emission for mesh in scene.meshes.values())
        return id(scene.environment), *lamps, *(own.intensity for own in scene.lights.values())

    def brightness(scene: Scene) -> float:
        return float(some_records(device, scene, cache.cube)[1].mean(dtype=float))

    before = cache.lit_by
    if before is not None and before.tables is scene.tables:
        return
    if (before is None or lights(before) != lights(scene)) and (now := brightness(scene)):
        unit = cache.unit
        if before is not None:
            before.camera = scene.camera  # so that both estimates use the same paths
            unit *= now / (brightness(before) or now)
        cache.unit = unit if 1 / _UNIT_LEEWAY < unit / now < _UNIT_LEEWAY else now
    cache.lit_by = copy.copy(scene)


class PathLoss(Supervised):
    """A cache's loss on paths through a scene, whose ends ask the cache itself."""

    def __init__(self, loss: Loss | Slang, scene: Scene, spread: float, unbiased: float) -> None:
        super().__init__(loss)
        self.scene, self.spread, self.unbiased = scene, spread, unbiased
        self.size = (3, 2)
        """The size of the image through whose pixels the paths start."""

    def bind(self, setup: Setup) -> Program:
        return _PathProgram(setup, setup.model_as(CacheField, self), self)


class _PathProgram(FieldProgram):
    loss_noise = 1000.0
    """The loss is mostly the paths' own noise, which fireflies can raise a lot."""

    def __init__(self, setup: Setup, cache: CacheField, loss: PathLoss) -> None:
        self._cache, self._loss = cache, loss
        super().__init__(setup, cache, loss)
        self.kernels += [cache.cache_kernel("closePaths", setup.half), TRACE_RECORDS]

    def open(self, setup: Setup) -> None:
        records, loss = FRAME_STEPS * self.batch_size, self._loss
        self._paths = TrainingPaths(
            self.device, self._cache.cube, records, loss.spread, loss.unbiased
        )
        self._targets = self.device.allocate(12 * self._paths.rows)
        self._tables = {"inputs": self._paths.inputs, "targets": self._targets}
        self._unit, self._to_unit = self._cache.unit, self.device.upload(self._unit_maps())
        self._filled_at = -FRAME_STEPS
        self._view: tuple[object, Camera, tuple[int, int]] | None = None
        saved = setup.saved
        if setup.state.remaining and "filled_at" in saved:
            for name, buffer in self._tables.items():
                if name not in saved or saved[name].nbytes != buffer.nbytes:
                    raise InputError("The saved training state is damaged: its records do not fit.")
                buffer.write(saved[name])
            self._filled_at = int(saved["filled_at"].sum())

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        film = {"pixels": rows_arguments(self._targets, 3), "range": {"count": self._paths.rows}}
        self._close = self.device.kernels(self.kernels[1])[0].bind(
            {
                "cache": self._cache.cache_arguments(self.device, weights),
                "paths": self._paths.paths,
                "film": film,
            }
        )
        return {
            **super().arguments(weights, cell_gradients),
            "points.rows": rows_arguments(self._paths.inputs, SURFACE_INPUTS),
            "targets": rows_arguments(self._targets, 3),
            "targetsToUnit": {"maps": self._to_unit},
            "table.count": self.batch_size,
        }

    def prepare_step(self, step: int, launch: Launch) -> None:
        if step - self._filled_at >= FRAME_STEPS:
            self._follow_scene()
            self._paths.trace(step)
            self._close.run(self._paths.rows)
            self._filled_at = step
        first = (step - self._filled_at) * self.batch_size
        launch.set("points.rows.first", first)
        launch.set("targets.first", first)

    def _unit_maps(self) -> Floats32:
        return self._cache.output_scaling.scaling_maps().astype(np.float32)

    def _follow_scene(self) -> None:
        view = self._loss.scene.tables, self._loss.scene.camera, self._loss.size
        if self._view is None or view[0] is not self._view[0] or view[1:] != self._view[1:]:
            frame = self._loss.scene.frame_arguments(self.device, self._loss.size, self.key)
            self._paths.launch.update({"frame": frame})
            if self._unit != self._cache.unit:
                self._unit = self._cache.unit
                self._close.set("cache.unit", self._unit)
                self._to_unit.write(self._unit_maps())
            self._view = view

    def snapshot(self) -> Arrays:
        arrays = {name: buffer.read() for name, buffer in self._tables.items()}
        return {**arrays, "filled_at": np.array([self._filled_at], np.int64)}
