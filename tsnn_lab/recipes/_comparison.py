"""A recipe's images beside plain path tracing, against a converged reference."""

import timeit
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any, SupportsFloat

import numpy as np

from tsnn_lab import metrics
from tsnn_lab.base import Data, InputError, Report
from tsnn_lab.data import Pixels, as_image, tone_map
from tsnn_lab.plot import image
from tsnn_lab.plot.parts import AnyFigure, add_panel, figure
from tsnn_lab.recipes._recipe import Recipe
from tsnn_lab.render import Scene, exposure_of
from tsnn_lab.runtime import Output

_TRIALS = 16
_MOST_SPP = 1024
Renderer = Callable[[], Output]


class Comparison:
    def __init__(
        self,
        recipe: Recipe[Any],
        methods: Mapping[str, Renderer],
        scene: Scene,
        size: tuple[int, int],
        spp: int,
        rng: np.random.Generator,
    ) -> None:
        """The first of the recipe's `methods` sets the time. Each takes `spp` samples a pixel."""

        def traced(samples: int) -> Renderer:
            return lambda: scene.render(size, samples, seed=rng, device=recipe.device)

        self._size, self._traced = size, traced
        self._title, self._training = type(recipe).__name__, recipe.history.seconds
        equal = round(spp * _seconds(next(iter(methods.values()))) / _seconds(traced(spp)))
        equal = int(np.clip(equal, 1, _MOST_SPP * spp))
        self._methods = {
            **{name: (spp, render) for name, render in methods.items()},
            "traced, equal samples": (spp, traced(spp)),
            "traced, equal time": (equal, traced(equal)),
        }

    def _reference(self, given: Data) -> Pixels:
        """`given` is an image, or the samples a pixel to make one with."""
        if isinstance(given, int):
            return np.asarray(self._traced(given)())
        picture = as_image(given, "reference")
        if picture.shape != (*self._size[::-1], 3):
            raise InputError(f"reference must be RGB, of size {self._size}, got {picture.shape}.")
        return picture

    def report(self, given: Data) -> Report:
        exposure = exposure_of(reference := self._reference(given))
        rows: dict[str, dict[str, SupportsFloat]] = {}
        shown = tone_map(reference, exposure)
        for name, (samples, render) in self._methods.items():
            images = [np.asarray(render()) for _ in range(_TRIALS)]
            means = np.mean(images, axis=(1, 2, 3), dtype=float)
            biases = means / (reference.mean(dtype=float) or 1) - 1
            rows[name] = {
                "samples": samples,
                "ms": 1e3 * _seconds(render),
                "relative MSE": fmean(metrics.relative_mse(i, reference) for i in images),
                "PSNR, dB": fmean(metrics.psnr(tone_map(i, exposure), shown) for i in images),
                "mean bias": metrics.Estimate(biases.mean(), biases.std(ddof=1) / _TRIALS**0.5),
            }
        first, timed = (rows[name] for name in (next(iter(rows)), "traced, equal time"))
        budget = 1e3 * self._training + float(first["ms"])
        gain = budget / float(timed["ms"])
        rows["traced, with training's time"] = {
            "samples": max(round(gain * float(timed["samples"])), 1),
            "ms": budget,
            "relative MSE": float(timed["relative MSE"]) / gain,
        }
        notes = [
            f"Means of {_TRIALS} images. PSNR is of tone-mapped ones, and the bias is relative. "
            "The reference's own noise is in every figure.",
            f"Training took {self._training:.3g} s, which only the last row counts. Its error is "
            "scaled from the row above. Training pays off over many samples or frames.",
        ]
        return Report("{}, {}x{}".format(self._title, *self._size), rows, notes)

    def draw(self, given: Data, fig: AnyFigure | None) -> AnyFigure:
        reference = self._reference(given)
        shape = float(np.clip(self._size[1] / self._size[0], 0.4, 2))
        fig, exposure = (
            figure(fig, (2.5 + 2.5 * len(self._methods), 2.5 * shape + 0.6)),
            exposure_of(reference),
        )
        pictures = {"reference": reference}
        for name, (samples, render) in self._methods.items():
            picture = np.asarray(render())
            error = metrics.relative_mse(picture, reference)
            pictures[f"{name}\n{samples} spp, rel. MSE {error:.2g}"] = picture
        for i, (title, picture) in enumerate(pictures.items()):
            ax = add_panel(fig, 1, len(pictures), i + 1)
            image(tone_map(picture, exposure), title=title, ax=ax)
        return fig


def _seconds(render: Renderer) -> float:
    """The shortest time of a few runs, the first of which may compile."""
    return min(timeit.repeat(render, number=1, repeat=4))
