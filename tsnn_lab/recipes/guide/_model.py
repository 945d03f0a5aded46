"""PathGuide."""

from dataclasses import KW_ONLY
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tsnn_lab.base import (
    Data,
    Floats,
    InputError,
    Report,
    Seed,
    check_float,
    check_size,
    draw_key,
    generator,
)
from tsnn_lab.flows import Flow, SplineLayers
from tsnn_lab.nn import MLP, Adam, Cosine, Encoding, Field, HashGrid, Network
from tsnn_lab.nn.internals import Size
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.guide import _paths
from tsnn_lab.recipes.guide._guide import Guide
from tsnn_lab.recipes.guide._paths import FRAME_STEPS, GuidedLight
from tsnn_lab.render import Scene, cube_around, expose
from tsnn_lab.runtime import Arguments, Output, get_device, takes_cuda_arrays
from tsnn_lab.train import Draws
from tsnn_lab.train.internals import Fit, Plan

if TYPE_CHECKING:
    from tsnn_lab.plot.parts import AnyFigure
    from tsnn_lab.recipes._comparison import Comparison
    from tsnn_lab.widgets import View

_GRID = HashGrid(6, base_resolution=8, scale=2, log2_size=15)
_LAYERS = SplineLayers(layers=2, bins=21, hidden=(32, 32))


