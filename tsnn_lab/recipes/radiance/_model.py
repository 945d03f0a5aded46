"""The recipe `RadianceCache`."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from tsnn_lab.base import (
    AnyArray,
    Data,
    Floats,
    Floats32,
    InputError,
    Report,
    Seed,
    check_choice,
    check_float,
    check_size,
    draw_key,
    generator,
    seed_number,
)
from tsnn_lab.data import Table, resolve_bounds
from tsnn_lab.nn import Adam, Cosine, Encoding, Loss, Network
from tsnn_lab.nn.internals import Size
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.radiance._cache_field import CacheField
from tsnn_lab.recipes.radiance._paths import (
    FRAME_STEPS,
    TRACE_PIXELS,
    TRACE_RECORDS,
    PathLoss,
    PixelPaths,
    Tracer,
    follow_lights,
    some_records,
)
from tsnn_lab.recipes.radiance._records import Records
from tsnn_lab.render import Scene, cube_around
from tsnn_lab.runtime import Output, Stream, get_device, output_array, takes_cuda_arrays
from tsnn_lab.slang import Slang
from tsnn_lab.train import Draws, Rows
from tsnn_lab.train.field_objectives import (
    BOUNDS_MARGIN,
    HEADROOM,
    Supervised,
    carry_over,
    is_checked,
)
from tsnn_lab.train.internals import Fit, Plan

if TYPE_CHECKING:
    from tsnn_lab.plot.parts import AnyFigure
    from tsnn_lab.recipes._comparison import Comparison
    from tsnn_lab.widgets import View


class RadianceCache(Recipe[CacheField]):
    """Learns the light that a scene's surfaces scatter, so that paths can end early.

    It is the method of Mueller et al., "Real-time Neural Radiance Caching for Path Tracing" (2021).

    Args:
        encoding: Of the position: "hash", "frequency", or for 3 columns a part of `tsnn_lab.nn`
            or your `Slang`.
        network: A `tsnn_lab.nn.MLP` or `Architecture`.
        loss: A part of `tsnn_lab.nn`, or your `Slang`. By default `RelativeL2Luminance`.
        spread: A path ends in the cache once it has spread over this many times its first area.
        unbiased: The share of training paths that run to their end instead of asking the cache.
        bounds: The region that the cache covers, as three pairs. By default it follows the data.
        steps: The length of the schedule of `fit`.
        batch_size: The records in a step. A frame takes four steps.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`. By default `Adam`, with weights averaged at 0.99.
        seed: Fixes the initial weights and the training paths.
        precision: "auto" and "half" use half operands where the device has them; "float32" never.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> import tsnn_lab as tl
    >>> cache = tl.RadianceCache(steps=20).fit(tl.Scene.cornell_box(), progress=False)
    >>> cache.render(size=(32, 24), seed=0).shape
    (24, 32, 3)
    """

    encoding: str | Encoding | Slang | None = None
    network: Network | None = None
    _: KW_ONLY
    loss: Loss | Slang | None = None
    spread: float = 0.01
    unbiased: float = 1 / 16
    bounds: object = None

    version_1_kind = CacheField

    @property
    def field(self) -> CacheField:
        """The `nn.Field` beneath the recipe."""
        return self.fitted.model

    # Training

    def fit(self, data: Data, *, progress: bool = True, live: bool = False) -> Self:
        """Learn afresh from a `Scene`, or from a dict of records with the arguments of `query`.

        Records also need "radiance", (n, 3): estimates of the scattered light, which may be noisy.
        `live` shows the picture and the training curve as they change.
        """
        self.pause_panel()
        source = _read(data)
        field, plan = self._untrained(source)
        return self.start(field, plan, self._rows(field, source), progress=progress, live=live)

    def _untrained(self, source: Scene | Records) -> tuple[CacheField, Plan]:
        seed, device = seed_number(self.seed), get_device(self.device)
        field = CacheField.of(self.encoding, self.network, self.loss, seed)
        steps, batch_size = (2000, 4096) if device.kind == "cpu" else (4000, 16384)
        if isinstance(source, Records):  # each is seen about ten times
            batch_size = int(np.clip(source.rows // 50, 256, batch_size))
            steps = int(np.clip(10 * source.rows // batch_size, 300, steps))
        optimizer = Adam(5e-3, betas=(0.9, 0.999), eps=1e-12, schedule=Cosine(final=0.1), ema=0.99)
        plan = replace(self.plan(steps, batch_size, optimizer), seed=seed)
        self._path_settings()
        limits = self._limits()
        field.cube = cube_around(np.where(np.isfinite(limits), limits, source.bounds))
        if isinstance(source, Scene):
            half = self.precision != "float32"
            own = field.cache_kernel("closePaths", half), field.training_kernel(half)
            device.kernels(TRACE_RECORDS, TRACE_PIXELS, *own)
            field.lit_by = copy.copy(source)
        field.unit = float(np.abs(self._encoded(field, source)[1]).mean(dtype=float)) or 1.0
        return field, plan

    def _limits(self) -> Floats:
        return resolve_bounds(self.bounds, Table(np.empty((0, 3))))

    def _encoded(self, field: CacheField, source: Scene | Records) -> tuple[Floats32, Floats32]:
        """The field's inputs and targets, on the host."""
        if isinstance(source, Scene):
            return some_records(get_device(self.device), source, field.cube)
        x, y = source.encode(get_device(self.device), field.cube, on_device=False)
        return np.asarray(x), np.asarray(y)

    def _rows(self, field: CacheField, source: Scene | Records) -> Scene | Rows:
        if isinstance(source, Scene):
            return source
        order = np.random.default_rng(0).permutation(source.rows)
        return Rows(*(values[order] for values in self._encoded(field, source)))

    def train(
        self,
        steps: int | None = None,
        data: Data = None,
        *,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        `data` is as for `fit`, and a loaded model needs it.
        """
        self.pause_panel()
        source = self.fitted.data if data is None else _read(data)
        if isinstance(source, Scene | Records):
            self.fitted = self._covering(self.fitted, source)
            data = self._rows(self.field, source)
        return self.resume(steps, data, progress, live)

    def _covering(self, fit: Fit[CacheField], source: Scene | Records) -> Fit[CacheField]:
        """`fit` if its cube holds the source, or else a wider one that is taught what it knew."""
        old = fit.model
        geometry = source.tables if isinstance(source, Scene) else source
        if old.covered is geometry:  # finding a large scene's bounds takes a while
            return fit
        seen = source.bounds
        grows = (seen - old.region) * (-1, 1) > BOUNDS_MARGIN * old.cube[3]
        if not (grows.any() and (grows := grows & np.isinf(self._limits())).any()):
            old.covered = geometry if isinstance(source, Scene) else None
            return fit
        wider = np.where(grows, seen + HEADROOM * old.cube[3] * np.array([-1, 1]), old.region)
        field = old.with_weights(old.weights)
        field.cube = cube_around(wider)
        # Ask the old cache about the source's surfaces, with half of them moved to random places.
        rng = np.random.default_rng(fit.plan.seed)
        points = rng.choice(self._encoded(old, source)[0], 1 << 16)
        points[::2, :3] = rng.random((len(points) // 2, 3))

        def moved(x: AnyArray) -> Floats32:
            places = (x[:, :3] * old.cube[3] + old.cube[:3] - field.cube[:3]) / field.cube[3]
            return np.hstack([places, x[:, 3:]], dtype=np.float32)

        known = np.asarray(old.predict(points))
        carry_over(field, moved(points), known, fit.steps_taken)
        if isinstance(data := fit.data, Rows):
            data = Rows(moved(np.asarray(data.x)), data.y)
        return Fit(field, fit.plan, data, fit.state.for_model(field))

    @takes_cuda_arrays
    def step(
        self,
        scene: Scene | None = None,
        *,
        size: int | Size = (256, 256),
        spp: int = 1,
        mode: str = "spread",
        seed: Seed = None,
        out: Output | None = None,
    ) -> Output:
        """Train on one frame's paths through the scene as it is now, and `render` that frame.

        `scene` is needed once, if the cache was not fitted to it. The learning rate is constant
        unless the optimiser names a schedule.
        """
        size, scene = check_size(size), self._scene(scene)
        self.pause_panel()
        fitted = self.fitted if self.is_fitted else Fit(*self._untrained(scene))
        fitted = self._covering(fitted, scene)
        follow_lights(get_device(self.device), fitted.model, scene)
        trainer = fitted.online
        if trainer is None or not isinstance(trainer.objective, PathLoss):
            trainer = self.online(fitted, self._path_loss(fitted.model, scene), Draws())
        assert isinstance(trainer.objective, PathLoss)
        self.fitted, fitted.data = fitted, scene
        trainer.objective.scene, trainer.objective.size = scene, size
        trainer.step(count=FRAME_STEPS)
        return self.render(size, spp, mode=mode, seed=seed, out=out)

    @takes_cuda_arrays
    def train_step(self, records: Mapping[str, Data]) -> float:
        """Take one step on exactly these records, as for `fit`, and return the loss before it."""
        source = _read(records)
        if not isinstance(source, Records):
            raise InputError("train_step takes records. For a scene, call step.")
        self.pause_panel()
        fitted = self.fitted if self.is_fitted else Fit(*self._untrained(source))
        if is_checked(source.positions, fitted.steps_taken):
            fitted = self._covering(fitted, source)
        x, y = source.encode(get_device(self.device), fitted.model.cube, on_device=True)
        trainer = fitted.online
        if trainer is None or isinstance(trainer.objective, PathLoss):
            trainer = self.online(fitted, Supervised(**fitted.model.notes), None)
        self.fitted = fitted
        return trainer.step(Rows(x, y))

    # Using the cache

    @takes_cuda_arrays
    def query(
        self,
        position: Data,
        direction: Data,
        normal: Data,
        *,
        diffuse: Data = 1.0,
        specular: Data = 0.0,
        roughness: Data = 0.5,
        out: Output | None = None,
    ) -> Output:
        """The radiance (n, 3) that surface points scatter, without what they emit.

        `direction` points away from the surface, towards the viewer. The others describe the
        surface, as for `Material`. Each has a row for each position, or one for all.
        """
        field, half = self.field, self.field.uses_half
        geometry = {"position": position, "direction": direction, "normal": normal}
        material = {"diffuse": diffuse, "specular": specular, "roughness": roughness}
        records = Records({**geometry, **material, "radiance": 0})
        device, weights = field.on_device(half)
        [kernel] = device.kernels(field.cache_kernel("query", half))
        result = Stream(output_array(out, (records.rows, 3), np.float32), 3)
        records.run(device, kernel.bind({"cache": field.cache_arguments(device, weights)}), result)
        return result.array

    @takes_cuda_arrays
    def render(
        self,
        size: int | Size = (256, 256),
        spp: int = 1,
        *,
        mode: str = "spread",
        scene: Scene | None = None,
        seed: Seed = None,
        out: Output | None = None,
    ) -> Output:
        """Linear radiance, as `Scene.render` gives it, from paths that end in the cache.

        `mode` is "spread" for the spread rule, or "first_hit" to see the cache itself. A loaded
        model needs `scene`.
        """
        by_spread = check_choice("mode", mode, ("spread", "first_hit")) == "spread"
        scene, size = self._scene(scene), check_size(size)
        return self.finish_paths((TRACE_PIXELS, {}), scene, size, spp, seed, out, by_spread)

    def finish_paths(
        self,
        tracer: Tracer,
        scene: Scene,
        size: Size,
        spp: int,
        seed: Seed,
        out: Output | None,
        by_spread: bool = True,
    ) -> Output:
        """For a recipe with a tracer of its own: `render`, with that kernel's open paths."""
        field, half = self.field, self.field.uses_half
        device, weights = field.on_device(half)
        paths = field.pixel_paths
        if paths is None or (paths.device, paths.size) != (device, size):
            paths = field.pixel_paths = PixelPaths(device, size)
        return paths.render(
            tracer,
            scene.frame_arguments(device, size, draw_key(generator(seed))),
            field.cache_kernel("closePaths", half),
            field.cache_arguments(device, weights),
            self._path_settings()[0] * by_spread,
            spp,
            out,
        )

    def evaluate(
        self,
        scene: Scene | None = None,
        *,
        size: int | Size = (96, 96),
        spp: int = 1,
        reference: Data = 1024,
        seed: Seed = 0,
    ) -> Report:
        """Error and bias against a reference, beside path tracing at equal samples and time.

        `reference` is an image, or the samples a pixel to trace one with.
        """
        return self._comparison(scene, size, spp, seed).report(reference)

    def plot(
        self,
        scene: Scene | None = None,
        *,
        size: int | Size = (128, 128),
        spp: int = 1,
        reference: Data = 256,
        seed: Seed = 0,
        fig: "AnyFigure | None" = None,
    ) -> "AnyFigure":
        """The images of `evaluate` side by side, tone-mapped. Returns the Figure."""
        return self._comparison(scene, size, spp, seed).draw(reference, fig)

    def _comparison(
        self, scene: Scene | None, size: int | Size, spp: int, seed: Seed
    ) -> "Comparison":
        from tsnn_lab.recipes._comparison import Comparison

        cache, scene, rng = self.with_fit(self.fitted), self._scene(scene), generator(seed)
        methods = {
            f"cache, {name}": partial(cache.render, size, spp, mode=mode, scene=scene, seed=rng)
            for name, mode in (("spread rule", "spread"), ("first hit", "first_hit"))
        }
        return Comparison(cache, methods, scene, check_size(size), spp, rng)

    def _scene(self, given: Scene | None) -> Scene:
        scene = self.fitted.data if given is None and self.is_fitted else given
        if not isinstance(scene, Scene):
            raise InputError("This cache does not hold a scene. Pass a Scene as scene=.")
        return scene

    def _path_settings(self) -> tuple[float, float]:
        spread = check_float("spread", self.spread, zero_allowed=True, below=1e30)
        return spread, check_float("unbiased", self.unbiased, zero_allowed=True, below=1.000001)

    def view(self) -> "View[RadianceCache]":
        from tsnn_lab.recipes.radiance._view import RecordsView, SceneView

        return SceneView(self) if isinstance(self.fitted.data, Scene) else RecordsView()

    def _path_loss(self, field: CacheField, scene: Scene) -> PathLoss:
        return PathLoss(field.notes["loss"], scene, *self._path_settings())

    def task(self, fit: Fit[CacheField]) -> Task:
        if isinstance(fit.data, Scene):
            follow_lights(get_device(self.device), fit.model, fit.data)
            return Task(self._path_loss(fit.model, fit.data), Draws())
        return Task(Supervised(**fit.model.notes), fit.data)


def _read(data: Data) -> Scene | Records:
    if isinstance(data, Scene):
        return data
    if not isinstance(data, Mapping):
        raise InputError(f"data must be a Scene or a dict of records, got a {type(data).__name__}.")
    records = Records(data)
    if not records.rows:
        raise InputError("There are no records to train on.")
    return records
