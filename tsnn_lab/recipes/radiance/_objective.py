"""A cache's loss on paths through a scene, whose ends ask the cache itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.recipes.field._objective import FieldProgram
from tsnn_lab.recipes.radiance._paths import TRACE_RECORDS, TrainingPaths
from tsnn_lab.recipes.radiance._structure import INPUTS, CacheStructure
from tsnn_lab.render._scene import Scene
from tsnn_lab.runtime._device import Arguments, Launch
from tsnn_lab.train._batches import GIVEN, rows_arguments
from tsnn_lab.train._program import Objective, Program, Setup
from tsnn_lab.train._state import OWN_STATE

FRAME_STEPS = 4
"""The steps that one set of traced records feeds."""
_ASPECT = (3, 2)


@dataclass
class PathLoss(Objective):
    scene: Scene
    spread: float
    unbiased: float
    size: tuple[int, int] = _ASPECT
    """Of the image whose view the paths start in."""

    def bind(self, setup: Setup) -> Program:
        return PathProgram(setup, setup.model_as(CacheStructure, self), self)


class PathProgram(FieldProgram):
    loss_noise = 1000.0
    """The loss is mostly the paths' own noise, which fireflies can raise a lot."""

    def __init__(self, setup: Setup, structure: CacheStructure, loss: PathLoss) -> None:
        super().__init__(setup, structure)
        self._cache, self._loss, device = structure, loss, self.device
        self.kernels += [structure.kernel("closePaths", setup.half), TRACE_RECORDS]
        self._paths = TrainingPaths(
            device, structure.cube, FRAME_STEPS * self.batch_size, loss.spread, loss.unbiased
        )
        self._targets = device.allocate(12 * self._paths.rows)
        self._tables = {
            OWN_STATE + "inputs": self._paths.inputs,
            OWN_STATE + "targets": self._targets,
        }
        self._filled_at = -FRAME_STEPS
        self._view: Any = None
        saved = setup.state.arrays
        if setup.state.remaining and OWN_STATE + "filled_at" in saved:
            for name, buffer in self._tables.items():
                if name not in saved or saved[name].nbytes != buffer.nbytes:
                    raise InputError("The saved training state is damaged: its records do not fit.")
                buffer.write(saved[name])
            self._filled_at = int(saved[OWN_STATE + "filled_at"].sum())
        self.data_arguments = {
            "points": {
                "rows": rows_arguments(self._paths.inputs, INPUTS),
                "imageWidth": 0,
                "toUnit": structure.maps(device, INPUTS),
            },
            "targets": rows_arguments(self._targets, 3),
            "targetsToUnit": structure.maps(device, structure.targets.scaling_maps()),
            "table": {
                "order": GIVEN,
                "count": self.batch_size,
                "thresholds": device.placeholder(False),
            },
        }

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        film = {"pixels": rows_arguments(self._targets, 3), "range": {"count": self._paths.rows}}
        self._close = self.device.kernels(self.kernels[1])[0].bind(
            {
                "cache": self._cache.cache_arguments(self.device, weights),
                "paths": self._paths.paths,
                "film": film,
            }
        )
        return super().arguments(weights, cell_gradients)

    def prepare_step(self, step: int, launch: Launch) -> None:
        if step - self._filled_at >= FRAME_STEPS:
            self._follow_scene()
            self._paths.trace(step)
            self._close.run(self._paths.rows)
            self._filled_at = step
        first = (step - self._filled_at) * self.batch_size
        launch.set("points.rows.first", first)
        launch.set("targets.first", first)

    def _follow_scene(self) -> None:
        view = self._loss.scene._tables, self._loss.scene.camera, self._loss.size
        if self._view is None or view[0] is not self._view[0] or view[1:] != self._view[1:]:
            frame = self._loss.scene._frame(self.device, self._loss.size, self.key)
            self._paths.launch.update({"frame": frame})
            self._close.update({"scene": frame["scene"]})
            self._view = view

    def snapshot(self) -> dict[str, NDArray[Any]]:
        arrays = {name: buffer.read() for name, buffer in self._tables.items()}
        return {**arrays, OWN_STATE + "filled_at": np.array([self._filled_at], np.int64)}
