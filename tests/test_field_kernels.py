"""Encodings, activations, losses and optimisers against float64 and finite differences."""

import numpy as np
import pytest
from own_slang import ANGLE, GATED, GATED_NETWORKS, POLAR, POWERS, RIPPLE, SOFT_L1
from reference import field as reference
from reference.network import ACTIVATIONS, indices_in_every_layer, partials, slope
from reference.optimizers import Optimizer
from support import changed_weights, marked, relative_error, skip_repeat, tolerance

import tsnn_lab as tl
from tsnn_lab import nn, train

pytestmark = pytest.mark.filterwarnings("ignore::tsnn_lab.DeviceWarning")

SMALL = {"base_resolution": 3, "scale": 1.9}
MIXED = nn.Composite(
    [
        (2, nn.HashGrid(2, log2_size=5, **SMALL)),
        (3, nn.SphericalHarmonics(2)),
        (None, nn.Identity()),
        (1, nn.DenseGrid(2, 1, **SMALL)),
    ]
)
# Between them the cases have every encoding, activation and loss.
# name: inputs, outputs, encoding, (hidden, activation, bias, output activation), loss
CASES = {
    "hash 2-D": (
        2,
        3,
        nn.HashGrid(8, log2_size=10, **SMALL),
        ((64, 64), "relu", False, "identity"),
        nn.RelativeL2Luminance(),
    ),
    "hash 3-D": (
        3,
        4,
        nn.HashGrid(3, 4, log2_size=8, interpolation="smoothstep", **SMALL),
        ((50,), "gelu", True, "sigmoid"),
        nn.RelativeL2Luminance("rec709"),
    ),
    "dense 1-D": (1, 1, nn.DenseGrid(3, 3, **SMALL), ((16,), "elu", True, "tanh"), nn.L1()),
    "nearest": (
        3,
        2,
        nn.DenseGrid(2, interpolation="nearest", **SMALL),
        ((16,), "mish", "first", "exponential"),
        nn.CrossEntropy(),
    ),
    "frequency": (2, 2, nn.Frequency(5), ((16,) * 6, "sine", True, "softplus"), nn.Variance()),
    "triangle": (3, 1, nn.TriangleWave(4), ((256,), "leaky_relu", True, "silu"), nn.MAPE()),
    "one-blob": (2, 2, nn.OneBlob(8), ((32,), "sharp_softplus", False, "squareplus"), nn.SMAPE()),
    "harmonics": (3, 1, nn.SphericalHarmonics(6), ((), "relu", True, "identity"), nn.L2()),
    "composite": (8, 17, MIXED, ((24,), "sharp_squareplus", True, "sigmoid"), nn.RelativeL1()),
    "identity": (5, 1, nn.Identity(), ((130, 16), "sigmoid", True, "softplus"), nn.RelativeL2()),
}
OWN_GRID = nn.Composite([(2, POLAR), (1, nn.DenseGrid(3, **SMALL))])
OWN_CASES = {
    "own parts": (2, 2, POWERS, ((20,), RIPPLE, True, RIPPLE), SOFT_L1),
    "own architecture": (3, 3, OWN_GRID, None, ANGLE),
}


def shake(field, size=0.5):
    """Make an untrained field's grids matter."""
    with changed_weights(field) as weights:
        cells = weights[field.layout.networks.count :]
        cells[:] = np.random.default_rng(0).normal(0, size, len(cells))
    return field


def shaken_field(device, case, **settings):
    """A field, its loss, and a batch for it."""
    inputs, outputs, encoding, network, loss = (CASES | OWN_CASES)[case]
    network = nn.MLP(*network) if network else nn.Architecture(GATED, GATED_NETWORKS)
    rng = np.random.default_rng(0)
    x, y = (rng.random((157, n), np.float32).astype(float) for n in (inputs, outputs))
    settings |= {"inputs": inputs, "outputs": outputs, "bounds": (0, 1), "device": device}
    return shake(nn.Field(encoding, network, **settings)), loss, x, y


def trainer_of(field, loss, optimizer=None, **options):
    return train.Trainer(field, train.Supervised(loss), optimizer=optimizer, **options)


def check_gradient(field, exact, gradient, loss, limit, step=2e-8):
    """In every layer and in every level, against finite differences of `loss`."""
    rng = np.random.default_rng(1)
    places = [indices_in_every_layer(field.layout, rng)]
    for table in field.layout.tables:
        start = field.layout.networks.count + 2 * table.first
        places.append(start + rng.choice(2 * table.cells, 60))
    for at in places:
        assert relative_error(gradient[at], partials(loss, exact, at, step)) < limit


def test_the_cases_cover_every_part():
    activations = {name for case in CASES.values() for name in case[3][1::2]}
    assert activations == set(nn._mlp.ACTIVATIONS) == set(ACTIVATIONS) - {"wavy", RIPPLE}
    used = {type(part) for case in CASES.values() for part in case[2::2]}
    parts = {getattr(nn, name) for name in nn.__all__}
    assert used == {p for p in parts if issubclass(p, nn.Encoding | nn.Loss)} - {
        nn.Encoding,
        nn.Loss,
    }


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    "case",
    marked(
        CASES | OWN_CASES,
        slow=["triangle"],
        software_gpu=["dense 1-D", *OWN_CASES],
        software_matrices=["dense 1-D", "own parts"],
    ),
)
def test_values_and_gradients_match_float64(device, case, half):
    skip_repeat(device, half)
    precision, limit = "half" if half else "float32", tolerance(device, half)
    field, part, x, y = shaken_field(device, case, precision=precision)
    exact = field.weights.astype(np.float64)
    held = reference.predict(field, exact, x)
    assert relative_error(field.predict(x), held) < limit

    # Rounding to half moves a few ReLUs across their kink, where the gradient jumps.
    limit *= 3 if half and "relu" in str(getattr(field.network, "activation", "")) else 1
    expected = np.stack(
        [slope(lambda x: reference.predict(field, exact, x), x, way) for way in np.eye(x.shape[1])],
        axis=-1,
    )
    assert np.linalg.norm(field.input_gradient(x) - expected) <= limit * np.linalg.norm(expected)

    def loss(weights):
        return reference.mean_loss(part, reference.predict(field, weights, x), y, held)

    # The terms of a cross entropy have both signs, and can add up to nearly nothing.
    floor = limit / 10 * isinstance(part, nn.CrossEntropy)
    found = trainer_of(field, part, nn.SGD(64.0)).step(train.Rows(x, y))
    assert found == pytest.approx(loss(exact), rel=limit, abs=floor)
    check_gradient(field, exact, (exact - field.weights) / 64, loss, limit)


