"""nn.Field with a Trainer, and parts that are defined outside the package."""

import importlib.util
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from exports import errors_in_shader, uniform, use_field
from support import ROOT, relative_error, skip_unless_slangpy_runs
from test_field import waves

import tsnn_lab as tl
from tsnn_lab import nn, train

GRID = nn.HashGrid(12, base_resolution=4, scale=1.2)


def test_a_field_works_before_training_and_survives_a_file(device, tmp_path):
    settings = {"inputs": ["a", "b"], "bounds": {"b": (5, 9)}, "output_shift": 7, "device": device}
    field = nn.Field(GRID, **settings, seed=3)
    frame = pd.DataFrame({"b": [5.0, 8.0], "a": [0.1, 0.9]})
    found = field.predict(frame)
    assert found.shape == (2,) and np.allclose(found, 7, atol=0.01)
    assert field.bounds == [(0, 1), (5, 9)] and field.input_gradient(frame).shape == (2, 2)
    assert np.array_equal(field.weights, nn.Field(GRID, **settings, seed=3).weights)
    field.save(tmp_path / "field")
    for twin in (tl.load(tmp_path / "field", device=device), pickle.loads(pickle.dumps(field))):
        assert np.array_equal(twin.predict(frame[["a", "b"]].to_numpy()), found)


def chunks():
    return (waves(500, seed=seed) for seed in range(8))


@pytest.mark.parametrize(
    "batches",
    [lambda: train.Rows(*waves(4000)), lambda: train.Rows(chunks), lambda: train.Replay(2000)],
    ids=["rows", "chunks", "replay"],
)
def test_a_field_learns_from_every_source_of_batches(device, batches):
    field, source = nn.Field(GRID, inputs=2, device=device), batches()
    if isinstance(source, train.Replay):
        for chunk in chunks():
            source.add(*chunk)
    x, y = waves(500, seed=99)
    checks = [train.Validation(x, y)]
    trainer = train.Trainer(field, train.Supervised(), source, batch_size=256, callbacks=checks)
    best = trainer.run(300).validation_loss.min()
    assert relative_error(field.predict(x), y) < 0.05
    assert best == pytest.approx(np.mean((field.predict(x) - y) ** 2), rel=0.1)


def test_weights_choose_between_targets():
    x = np.tile(waves(200)[0], (2, 1))
    rows = train.Rows(x, np.repeat([0.0, 1.0], 200), weights=np.repeat([1, 3], 200))
    field = nn.Field(GRID, inputs=2)
    train.Trainer(field, train.Supervised(), rows, batch_size=512).run(200)
    assert field.predict(x).mean() == pytest.approx(0.75, abs=0.02)


def test_the_recipe_is_a_preset_over_the_public_parts():
    x, y = waves(2000)
    x, y = 30 * x - 4, 500 * y + 1e4
    recipe = tl.NeuralField(GRID, steps=50, device="cpu").fit(x, y, progress=False)
    field = nn.Field.for_data(GRID, nn.MLP(), x, y, device="cpu")
    rows = train.Rows(recipe.fitted.data.x, recipe.fitted.data.y)
    train.Trainer(field, train.Supervised(), rows, batch_size=256).run(50)
    assert np.array_equal(field.predict(x), recipe.field.predict(x))


@dataclass(frozen=True)
class Waves(nn.Encoding):
    turns: float = 1.0

    def definition(self, columns):
        return tl.Slang(f"""[Differentiable] float2 waves(float x)
            {{ return float2(sin({self.turns} * x), cos({self.turns} * x)); }}""")


@dataclass(frozen=True)
class Pinball(nn.Loss):
    """Its minimum is a quantile."""

    share: float = 0.5
    rescaling = "shifted"

    def definition(self, outputs):
        return tl.Slang(f"""[Differentiable] float pinball(float p, float t)
            {{ return max({self.share} * (t - p), ({self.share} - 1) * (t - p)); }}""")


