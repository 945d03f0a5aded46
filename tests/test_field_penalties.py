"""Losses of a field's gradient with respect to its inputs."""

import numpy as np
import pytest
from own_slang import GATED, GATED_NETWORKS, POLAR, POWERS, RIPPLE
from reference import field as reference
from reference.network import ACTIVATIONS, slope
from support import marked, relative_error, skip_repeat, tolerance
from test_field_kernels import SMALL, check_gradient, shake

import tsnn_lab as tl
from tsnn_lab import nn, train

TWISTED = tl.Slang("""
[Differentiable]
float twisted(float2 y, float g[2][11], float x[11], float3 t)
{
    return y.x * g[1][0] * x[1] + g[0][3] * g[1][10] * t.z + (g[0][6] - t.x) * (g[0][6] - t.x) +
           g[1][1] * g[0][8] + y.y * (g[0][2] + g[1][5] + g[0][7] + g[1][9] + g[0][4]);
}
""")
EVERY_KIND = nn.Composite(
    [
        (2, nn.HashGrid(2, log2_size=5, **SMALL)),
        (3, nn.SphericalHarmonics(3)),
        (1, nn.Frequency(2)),
        (1, nn.TriangleWave(2)),
        (1, nn.OneBlob(4)),
        (2, POLAR),
        (1, nn.Identity()),
    ]
)
# name: inputs, outputs, encoding, network, objective
PENALIZED = {
    "eikonal": (
        3,
        1,
        nn.HashGrid(3, log2_size=8, **SMALL),
        nn.MLP((32, 20), "silu"),
        train.Supervised(nn.L2(), nn.Eikonal(0.3)),
    ),
    "own loss": (
        11,
        2,
        EVERY_KIND,
        nn.MLP((16,), RIPPLE, True, "tanh"),
        train.FieldLoss(nn.Smoothness(0.01), TWISTED),
    ),
    "more outputs": (
        2,
        3,
        nn.Composite([(1, nn.DenseGrid(2, 3, interpolation="smoothstep", **SMALL)), (1, POWERS)]),
        nn.MLP((16,), "relu", False, "sigmoid"),
        train.Supervised(nn.L1(), [nn.Smoothness(0.5), nn.Eikonal(2)]),
    ),
}


def penalized_field(device, case, **settings):
    """A field whose inputs and outputs have units of their own, its objective, and a batch."""
    inputs, outputs, encoding, network, objective = PENALIZED[case]
    bounds = [(-1 - i / 4, 1 + i / 8) for i in range(inputs)]
    scales = {"output_scale": 1.5 + np.arange(outputs), "output_shift": 0.4, "bounds": bounds}
    settings |= {"inputs": inputs, "outputs": outputs, "device": device, **scales}
    rng = np.random.default_rng(0)
    x = rng.uniform(*np.transpose(bounds), (157, inputs))
    y = rng.random((157, outputs if objective.loss else 3))
    return shake(nn.Field(encoding, network, **settings)), objective, train.Rows(x, y)


def exact_loss(field, objective, rows, weights):
    ins, outs = field.input_scaling, field.output_scaling
    x = (rows.x - ins.origin) / ins.unit
    found = reference.predict(field, weights, x)
    ways = np.eye(field.inputs)
    unit = np.stack(
        [slope(lambda x: reference.predict(field, weights, x), x, w, 4e-6) for w in ways], 2
    )
    y, g, t = outs.unscale(found), unit * np.divide.outer(outs.unit, ins.unit), rows.y
    total = 0
    if objective.loss:
        total += reference.mean_loss(objective.loss, found, (t - outs.origin) / outs.unit, None)
    for term in objective.penalties:
        if isinstance(term, nn.Eikonal):
            total += term.weight * np.mean((np.linalg.norm(g, axis=2) - 1) ** 2)
        elif isinstance(term, nn.Smoothness):
            total += term.weight * np.mean((unit**2).sum(axis=2))
        else:
            a, b = g[:, 0].T, g[:, 1].T
            first = y[:, 0] * b[0] * rows.x[:, 1] + a[3] * b[10] * t[:, 2] + (a[6] - t[:, 0]) ** 2
            total += np.mean(first + b[1] * a[8] + y[:, 1] * (a[2] + b[5] + a[7] + b[9] + a[4]))
    return total


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    "case",
    marked(
        PENALIZED, slow=["own loss"], software_gpu=["more outputs"], software_matrices=["eikonal"]
    ),
)
def test_the_gradient_of_a_loss_of_the_gradient_matches_float64(device, case, half):
    skip_repeat(device, half)
    field, objective, rows = penalized_field(device, case, precision="half" if half else "float32")
    exact = field.weights.astype(np.float64)

    def loss(weights):
        return exact_loss(field, objective, rows, weights)

    # Differences of differences are good to about 1e-4. In half, a few ReLUs cross their kink.
    limit = max(tolerance(device, half) * (3 if "relu" in repr(field) else 1), 5e-4)
    found = train.Trainer(field, objective, optimizer=nn.SGD(64.0)).step(rows)
    assert found == pytest.approx(loss(exact), rel=limit)
    check_gradient(field, exact, (exact - field.weights) / 64, loss, limit, step=4e-6)


