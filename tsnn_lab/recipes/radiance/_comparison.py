"""A cache's images beside plain path tracing, against a converged reference."""

import timeit
from collections.abc import Callable
from statistics import fmean
from typing import SupportsFloat

import numpy as np

from tsnn_lab import metrics
from tsnn_lab.base import Data, InputError, Report
from tsnn_lab.data import Pixels, as_image, tone_map
from tsnn_lab.plot import image
from tsnn_lab.plot.parts import AnyFigure, add_panel, figure
from tsnn_lab.recipes.radiance._model import RadianceCache
from tsnn_lab.render import Scene

_TRIALS = 16
_MOST_SPP = 1024
Renderer = Callable[[], Pixels]


class Comparison:
    def __init__(
        self,
        cache: RadianceCache,
        scene: Scene,
        size: tuple[int, int],
        spp: int,
        rng: np.random.Generator,
    ) -> None:
        def traced(samples: int) -> Renderer:
            return lambda: np.asarray(scene.render(size, samples, seed=rng, device=cache.device))

        def cached(mode: str) -> Renderer:
            return lambda: np.asarray(cache.render(size, spp, mode=mode, scene=scene, seed=rng))

        self._size, self._traced = size, traced
        equal = round(spp * _seconds(cached("spread")) / _seconds(traced(spp)))
        equal = int(np.clip(equal, 1, _MOST_SPP * spp))
        self._methods = {
            "cache, spread rule": (spp, cached("spread")),
            "cache, first hit": (spp, cached("first_hit")),
            "traced, equal samples": (spp, traced(spp)),
            "traced, equal time": (equal, traced(equal)),
        }

    def _reference(self, given: Data) -> Pixels:
        """`given` is an image, or the samples a pixel to make one with."""
        if isinstance(given, int):
            return self._traced(given)()
        picture = as_image(given, "reference")
        if picture.shape != (*self._size[::-1], 3):
            raise InputError(f"reference must be RGB, of size {self._size}, got {picture.shape}.")
        return picture

    def report(self, given: Data) -> Report:
        exposure = exposure_of(reference := self._reference(given))
        rows: dict[str, dict[str, SupportsFloat]] = {}
        shown = tone_map(reference, exposure)
        for name, (samples, render) in self._methods.items():
            images = [render() for _ in range(_TRIALS)]
            means = np.mean(images, axis=(1, 2, 3), dtype=float)
            biases = means / (reference.mean(dtype=float) or 1) - 1
            rows[name] = {
                "samples": samples,
                "ms": 1e3 * _seconds(render),
                "relative MSE": fmean(metrics.relative_mse(i, reference) for i in images),
                "PSNR, dB": fmean(metrics.psnr(tone_map(i, exposure), shown) for i in images),
                "mean bias": metrics.Estimate(biases.mean(), biases.std(ddof=1) / _TRIALS**0.5),
            }
        notes = [
            f"Means of {_TRIALS} images. PSNR is of tone-mapped ones, and the bias is relative.",
            "The reference's own noise is in every figure. Times leave out training, and equal "
            "time is to the nearest whole sample.",
        ]
        return Report("RadianceCache, {}x{}".format(*self._size), rows, notes)

    def draw(self, given: Data, fig: AnyFigure | None) -> AnyFigure:
        reference = self._reference(given)
        shape = float(np.clip(self._size[1] / self._size[0], 0.4, 2))
        fig, exposure = figure(fig, (12.5, 2.5 * shape + 0.6)), exposure_of(reference)
        pictures = {"reference": reference}
        for name, (samples, render) in self._methods.items():
            picture = render()
            error = metrics.relative_mse(picture, reference)
            pictures[f"{name}\n{samples} spp, rel. MSE {error:.2g}"] = picture
        for i, (title, picture) in enumerate(pictures.items()):
            ax = add_panel(fig, 1, len(pictures), i + 1)
            image(tone_map(picture, exposure), title=title, ax=ax)
        return fig


def exposure_of(picture: Pixels) -> float:
    """The exposure that brings the middle of the lit pixels to a middle grey."""
    lit = picture.mean(axis=2)[picture.any(axis=2)]
    return 0.18 / float(np.median(lit)) if len(lit) else 1.0


def _seconds(render: Renderer) -> float:
    """The shortest time of a few runs, the first of which may compile."""
    return min(timeit.repeat(render, number=1, repeat=4))
