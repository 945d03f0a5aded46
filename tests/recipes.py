"""Each recipe on a small problem, for the tests that all of them share."""

from typing import ClassVar

import matplotlib.pyplot as plt
import numpy as np
from support import banana

import tsnn_lab as tl


class Recipe:
    steps = 60
    columns = 2
    takes_device_arrays = True
    steady_lr = None
    """A rate at which a change in rounding stays small, where the default is too high for that."""

    @property
    def name(self):
        return self.model_class.__name__

    def make(self, device, **settings):
        return self.model_class(
            **{"steps": self.steps, "device": device, **self.settings, **settings}
        )

    def fitted(self, device, **settings):
        return self.fit(self.make(device, **settings))

    def points(self, rows):
        return np.random.default_rng(5).random((rows, self.columns))

    def query(self, model, x=None, **options):
        return getattr(model, self.method)(self.points(100) if x is None else x, **options)

    def plot(self, model):
        _, ax = plt.subplots()
        assert model.plot(ax=ax) is ax
        return ax


class Flow(Recipe):
    model_class, method = tl.SplineFlow, "log_prob"
    settings: ClassVar = {"layers": 2}
    steady_lr = 3e-4

    def data(self, rows=2000):
        return banana(rows)

    def fit(self, model, rows=2000, progress=False, live=False):
        return model.fit(self.data(rows), progress=progress, live=live)

    def evaluate(self, model):
        return model.evaluate(banana(200, seed=1))


class Field(Recipe):
    model_class, method = tl.NeuralField, "predict"
    settings: ClassVar = {}

    def data(self, rows=2000):
        x = np.random.default_rng(0).random((rows, 2))
        return x, np.sin(5 * x @ [[1, 0, 1], [0, 1, -1]])

    def fit(self, model, rows=2000, progress=False, live=False):
        return model.fit(*self.data(rows), progress=progress, live=live)

    def evaluate(self, model):
        return model.evaluate(*self.data(200))


def bump(x):
    return np.exp(-((x - 0.4) ** 2).sum(axis=1) / 0.02)


class Sampler(Recipe):
    model_class, method = tl.ImportanceSampler, "log_prob"
    settings: ClassVar = {"layers": 2}
    steady_lr = 3e-4

    def data(self):
        return bump

    def fit(self, model, rows=None, progress=False, live=False):
        return model.fit(bump, bounds=[(0, 1)] * 2, progress=progress, live=live)

    def evaluate(self, model):
        return model.evaluate(2000)

    def plot(self, model):
        return model.plot().axes[0]


class Texture(Recipe):
    model_class, method = tl.NeuralTexture, "sample"
    settings: ClassVar = {"bits_per_texel": 8}

    def data(self):
        return tl.datasets.load("astronaut")[80:144, 200:264]

    def fit(self, model, rows=None, progress=False, live=False):
        return model.fit(self.data(), progress=progress, live=live)

    def evaluate(self, model):
        return model.evaluate()

    def plot(self, model):
        return model.plot().axes[0]


class Cache(Recipe):
    model_class = tl.RadianceCache
    settings: ClassVar = {"batch_size": 256}
    columns = 3

    def data(self):
        return tl.Scene.cornell_box()

    def fit(self, model, rows=None, progress=False, live=False):
        return model.fit(self.data(), progress=progress, live=live)

    def query(self, model, x=None, **options):
        return model.query(self.points(100) if x is None else x, (0, 1, 1), (0, 1, 0), **options)

    def evaluate(self, model):
        return model.evaluate(size=8, reference=4)

    def plot(self, model):
        return model.plot(size=8, reference=4).axes[0]


class Table(Flow):
    model_class, settings = tl.TableFlow, {"batch_size": 64}
    takes_device_arrays = False
    steady_lr = None

    def data(self, rows=2000):
        x = np.random.default_rng(0).random((rows, 2))
        return x * [1, 0.02] + np.sin(9 * x[:, :1]) ** 2 * [0, 1]

    def plot(self, model):
        return model.plot().axes[0]


class Posterior(Recipe):
    model_class, method = tl.NeuralPosterior, "log_prob"
    settings: ClassVar = {"layers": 2, "members": 2}
    takes_device_arrays = False
    steady_lr = 3e-4

    def data(self, rows=2000):
        return banana(rows), banana(rows) + np.random.default_rng(1).normal(size=(rows, 2))

    def fit(self, model, rows=2000, progress=False, live=False):
        return model.fit(*self.data(rows), progress=progress, live=live)

    def query(self, model, x=None, **options):
        return super().query(model, x, observed=[0, 1], **options)

    def evaluate(self, model):
        return model.evaluate()

    def plot(self, model):
        return model.plot([0, 1]).axes[0]


RECIPES = [Flow(), Table(), Posterior(), Field(), Sampler(), Texture(), Cache()]
