"""RadianceCache."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tsnn_lab.base._checks import Seed, check_choice, check_float, check_size, draw_key, generator
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._report import Report
from tsnn_lab.data._bounds import resolve_bounds
from tsnn_lab.data._table import Table
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.nn._losses import Loss
from tsnn_lab.nn._mlp import Network
from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.recipes._fitted import Fitted, Plan
from tsnn_lab.recipes._online import OnlineTraining
from tsnn_lab.recipes._recipe import Recipe
from tsnn_lab.recipes.field._objective import FieldData, TableObjective
from tsnn_lab.recipes.field._online import BatchTraining
from tsnn_lab.recipes.radiance import _structure
from tsnn_lab.recipes.radiance._objective import FRAME_STEPS, PathObjective
from tsnn_lab.recipes.radiance._paths import TRACE_PIXELS, TRACE_RECORDS, PixelPaths, typical_target
from tsnn_lab.recipes.radiance._records import Records
from tsnn_lab.recipes.radiance._structure import INPUTS, CacheStructure
from tsnn_lab.render._scene import Scene
from tsnn_lab.runtime._device import Device
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.runtime._streams import Stream, output_array
from tsnn_lab.slang._function import Slang
from tsnn_lab.train._objective import Objective
from tsnn_lab.train._state import TrainingState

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

    _saved_name = "RadianceCache"
    early_stopping = False

    def __init__(
        self,
        encoding: Any = None,
        network: Network | None = None,
        *,
        loss: Loss | Slang | None = None,
        spread: float = 0.01,
        unbiased: float = 1 / 16,
        bounds: Any = None,
        steps: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        optimizer: Optimizer | None = None,
        seed: Seed = 0,
        precision: str | None = None,
        device: str | None = None,
        **misspelt: Any,
    ) -> None:
        self.encoding = encoding
        self.network = network
        self.loss = loss
        self.spread = spread
        self.unbiased = unbiased
        self.bounds = bounds
        self.steps = steps
        self.batch_size = batch_size
        self.lr = lr
        self.optimizer = optimizer
        self.seed = seed
        self.precision = precision
        self.device = device
        self.set_params(**misspelt)

    # Training

    def fit(self, data: Any, *, progress: bool = True, live: bool = False) -> Self:
        """Learn afresh from a `Scene`, or from a dict of records with the arguments of `query`.

        Records also need "radiance", (n, 3): estimates of the scattered light, which may be noisy.
        `live` shows the picture and the training curve as they change.
        """
        watcher = self._watcher(progress, live)
        source = _read(data)
        structure, plan, weights = self._prepare(source)
        return self._start(
            structure, plan, weights, self._training_data(structure, source), watcher
        )

    def _prepare(self, source: Scene | Records) -> tuple[CacheStructure, Plan, Any]:
        shape = _structure.cache_shape(self.encoding, self.network, self.loss)
        device = get_device(self.device)
        rows = source.rows if isinstance(source, Records) else None
        plan = self._plan(self._seed(), *_structure.default_training(device.kind == "cpu", rows))
        self._path_settings()
        limits = resolve_bounds(self.bounds, Table(np.empty((0, 3))))
        cube = _structure.cube_around(np.where(np.isfinite(limits), limits, source.bounds))
        if isinstance(source, Scene):
            asks = shape.kernel("closePaths", self._uses_half(), "recipes/radiance.slang")
            device.kernels(
                TRACE_RECORDS, TRACE_PIXELS, asks, shape.kernel("train", self._uses_half())
            )
            unit = typical_target(device, source, cube)
        else:
            unit = float(np.abs(source.encode(device, cube, on_device=False)[1]).mean(dtype=float))
        weights = shape.initial_weights(np.random.default_rng([plan.seed, 0]))
        return CacheStructure(shape, cube, unit or 1.0), plan, weights

    def _training_data(self, structure: CacheStructure, source: Scene | Records) -> Any:
        if isinstance(source, Scene):
            return source
        x, y = source.encode(get_device(self.device), structure.cube, on_device=False)
        order = np.random.default_rng(0).permutation(len(x))
        return FieldData(x[order], structure.targets.scale(y)[order])

    def train(
        self,
        steps: int | None = None,
        data: Any = None,
        *,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        `data` is as for `fit`, and a loaded model needs it.
        """
        watcher = self._watcher(progress, live)
        structure = self._require_fit().structure
        given = None if data is None else self._training_data(structure, _read(data))
        return self._resume(steps, given, watcher)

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
        self._pause_panel()
        fitted = self._fitted or Fitted(*self._prepare(scene), TrainingState())
        device, online = get_device(self.device), fitted.online
        fitted.data = scene
        if not (
            online is not None
            and isinstance(online.objective, PathObjective)
            and (online.device, online.half) == (device, self._uses_half())
        ):
            fitted.end_online()
            objective = self._objective(fitted, device)
            fitted.online = online = OnlineTraining(
                objective, self._online_optimizer(fitted), fitted
            )
        self._fitted = fitted
        online.objective.scene, online.objective.size = scene, size
        online.advance(FRAME_STEPS)
        return self.render(size, spp, mode=mode, seed=seed, out=out)

    def train_step(self, records: Mapping[str, Any]) -> float:
        """Take one step on exactly these records, as for `fit`, and return the loss before it."""
        source = _read(records)
        if not isinstance(source, Records):
            raise InputError("train_step takes records. For a scene, call step.")
        self._pause_panel()
        fitted = self._fitted or Fitted(*self._prepare(source), TrainingState())
        device, optimizer = get_device(self.device), self._online_optimizer(fitted)
        x, y = source.encode(device, fitted.structure.cube, on_device=True)
        online = BatchTraining.of(device, fitted, source.rows, self._uses_half(), optimizer)
        self._fitted = fitted
        return online.step(source.rows, Stream(x, INPUTS), Stream(y, 3))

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
        structure, half = self._require_fit().structure, self._uses_half()
        geometry = {"position": position, "direction": direction, "normal": normal}
        material = {"diffuse": diffuse, "specular": specular, "roughness": roughness}
        records = Records({**geometry, **material, "radiance": 0})
        device, weights = self._weight_arguments(half)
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
        fitted, half, size = self._require_fit(), self._uses_half(), check_size(size)
        by_spread = check_choice("mode", mode, ("spread", "first_hit")) == "spread"
        device, weights = self._weight_arguments(half)
        paths = fitted.scratch
        if paths is None or (paths.device, paths.size) != (device, size):
            paths = fitted.scratch = PixelPaths(device, size)
        return paths.render(
            self._scene(scene)._frame(device, size, draw_key(generator(seed))),
            fitted.structure.kernel("closePaths", half),
            fitted.structure.cache_arguments(device, weights),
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

        self._require_fit()
        return Comparison(self, self._scene(scene), check_size(size), spp, generator(seed))

    def _scene(self, given: Any) -> Scene:
        scene = self._fitted.data if given is None and self._fitted is not None else given
        if not isinstance(scene, Scene):
            raise InputError("This cache does not hold a scene. Pass a Scene as scene=.")
        return scene

    def _path_settings(self) -> tuple[float, float]:
        spread = check_float("spread", self.spread, zero_allowed=True, below=1e30)
        return spread, check_float("unbiased", self.unbiased, zero_allowed=True, below=1.000001)

    def _objective(self, fitted: Fitted[CacheStructure], device: Device) -> Objective:
        if isinstance(fitted.data, Scene):
            return PathObjective(device, fitted, self._uses_half(), *self._path_settings())
        return TableObjective(device, fitted.structure, fitted.plan, fitted.data, self._uses_half())

    @classmethod
    def _load_structure(cls, record: dict[str, Any], arrays: Arrays) -> CacheStructure:
        return CacheStructure.from_saved(record, arrays)


def _read(data: Any) -> Scene | Records:
    if isinstance(data, Scene):
        return data
    if not isinstance(data, Mapping):
        raise InputError(f"data must be a Scene or a dict of records, got a {type(data).__name__}.")
    records = Records(data)
    if not records.rows:
        raise InputError("There are no records to train on.")
    return records
