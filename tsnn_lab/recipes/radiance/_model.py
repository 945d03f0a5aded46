"""RadianceCache."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tsnn_lab.base._checks import Seed, check_choice, check_float, check_size, draw_key, generator
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._report import Report
from tsnn_lab.data._bounds import resolve_bounds
from tsnn_lab.data._table import Table
from tsnn_lab.nn._losses import Loss
from tsnn_lab.nn._mlp import Network
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.field._objective import BatchLoss, FieldData, table_task
from tsnn_lab.recipes.radiance import _structure
from tsnn_lab.recipes.radiance._objective import FRAME_STEPS, PathLoss
from tsnn_lab.recipes.radiance._paths import TRACE_PIXELS, TRACE_RECORDS, PixelPaths, typical_target
from tsnn_lab.recipes.radiance._records import Records
from tsnn_lab.recipes.radiance._structure import INPUTS, CacheStructure
from tsnn_lab.render._scene import Scene
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.runtime._streams import Stream, output_array
from tsnn_lab.slang._function import Slang
from tsnn_lab.train._batches import Draws, Rows
from tsnn_lab.train._fit import Fit, Plan

if TYPE_CHECKING:
    from tsnn_lab.recipes.radiance._comparison import Comparison


class RadianceCache(Recipe[CacheStructure]):
    """Learns the light that a scene's surfaces scatter, so that paths can end early.

    It is the method of Mueller et al., "Real-time Neural Radiance Caching for Path Tracing" (2021).

    Args:
        encoding: Of the position: "hash", "frequency", or for 3 columns a part of `tsnn_lab.nn`
            or your `Slang`.
        network: A `tsnn_lab.nn.MLP` or `Architecture`.
        loss: A part of `tsnn_lab.nn`, or your `Slang`. By default `RelativeL2Luminance`.
        spread: A path ends in the cache once it has spread over this many times its first area.
        unbiased: The share of training paths that run to their end instead of asking the cache.
        bounds: The region that the cache covers, as three pairs. By default that of the data.
        steps: The length of the schedule of `fit`.
        batch_size: The records in a step. A frame takes four steps.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`. By default `Adam`, with weights averaged at 0.99.
        seed: Fixes the initial weights and the training paths.
        precision: "auto" and "half" use half operands where the device has them; "float32" never.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".
    """

    encoding: Any = None
    network: Network | None = None
    _: KW_ONLY
    loss: Loss | Slang | None = None
    spread: float = 0.01
    unbiased: float = 1 / 16
    bounds: Any = None

    version_1_kind = CacheStructure

    # Training

    def fit(self, data: Any, *, progress: bool = True, live: bool = False) -> Self:
        """Learn afresh from a `Scene`, or from a dict of records with the arguments of `query`.

        Records also need "radiance", (n, 3): estimates of the scattered light, which may be noisy.
        `live` shows the picture and the training curve as they change.
        """
        self.pause_panel()
        source = _read(data)
        structure, plan = self._prepare(source)
        data = self._training_data(structure, source)
        return self.start(structure, plan, data, progress=progress, live=live)

    def _prepare(self, source: Scene | Records) -> tuple[CacheStructure, Plan]:
        shape = _structure.cache_shape(self.encoding, self.network, self.loss)
        device = get_device(self.device)
        rows = source.rows if isinstance(source, Records) else None
        plan = self.plan(*_structure.default_training(device.kind == "cpu", rows))
        self._path_settings()
        limits = resolve_bounds(self.bounds, Table(np.empty((0, 3))))
        cube = _structure.cube_around(np.where(np.isfinite(limits), limits, source.bounds))
        if isinstance(source, Scene):
            half = self.precision != "float32"
            asks = shape.kernel("closePaths", half, "recipes/radiance.slang")
            device.kernels(TRACE_RECORDS, TRACE_PIXELS, asks, shape.kernel("train", half))
            unit = typical_target(device, source, cube)
        else:
            unit = float(np.abs(source.encode(device, cube, on_device=False)[1]).mean(dtype=float))
        weights = shape.initial_weights(np.random.default_rng([plan.seed, 0]))
        return CacheStructure(shape, cube, unit or 1.0).with_weights(weights), plan

    def _training_data(self, structure: CacheStructure, source: Scene | Records) -> Any:
        if isinstance(source, Scene):
            return source
        x, y = source.encode(get_device(self.device), structure.cube, on_device=False)
        order = np.random.default_rng(0).permutation(len(x))
        return FieldData(x[order], structure.targets.scale(y)[order])

    def training_data(self, data: Any) -> Any:
        return self._training_data(self.fitted.model, _read(data))

    def step(
        self,
        scene: Scene | None = None,
        *,
        size: Any = (256, 256),
        spp: int = 1,
        mode: str = "spread",
        seed: Seed = None,
        out: Any = None,
    ) -> Any:
        """Train on one frame's paths through the scene as it is now, and `render` that frame.

        `scene` is needed once, if the cache was not fitted to it. The learning rate is constant
        unless the optimiser names a schedule.
        """
        size, scene = check_size(size), self._scene(scene)
        self.pause_panel()
        fitted = self.fitted if self.is_fitted else Fit(*self._prepare(scene))
        trainer = fitted.online
        if trainer is None or not isinstance(trainer.objective, PathLoss):
            trainer = self.online(fitted, PathLoss(scene, *self._path_settings()), Draws())
        assert isinstance(trainer.objective, PathLoss)
        self.fitted, fitted.data = fitted, scene
        trainer.objective.scene, trainer.objective.size = scene, size
        trainer.step(count=FRAME_STEPS)
        return self.render(size, spp, mode=mode, seed=seed, out=out)

    def train_step(self, records: Mapping[str, Any]) -> float:
        """Take one step on exactly these records, as for `fit`, and return the loss before it."""
        source = _read(records)
        if not isinstance(source, Records):
            raise InputError("train_step takes records. For a scene, call step.")
        self.pause_panel()
        fitted = self.fitted if self.is_fitted else Fit(*self._prepare(source))
        x, y = source.encode(get_device(self.device), fitted.model.cube, on_device=True)
        trainer = fitted.online
        if trainer is None or not isinstance(trainer.objective, BatchLoss):
            trainer = self.online(fitted, BatchLoss(), None)
        self.fitted = fitted
        return trainer.step(Rows(range(source.rows), (Stream(x, INPUTS), Stream(y, 3))))

    # Using the cache

    def query(
        self,
        position: Any,
        direction: Any,
        normal: Any,
        *,
        diffuse: Any = 1.0,
        specular: Any = 0.0,
        roughness: Any = 0.5,
        out: Any = None,
    ) -> Any:
        """The radiance (n, 3) that surface points scatter, without what they emit.

        `direction` points away from the surface, towards the viewer. The others describe the
        surface, as for `Material`. Each has a row for each position, or one for all.
        """
        structure, half = self.fitted.model, self.fitted.model.uses_half
        geometry = {"position": position, "direction": direction, "normal": normal}
        material = {"diffuse": diffuse, "specular": specular, "roughness": roughness}
        records = Records({**geometry, **material, "radiance": 0})
        device, weights = self.fitted.model.on_device(half)
        [kernel] = device.kernels(structure.kernel("query", half))
        result = Stream(output_array(out, (records.rows, 3), np.float32), 3)
        records.run(
            device, kernel.bind({"cache": structure.cache_arguments(device, weights)}), result
        )
        return result.array

    def render(
        self,
        size: Any = (256, 256),
        spp: int = 1,
        *,
        mode: str = "spread",
        scene: Scene | None = None,
        seed: Seed = None,
        out: Any = None,
    ) -> Any:
        """Linear radiance, as `Scene.render` gives it, from paths that end in the cache.

        `mode` is "spread" for the spread rule, or "first_hit" to see the cache itself. A loaded
        model needs `scene`.
        """
        fitted, half, size = self.fitted, self.fitted.model.uses_half, check_size(size)
        by_spread = check_choice("mode", mode, ("spread", "first_hit")) == "spread"
        device, weights = self.fitted.model.on_device(half)
        paths = fitted.model.pixel_paths
        if paths is None or (paths.device, paths.size) != (device, size):
            paths = fitted.model.pixel_paths = PixelPaths(device, size)
        return paths.render(
            self._scene(scene)._frame(device, size, draw_key(generator(seed))),
            fitted.model.kernel("closePaths", half),
            fitted.model.cache_arguments(device, weights),
            self._path_settings()[0] * by_spread,
            spp,
            out,
        )

    def evaluate(
        self,
        scene: Scene | None = None,
        *,
        size: Any = (96, 96),
        spp: int = 1,
        reference: Any = 1024,
        seed: Seed = 0,
    ) -> Report:
        """Error and bias against a reference, beside path tracing at equal samples and time.

        `reference` is an image, or the samples a pixel to trace one with.
        """
        comparison = self._comparison(scene, size, spp, seed)
        return comparison.report(comparison.reference(reference))

    def plot(
        self,
        scene: Scene | None = None,
        *,
        size: Any = (128, 128),
        spp: int = 1,
        reference: Any = 256,
        seed: Seed = 0,
        fig: Any = None,
    ) -> Any:
        """The images of `evaluate` side by side, tone-mapped. Returns the Figure."""
        comparison = self._comparison(scene, size, spp, seed)
        return comparison.draw(comparison.reference(reference), fig)

    def _comparison(self, scene: Scene | None, size: Any, spp: int, seed: Seed) -> "Comparison":
        from tsnn_lab.recipes.radiance._comparison import Comparison

        return Comparison(
            self.with_fit(self.fitted), self._scene(scene), check_size(size), spp, generator(seed)
        )

    def _scene(self, given: Any) -> Scene:
        scene = self.fitted.data if given is None and self.is_fitted else given
        if not isinstance(scene, Scene):
            raise InputError("This cache does not hold a scene. Pass a Scene as scene=.")
        return scene

    def _path_settings(self) -> tuple[float, float]:
        spread = check_float("spread", self.spread, zero_allowed=True, below=1e30)
        return spread, check_float("unbiased", self.unbiased, zero_allowed=True, below=1.000001)

    def view(self) -> Any:
        from tsnn_lab.recipes.radiance._view import cache_view

        return cache_view(self)

    def task(self, fit: Fit[CacheStructure]) -> Task:
        if isinstance(fit.data, Scene):
            return Task(PathLoss(fit.data, *self._path_settings()), Draws())
        return Task(*table_task(fit.data))


def _read(data: Any) -> Scene | Records:
    if isinstance(data, Scene):
        return data
    if not isinstance(data, Mapping):
        raise InputError(f"data must be a Scene or a dict of records, got a {type(data).__name__}.")
    records = Records(data)
    if not records.rows:
        raise InputError("There are no records to train on.")
    return records