class PathGuide(Recipe[Guide]):
    """Learns which directions light comes from in a scene, so that paths find it more often.

    At each point a field gives the context of a small flow over directions, and that flow's share
    of the draws (Mueller et al., 2019). Images have less noise than plain ones, and no bias.

    Args:
        encoding: Of the position: a part of `tsnn_lab.nn` for 3 columns. By default a hash grid.
        network: The field's `tsnn_lab.nn.MLP`.
        layers: The number of the flow's couplings.
        bins: The pieces of each spline, from 2 to 64.
        hidden: The widths of each coupling's network.
        steps: The length of the schedule of `fit`.
        batch_size: The records in a step. Every fourth step traces as many new paths.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`. By default `Adam`, with weights averaged at 0.99.
        seed: Fixes the initial weights and the training paths.
        precision: "auto" and "half" use half operands where the device has them; "float32" never.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> import tsnn_lab as tl
    >>> guide = tl.PathGuide(steps=20).fit(tl.Scene.indirect_room(), progress=False)
    >>> guide.render(size=(32, 24), spp=2, seed=0).shape
    (24, 32, 3)
    """

    _: KW_ONLY
    encoding: Encoding | None = None
    network: Network | None = None
    layers: int | None = None
    bins: int | None = None
    hidden: tuple[int, ...] | None = None

    @property
    def field(self) -> Field:
        """A copy of the `nn.Field` beneath the recipe. Its first 14 outputs are a context."""
        return self.fitted.model.parts()[0]

    @property
    def flow(self) -> Flow:
        """A copy of the `flows.Flow` over a direction's azimuth and height, given that context."""
        return self.fitted.model.parts()[1]

    # Training

    def fit(self, scene: Scene, *, progress: bool = True, live: bool = False) -> Self:
        """Learn afresh, from paths that start at the scene's camera.

        `live` shows the picture and the training curve as they change.
        """
        self.pause_panel()
        return self.start(*self._untrained(_checked(scene)), scene, progress=progress, live=live)

    def _untrained(self, scene: Scene) -> tuple[Guide, Plan]:
        device = get_device(self.device)
        steps, batch_size = (3000, 2048) if device.kind == "cpu" else (4000, 16384)
        optimizer = Adam(5e-3, betas=(0.9, 0.99), eps=1e-12, schedule=Cosine(final=0.1), ema=0.99)
        plan = self.plan(steps, batch_size, optimizer)
        encoding = _GRID if self.encoding is None else self.encoding
        network = MLP((64, 64)) if self.network is None else self.network
        if not isinstance(network, MLP) or network.output_activation != "identity":
            raise InputError(
                f"network must be an nn.MLP with no output activation, got {network!r}."
            )
        seen = np.asarray(scene.render((8, 8), 256, seed=0, device=self.device)).mean(axis=2)
        unit = float(np.median(seen[seen > 0])) if seen.any() else 1.0
        # The guide's `encoding` is the field's, and must not reach the flow's layers.
        shape = {"layers": self.layers, "bins": self.bins, "hidden": self.hidden}
        layers = _LAYERS.with_settings_of(SimpleNamespace(**shape))
        guide = Guide.of(encoding, network, layers, cube_around(scene.bounds), unit)
        guide.weights = guide.initial_weights(np.random.default_rng([plan.seed, 0]))
        return guide, plan

    def training_data(self, data: Data) -> Scene:
        return _checked(data)

    def task(self, fit: Fit[Guide]) -> Task:
        return Task(GuidedLight(fit.data), Draws())

    @takes_cuda_arrays
    def step(
        self,
        scene: Scene | None = None,
        *,
        size: int | Size = (256, 256),
        spp: int = 1,
        cache: Any = None,
        seed: Seed = None,
        out: Output | None = None,
    ) -> Output:
        """Train on one frame's paths through the scene as it is now, and `render` that frame.

        `scene` is needed once, if the guide was not fitted to it. The learning rate is constant
        unless the optimiser names a schedule.
        """
        size, scene = check_size(size), self._scene(scene)
        self.pause_panel()
        fitted = self.fitted if self.is_fitted else Fit(*self._untrained(scene))
        trainer = fitted.online or self.online(fitted, GuidedLight(scene), Draws())
        assert isinstance(trainer.objective, GuidedLight)
        self.fitted, fitted.data = fitted, scene
        trainer.objective.scene, trainer.objective.size = scene, size
        trainer.step(count=FRAME_STEPS)
        return self.render(size, spp, cache=cache, seed=seed, out=out)

    # Using the guide

    @takes_cuda_arrays
    def render(
        self,
        size: int | Size = (256, 256),
        spp: int = 16,
        *,
        scene: Scene | None = None,
        cache: Any = None,
        seed: Seed = None,
        out: Output | None = None,
    ) -> Output:
        """Linear radiance, as `Scene.render` gives it, from guided paths.

        With a fitted `RadianceCache` as `cache`, paths end in that, and take on its bias. A loaded
        model needs `scene`.
        """
        guide, size, scene = self.fitted.model, check_size(size), self._scene(scene)
        device, weights = guide.on_device(guide.uses_half)
        tracer = guide.tracer(guide.uses_half)
        if cache is not None:
            if not hasattr(cache, "finish_paths") or get_device(cache.device) is not device:
                raise InputError(
                    f"cache must be a RadianceCache on the guide's device, got {cache!r}."
                )
            arguments = _paths.tracer_arguments(guide, device, weights, _paths.OPEN_IMAGE)
            finished: Output = cache.finish_paths((tracer, arguments), scene, size, spp, seed, out)
            return finished
        frame = scene.frame_arguments(device, size, draw_key(generator(seed)))
        arguments = _paths.tracer_arguments(guide, device, weights, _paths.IMAGE)
        launch = device.kernels(tracer)[0].bind({**arguments, "frame": frame})
        launch.uneven = True

        def add_sample(film: Arguments, pixels: int) -> None:
            launch.update(
                {"film": film, "range": film["range"], "frame": {"index": film["samples"]}}
            )
            launch.run(pixels)

        return expose(device, size, spp, out, add_sample)

    def directions(
        self, at: tuple[float, float] = (0.5, 0.5), *, rows: int = 96, scene: Scene | None = None
    ) -> tuple[Floats, float]:
        """The learnt density per steradian at the surface that a pixel sees, and the guide's share.

        `at` is the pixel's place across and down a square image, from 0 to 1. The density is an
        equirectangular image, (rows, 2 rows), laid out as an `EnvironmentMap` is.
        """
        if np.shape(at) != (2,):
            raise InputError(f"at must be two numbers, got {at!r}.")
        across, down = (check_float("at", own, zero_allowed=True, below=1.000001) for own in at)
        guide, rows = self.fitted.model, check_size(rows, 1024)[0]
        if (inputs := _paths.inputs_seen(guide, self._scene(scene), across, down)) is None:
            raise InputError(f"The camera sees no surface at {at}.")
        angles = (np.arange(2 * rows) + 0.5) / rows * np.pi
        places = np.stack(np.meshgrid(angles - np.pi, np.cos(angles[:rows])), axis=-1)
        densities, share = guide.densities(inputs, places.reshape(-1, 2))
        return densities.reshape(rows, 2 * rows), share

    def evaluate(
        self,
        scene: Scene | None = None,
        *,
        size: int | Size = (96, 96),
        spp: int = 4,
        reference: Data = 1024,
        seed: Seed = 0,
    ) -> Report:
        """Error and bias against a reference, beside path tracing at equal samples and time.

        `reference` is an image, or the samples a pixel to trace one with. It is traced unguided.
        """
        return self._comparison(scene, size, spp, seed).report(reference)

    def plot(
        self,
        scene: Scene | None = None,
        *,
        size: int | Size = (128, 128),
        spp: int = 4,
        reference: Data = 256,
        seed: Seed = 0,
        fig: "AnyFigure | None" = None,
    ) -> "AnyFigure":
        """The images of `evaluate` side by side, tone-mapped. Returns the Figure."""
        return self._comparison(scene, size, spp, seed).draw(reference, fig)

    def plot_directions(
        self,
        at: tuple[float, float] = (0.5, 0.5),
        *,
        scene: Scene | None = None,
        fig: "AnyFigure | None" = None,
    ) -> "AnyFigure":
        """The image with a pixel marked, beside that pixel's `directions`. Returns the Figure."""
        from tsnn_lab.recipes.guide._view import draw_directions

        return draw_directions(self, self._scene(scene), at, fig)

    def _comparison(
        self, scene: Scene | None, size: int | Size, spp: int, seed: Seed
    ) -> "Comparison":
        from tsnn_lab.recipes._comparison import Comparison

        guide, scene, rng = self.with_fit(self.fitted), self._scene(scene), generator(seed)
        methods = {"guided": lambda: guide.render(size, spp, scene=scene, seed=rng)}
        return Comparison(guide, methods, scene, check_size(size), spp, rng)

    def _scene(self, given: Scene | None) -> Scene:
        scene = self.fitted.data if given is None and self.is_fitted else given
        if not isinstance(scene, Scene):
            raise InputError("This guide does not hold a scene. Pass a Scene as scene=.")
        return scene

    def view(self) -> "View[PathGuide]":
        from tsnn_lab.recipes.guide._view import GuideView

        return GuideView(self)


def _checked(scene: object) -> Scene:
    if not isinstance(scene, Scene):
        raise InputError(f"A guide learns from a Scene, got a {type(scene).__name__}.")
    return scene