@dataclass(frozen=True)
class Funnel(nn.Network):
    """It starts as the zero function."""

    width: int = 16

    def definition(self, inputs, outputs):
        return nn.MLP((self.width, self.width // 2), "silu")

    def initialize(self, layers, rng):
        layers[-1][0][:] = 0


@dataclass(frozen=True, kw_only=True)
class RMSProp(nn.Optimizer):
    decay: float = 0.9

    def definition(self):
        return tl.Slang(f"""float3 rule(float gradient, float2 moments, float updates, float lr)
        {{
            let square = lerp(gradient * gradient, moments.y, {self.decay});
            return float3(lr * gradient * rsqrt(square + 1e-12), 0, square);
        }}""")


class Halving(nn.Schedule):
    def factor(self, step, steps):
        return 0.5 ** (6 * step / steps)


@pytest.fixture(scope="module")
def own_recipe(device):
    rng = np.random.default_rng(0)
    x = rng.random((20_000, 2))
    y = 100 * (np.sin(6 * x[:, 0]) + x[:, 1] + rng.uniform(0, 1, len(x)))
    encoding = nn.Composite([(1, Waves(6.0)), (1, nn.DenseGrid(1, base_resolution=3))])
    optimizer = RMSProp(0.01, decay=0.95, schedule=Halving())
    settings = {"loss": Pinball(0.9), "optimizer": optimizer, "steps": 600, "device": device}
    return tl.NeuralField(encoding, Funnel(32), **settings).fit(x, y, progress=False), x, y


def test_parts_of_your_own_train_save_and_load(own_recipe, device, tmp_path):
    recipe, x, y = own_recipe
    assert np.mean(y < recipe.predict(x)) == pytest.approx(0.9, abs=0.02)
    assert np.abs(recipe.predict(x) / 100 - np.sin(6 * x[:, 0]) - x[:, 1] - 0.9).mean() < 0.03
    assert not nn.Field(nn.Identity(), Funnel(), inputs=2).layer_weights()[-1][0].any()
    recipe.save(tmp_path / "own")
    loaded = tl.load(tmp_path / "own", device=device)
    assert loaded.config == recipe.config and np.array_equal(loaded.predict(x), recipe.predict(x))
    assert loaded.train(5, (x, y), progress=False).history.steps == 5


@pytest.mark.slow
def test_parts_of_your_own_export(own_recipe, device, tmp_path):
    skip_unless_slangpy_runs(device)
    field = own_recipe[0].field.with_weights(own_recipe[0].field.weights)
    field.precision = "float32"
    errors = errors_in_shader(tmp_path, device, {"own": use_field(field, uniform(2))}, [tmp_path])
    assert len(errors) >= 2 and max(errors.values()) < 2e-4


def test_the_example_finds_the_distance_to_a_torus(device, tmp_path):
    spec = importlib.util.spec_from_file_location("sdf", ROOT / "examples/signed_distance.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    example.SignedDistance(device=device).fit(example.torus(), progress=False).save(tmp_path / "s")
    shape = tl.load(tmp_path / "s", device=device)
    x = np.random.default_rng(1).uniform(-1.5, 1.5, (5000, 3))
    true = example.torus_distance(x)
    errors = np.abs(shape.distance(x) - true)
    assert errors.mean() < 0.015 and errors[np.abs(true) < 0.1].mean() < 0.005
    lengths = np.linalg.norm(shape.fitted.model.input_gradient(x), axis=1)
    assert np.abs(lengths - 1).mean() < 0.085
    view = shape.view()
    for tile in view.tiles(shape, view.defaults, True):
        blue, red = tile.image[64, [29, 64]].astype(int) @ [1, 0, -1]  # in the tube, in the hole
        assert blue < 0 < red


def run(field, objective, batches):
    train.Trainer(field, objective, batches).run(1)


SHIFTED = nn.Field(GRID, inputs=2, output_shift=5)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: nn.Field(GRID, inputs=["a", "a"]), "different names"),
        (lambda: nn.Field(GRID, inputs=2, output_scale=0), "above 0"),
        (lambda: nn.Field(GRID, inputs=2, outputs=3, output_shift=[1, 2]), "or 3 of them"),
        (lambda: nn.Field(nn.Encoding(), inputs=2), "method definition"),
        (lambda: nn.Field(GRID, nn.Network(), inputs=2), "method definition"),
        (lambda: run(SHIFTED, train.Supervised(), train.Draws()), "no targets"),
        (lambda: run(SHIFTED, train.Supervised(), train.Rows(np.eye(2))), "needs targets"),
        (lambda: run(SHIFTED, train.Supervised(nn.MAPE()), train.Rows(*waves(9))), "shifts"),
        (lambda: run(SHIFTED, train.FieldLoss(nn.Eikonal()), train.Rows(*waves(9))), "no term"),
        (lambda: run(SHIFTED, train.Supervised(), train.Pixels(np.ones((4, 4, 3)))), "3 channels"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(tl.InputError, match=cause):
        mistake()


@dataclass(frozen=True)
class Made(nn.Encoding):
    of: nn.Encoding

    def definition(self, columns):
        return self.of


def test_a_flow_takes_a_subclass_that_encodes_one_column_and_names_any_other():
    x = np.random.default_rng(0).normal(size=(200, 2))

    def log_prob(encoding):
        flow = tl.SplineFlow(encoding=encoding, steps=5).fit(x, validation=0, progress=False)
        return flow.log_prob(x)

    assert np.array_equal(log_prob(Made(Waves())), log_prob(Waves().definition(1)))
    with pytest.raises(tl.InputError, match=r"A flow's encoding must be.*got Made\(of=HashGrid"):
        log_prob(Made(nn.HashGrid()))
