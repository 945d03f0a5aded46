"""The kernels of a TableFlow, against float64 and against each other."""

import numpy as np
import pytest
from mixed_table import shop
from reference import table as reference
from reference.random import batch_rows
from scipy.stats import chisquare, kstest, norm
from support import program_of, relative_error, skip_repeat, step_gradient, tolerance

import tsnn_lab as tl
from tsnn_lab.recipes.table._network import DRAW, PREDICT, SCORE
from tsnn_lab.runtime import get_device

ROWS = shop(600)


def shaken_table(device, half=False):
    """Its inputs and its outputs take several blocks each, and some columns straddle two."""
    precision = "half" if half else "float32"
    settings = {"hidden": (16, 16)} if get_device(device).is_software else {}
    model = tl.TableFlow(steps=0, batch_size=77, device=device, precision=precision, **settings)
    network = model.fit(ROWS, validation=0).fitted.model
    network.weights = network.weights + np.random.default_rng(0).normal(
        0, 0.04, network.layout.count
    )
    return model, network, model.fitted.data.training.values


@pytest.mark.software_gpu
@pytest.mark.parametrize("half", [False, True])
def test_the_loss_and_its_gradient_match_finite_differences(device, half):
    skip_repeat(device, half)
    model, network, cells = shaken_table(device, half)
    program, weights = program_of(model), network.weights.astype(float)
    batch = cells[batch_rows(program.key, 3, 77, len(cells))]
    loss, gradient = step_gradient(program, network.weights, step=3)

    def loss_at(values):
        return reference.step_loss(network, values, batch, program.key, 3)

    assert loss == pytest.approx(loss_at(weights), rel=tolerance(device, half))
    rng, found, expected = np.random.default_rng(1), [], []
    ends = np.cumsum([layer.count for layer in network.layout.layers])
    for layer in np.split(np.arange(len(weights)), ends[:-1]):
        along = np.zeros(len(weights))
        along[layer] = gradient[layer] / np.linalg.norm(gradient[layer])
        along[layer] += rng.normal(size=len(layer)) / np.sqrt(len(layer))
        found.append(gradient @ along / program.loss_scale)
        expected.append((loss_at(weights + 1e-6 * along) - loss_at(weights - 1e-6 * along)) / 2e-6)
    assert found == pytest.approx(expected, rel=3 * tolerance(device, half))


@pytest.mark.parametrize("half", [False, True])
def test_log_probabilities_match_float64(device, half):
    skip_repeat(device, half)
    _, network, cells = shaken_table(device, half)
    found = network.query(SCORE, cells[:130], network.order, allows_missing=True)[:, 0]
    expected = reference.log_prob(network, cells[:130], allows_missing=True)
    assert relative_error(found, expected) < tolerance(device, half)

    holed = ROWS[:130].mask(np.random.default_rng(0).random((130, ROWS.shape[1])) < 0.3)
    cells = network.schema.encode(holed)[0].values
    found = network.query(SCORE, cells, network.order)[:, 0]
    assert relative_error(found, reference.log_prob(network, cells)) < tolerance(device, half)


def test_draws_and_predictions_follow_the_heads(device):
    _, network, cells = shaken_table(device)
    known, levels = cells[:1].copy(), np.array([-2.0, 0.3, 1.0])
    index = network.schema.names.index("refund")
    known[0, index] = -1
    logits, spline = list(reference.heads(network, network.weights.astype(float), known))[index]
    shares = np.exp(reference.log_softmax(logits[0]))

    def latent(scores):
        rows = spline.repeat(len(scores), axis=0)
        return reference.transform(
            "rational_quadratic", scores.astype(float), rows, reference.LINE
        )[0]

    [found] = network.query(PREDICT, known, [index], levels=levels)
    assert found[:-3] == pytest.approx(shares, abs=1e-5)
    assert latent(found[-3:]) == pytest.approx(levels, abs=1e-4)

    symbols, scores = network.query(DRAW, known.repeat(4000, axis=0), [index], key=(1, 2)).T
    assert chisquare(np.bincount(symbols.astype(int)), 4000 * shares).pvalue > 1e-3
    assert kstest(latent(scores[symbols == 1]), norm.cdf).pvalue > 1e-3


def test_each_drawn_cell_depends_on_those_drawn_before_it(device):
    _, network, cells = shaken_table(device)
    network.weights = 3 * network.weights
    asked = [network.schema.names.index(name) for name in ("region", "member")]
    known = cells[:1].repeat(6, axis=0)
    known[:, asked, 0] = np.indices((3, 2)).reshape(2, -1).T
    shares = np.exp(network.query(SCORE, known, asked)[:, 0].astype(float))
    assert shares.sum() == pytest.approx(1, abs=1e-5)
    known[:, asked, 0] = -1
    region, _, member, _ = network.query(DRAW, known.repeat(1000, axis=0), asked, key=(3, 4)).T
    counts = np.bincount((2 * region + member).astype(int), minlength=6)
    assert chisquare(counts, 6000 * shares / shares.sum()).pvalue > 1e-3


def test_an_untrained_network_already_draws_within_the_rules(device):
    _, network, _ = shaken_table(device)
    blank = network.schema.unknown(1000).values
    broken = []
    for follows_rules in (False, True):
        drawn = network.query(
            DRAW, blank, network.order, allows_missing=True, follows_rules=follows_rules
        )
        symbols = drawn[:, ::2][:, np.argsort(network.order)]
        broken.append((network.rules.broken(symbols) >= 0).mean())
    assert broken[0] > 0.5 and broken[1] == 0
