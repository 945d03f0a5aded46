"""Guided paths: those of an image, and those whose records train the guide."""

from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import Arrays, Floats32, InputError
from tsnn_lab.recipes.guide._guide import Guide
from tsnn_lab.render import SURFACE_INPUTS, Camera, Scene, box_arguments
from tsnn_lab.runtime import Arguments, Device, KernelSpec, Launch, rows_arguments
from tsnn_lab.train import Objective, Program, Setup

IMAGE, OPEN_IMAGE, RECORDS = range(3)
"""The values of `Purpose` in recipes/guide_paths.slang."""
FRAME_STEPS = 4
"""The steps that one set of traced records feeds."""
POINTS, COLUMNS = 8, SURFACE_INPUTS + 8
"""`kGuidedPoints` and `Record.Columns` of recipes/guide_shape.slang. The last is the length."""
_NO_LIMIT = 1e30


def tracer_arguments(guide: Guide, device: Device, weights: Arguments, purpose: int) -> Arguments:
    """Those of `GuidedArguments` but for the frame, the range, and where its results go."""
    nothing = device.placeholder(written=True)
    return {
        "guide": guide.arguments(device, weights),
        "box": box_arguments(guide.cube),
        "unit": guide.unit,
        "purpose": purpose,
        "spread": _NO_LIMIT,
        "film": {"pixels": rows_arguments(nothing, 0)},
        "paths": {"planes": nothing},
        "records": nothing,
    }


class RecordedPaths:
    """Traces `count` paths through random places of an image, and keeps their `records`."""

    def __init__(
        self, guide: Guide, device: Device, weights: Arguments, half: bool, count: int
    ) -> None:
        self.count, self.records = count, device.allocate(4 * count * POINTS * COLUMNS)
        self._device = device
        self._launch = device.kernels(guide.tracer(half))[0].bind(
            {
                **tracer_arguments(guide, device, weights, RECORDS),
                "records": self.records,
                "range": {"first": 0, "count": count},
            }
        )
        self._launch.uneven = True

    def look_at(self, scene: Scene, size: tuple[int, int], key: tuple[int, int]) -> None:
        """`size` gives the image's shape. All of it counts as one pixel."""
        frame = scene.frame_arguments(self._device, size, key)
        self._launch.update({"frame": {**frame, "size": (1, 1)}})

    def trace(self, index: int) -> None:
        self._launch.set("frame.index", index)
        self._launch.run(self.count)


def inputs_seen(guide: Guide, scene: Scene, across: float, down: float) -> Floats32 | None:
    """The field's inputs at a place, from 0 to 1, of a square image. None if it is the sky."""
    half, camera = guide.uses_half, scene.camera
    device, weights = guide.on_device(half)
    target = np.add(camera.eye, camera.direction(across, down) * (1 + np.abs(camera.eye).max()))
    paths = RecordedPaths(guide, device, weights, half, 1)
    with device.lock:
        paths.look_at(scene.seen_by(replace(camera, target=target, fov=1e-4)), (1, 1), (0, 0))
        paths.trace(0)
        first = paths.records.read(np.float32, COLUMNS)
    return first[None, :SURFACE_INPUTS] if first[-1] else None


@dataclass
class GuidedLight(Objective):
    """The guide's loss on its own paths through a scene."""

    scene: Scene
    size: tuple[int, int] = (3, 2)
    """The size of the image through whose pixels the paths start."""

    def bind(self, setup: Setup) -> Program:
        return _GuideProgram(setup, setup.model_as(Guide, self), self)


def training_kernel(guide: Guide, half: bool) -> KernelSpec:
    return guide.kernel("guide_training", "trainGuide", half)


class _GuideProgram(Program):
    loss_scale = 1 / 4
    loss_noise = 20.0

    def __init__(self, setup: Setup, guide: Guide, objective: GuidedLight) -> None:
        super().__init__(setup)
        self._guide, self._objective, self._half = guide, objective, setup.half
        self._saved = setup.saved if setup.state.remaining else {}
        self.kernels = [training_kernel(guide, setup.half), guide.tracer(setup.half)]
        self._filled_at = -FRAME_STEPS
        self._view: tuple[object, Camera, tuple[int, int]] | None = None

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        guide, device = self._guide, self.device
        paths = self._paths = RecordedPaths(guide, device, weights, self._half, self.batch_size)
        if "filled_at" in self._saved:
            if np.size(self._saved.get("records", ())) != paths.count * POINTS * COLUMNS:
                raise InputError("The saved training state is damaged: its records do not fit.")
            paths.records.write(self._saved["records"].astype(np.float32))
            self._filled_at = int(self._saved["filled_at"].sum())
        return {
            "guide": guide.arguments(device, weights),
            "cellGradients": cell_gradients,
            "tape": guide.tape(device, self.batch_size, self._half),
            "records": rows_arguments(paths.records, COLUMNS),
            "pathCount": paths.count,
            "lossScale": self.loss_scale,
        }

    def prepare_step(self, step: int, launch: Launch) -> None:
        if step - self._filled_at < FRAME_STEPS:
            return
        scene, size = self._objective.scene, self._objective.size
        view = scene.tables, scene.camera, size
        if self._view is None or view[0] is not self._view[0] or view[1:] != self._view[1:]:
            self._paths.look_at(scene, size, self.key)
        self._paths.trace(step)
        self._view, self._filled_at = view, step

    def snapshot(self) -> Arrays:
        filled_at = np.array([self._filled_at], np.int64)
        return {"records": self._paths.records.read(), "filled_at": filled_at}