@pytest.mark.parametrize(
    "optimizer",
    [
        nn.SGD(0.02, momentum=0.8, weight_decay=0.1, schedule=nn.ExponentialDecay(0.5, 2, 3)),
        nn.Adam(0.01, eps=1e-4, weight_decay=0.01, clip=0.02, schedule=nn.Cosine(warmup=0.3)),
        nn.AdamW(0.01, eps=1e-4, weight_decay=2, anchor=0.5, ema=0.2, schedule=nn.Constant()),
        nn.Lion(0.003, weight_decay=1, ema=0.9, schedule=nn.Constant()),
    ],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_optimizers_match_float64_on_networks_and_sparse_grids(device, optimizer):
    steps = 9
    field, part, x, y = shaken_field(device, "dense 1-D", precision="float32")
    start, trainer = field.weights, trainer_of(field, part, optimizer, steps=steps)
    expected = Optimizer(optimizer, start.astype(float), field.layout.networks.count, steps)
    for step in range(steps):
        # Few rows leave most cells untouched. The batch grows once, which moves the state.
        rows = slice(5 * step, 5 * step + (2 if step < 4 else 3))

        def loss(weights, rows=rows):
            return reference.mean_loss(part, reference.predict(field, weights, x[rows]), y[rows], 0)

        expected.step(partials(loss, expected.values, range(len(start))))
        trainer.step(train.Rows(x[rows], y[rows]))
    found = field.weights
    assert relative_error(found - start, expected.average - start) < 1e-3
    assert np.allclose(field.predict(x), reference.predict(field, expected.average, x), atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "half"])
def test_a_step_leaves_the_cells_that_it_did_not_touch(device, precision):
    skip_repeat(device, precision == "half")
    field, loss, x, y = shaken_field(device, "hash 2-D", precision=precision)
    trainer = trainer_of(field, loss)
    trainer.step(train.Rows(x, y))
    before = field.grid_weights()
    trainer.step(train.Rows(x[:1], y[:1]))
    changed = [
        (a != b).any(axis=1).sum() for a, b in zip(before, field.grid_weights(), strict=True)
    ]
    assert changed == [4] * 8


def test_a_small_batch_in_a_large_table_adds_up_its_repeated_rows(device):
    """The CPU sorts a short list of touched cells, where it would mark a long one."""
    grid = nn.DenseGrid(3, 3, base_resolution=200_000, scale=1)
    x, y = np.array([[0.3], [0.7], [0.3]]), np.array([1.0, 2.0, 1.0])

    def changes(rows):
        settings = {"loss": nn.L1(), "optimizer": nn.SGD(len(rows)), "scale_targets": False}
        field = tl.NeuralField(grid, nn.MLP((16,), "elu", True, "tanh"), bounds=(0, 1), **settings)
        field.set_params(steps=0, device=device, precision="float32").fit(x, y)
        before = field.grid_weights()[0]
        field.train_step(x[rows], y[rows])
        return field.grid_weights()[0] - before

    once, twice = changes([0]), changes([0, 1, 2])
    touched = once.any(axis=1)
    assert touched.sum() == 2 and twice.any(axis=1).sum() == 4
    assert relative_error(twice[touched], 2 * once[touched]) < 1e-4


def half_and_float32(device, grid, network):
    """Two fields with the same random weights, which follow their gradient."""
    skip_repeat(device, True)
    settings = {"bounds": (0, 1), "optimizer": nn.SGD(0.02), "scale_targets": False, "steps": 0}
    for precision in ("half", "float32"):
        field = tl.NeuralField(grid, network, precision=precision, device=device, **settings)
        shake(field.fit(np.eye(2), np.ones(2)).field, 0.05)
        yield field


@pytest.mark.parametrize("bias", [False, True])
def test_half_precision_agrees_with_float32_at_any_size_of_batch_and_table(device, bias):
    """CUDA treats small, middling and large tables differently, and a large batch in rounds."""
    grid = nn.DenseGrid(5, base_resolution=4, scale=4)
    fields = list(half_and_float32(device, grid, nn.MLP((64, 40), "silu", bias)))
    layout = fields[0].field.layout
    ends = [layout.networks.count + 2 * table.first for table in layout.tables]
    rng = np.random.default_rng(1)
    for rows in (200_001, 300, 40_000, 1):
        x, y = rng.random((rows, 2)), rng.random(rows) + 2
        assert relative_error(*(field.predict(x) for field in fields)) < 2e-2
        changes = []
        for field in fields:
            before = field.field.weights.astype(float)
            field.train_step(x, y)
            changes.append(np.split(field.field.weights - before, ends))
        assert max(map(relative_error, *changes)) < 2e-2