def test_every_activation_has_its_second_derivative(device):
    calls = ", ".join(f"curvatureOf<{name}>(x)" for name in nn._mlp.ACTIVATIONS.values())
    source = f"import tsnn.nn.activations;\nfloat[15] bends(float x) {{ return {{ {calls} }}; }}"
    x = np.r_[-300, -60, -25, -12, np.linspace(-6, 6, 40), 12, 25, 60, 300]
    for name, found in zip(nn._mlp.ACTIVATIONS, tl.Slang(source)(x, device=device).T, strict=True):
        f, at = ACTIVATIONS[name], x < (7 if name == "exponential" else np.inf)
        expected = (f(x + 1e-3) - 2 * f(x) + f(x - 1e-3)) / 1e-6
        assert np.allclose(found[at], expected[at], rtol=2e-3, atol=2e-4), name


def noisy_plane(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (rows, 3))
    return x, x @ [0.6, 0, 0.8] + rng.normal(0, 0.1, rows)


@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_an_eikonal_term_gives_a_unit_gradient_in_any_units(device, size):
    x, y = (size * values for values in noisy_plane(2000))
    errors = []
    for weight in (0, 0.1):
        scales = {"bounds": (-size, size), "output_scale": size, "device": device}
        field = nn.Field(*PENALIZED["eikonal"][2:4], inputs=3, **scales)
        objective = train.Supervised(nn.L2(), nn.Eikonal(weight))
        train.Trainer(field, objective, train.Rows(x, y), batch_size=256).run(300)
        errors.append(np.abs(np.linalg.norm(field.input_gradient(x), axis=1) - 1).mean())
    assert errors[1] < min(errors[0] / 3, 0.05)


@pytest.mark.parametrize("weight", [1e-12, 1, 1e12])
def test_draws_solve_a_differential_equation_whatever_the_size_of_the_loss(device, weight):
    """y' = -y, with y = 1 near 0."""

    class Decay(nn.Penalty):
        def definition(self, inputs, outputs):
            return tl.Slang("""[Differentiable] float decay(float y, float slope, float x)
            {
                let start = y - 1 + x;
                return (slope + y) * (slope + y) + 30 * exp(-30 * x) * start * start;
            }""")

    field = nn.Field(nn.Identity(), nn.MLP((16,), "tanh"), inputs=1, bounds=(0, 2), device=device)
    optimizer = nn.Adam(0.02, eps=1e-30)
    objective = train.FieldLoss(Decay(weight))
    train.Trainer(field, objective, train.Draws(), batch_size=256, optimizer=optimizer).run(1500)
    x = np.linspace(0, 2, 50)
    assert relative_error(field.predict(x), np.exp(-x)) < 0.02


def test_the_recipe_takes_penalties_validates_them_and_saves_them(tmp_path):
    model = tl.NeuralField(*PENALIZED["eikonal"][2:4], penalties=nn.Eikonal(3), steps=300)
    model.fit(*noisy_plane(1000), validation=0.2, progress=False).save(tmp_path / "field")
    held = model.fitted.data
    x, y = held.x[: held.held_back], held.y[: held.held_back, 0]
    lengths = np.linalg.norm(model.input_gradient(x), axis=1)
    expected = np.mean((model.predict(x) - y) ** 2 + 3 * (lengths - 1) ** 2)
    assert model.history.validation_loss.min() == pytest.approx(expected, rel=0.05)
    assert tl.load(tmp_path / "field").config["penalties"] == (nn.Eikonal(3),)


NEAREST = nn.DenseGrid(2, interpolation="nearest")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: (nn.Field(NEAREST, inputs=2), nn.Eikonal()), "nearest"),
        (lambda: (nn.Field(nn.Identity(), inputs=20, outputs=20), nn.Eikonal()), "up to 256"),
        (lambda: (nn.Field(nn.Identity(), inputs=3), TWISTED), r"gradient\[1\]\[3\]"),
        (lambda: (nn.Field(nn.Identity(), inputs=11, outputs=2), TWISTED), "Draws have no targets"),
        (lambda: (nn.Field(nn.Identity(), inputs=3), nn.L2()), "must be a part such as"),
        (lambda: (nn.Field(nn.Identity(), inputs=3), nn.Penalty()), "method definition"),
        (
            lambda: (
                nn.Field(
                    nn.Identity(), nn.Architecture(GATED, GATED_NETWORKS), inputs=9, outputs=3
                ),
                nn.Smoothness(),
            ),
            "Architecture",
        ),
    ],
)
def test_what_cannot_be_trained_is_refused(make, cause):
    field, term = make()
    with pytest.raises(tl.InputError, match=cause):
        train.Trainer(field, train.FieldLoss(term), train.Draws()).run(1)
