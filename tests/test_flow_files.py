"""Flows and samplers from the first release give its outputs, and go on training as it did."""

import json

import numpy as np
import pytest
from support import TESTS, banana, marked, relative_error

import tsnn_lab as tl

FIXTURES = TESTS / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected_flows.json").read_text())
RARE_SHAPES = [name for name in EXPECTED if "resumed" not in EXPECTED[name]]


def loaded(name, device):
    model = tl.load(FIXTURES / name, device=device, trust_code="slang" in name)
    return model.set_params(precision="float32")


@pytest.mark.parametrize("name", marked(EXPECTED, slow=RARE_SHAPES))
def test_a_released_file_gives_its_densities_and_saves_again(name, device, tmp_path):
    model, case = loaded(name, device), EXPECTED[name]
    assert relative_error(model.log_prob(*case["arguments"]), np.array(case["log_prob"])) < 1e-4
    model.save(tmp_path / "again.tsnn")
    again = tl.load(tmp_path / "again.tsnn", device=device, trust_code=True)
    assert np.array_equal(again.log_prob(*case["arguments"]), model.log_prob(*case["arguments"]))
    assert again.config == model.config


@pytest.mark.parametrize("name", ["flow-mixed-v1.tsnn", "sampler-sphere-v1.tsnn"])
def test_an_interrupted_fit_draws_and_resumes_as_the_release_did(name, device):
    model, case, x = loaded(name, device), EXPECTED[name], banana(300, 5)
    if isinstance(model, tl.SplineFlow):
        given, data, context = "up", x, np.where(x[:, 0] > 0, "up", "down")
    else:
        given, context = 0.5, np.linspace(-1, 1, 9)[:, None]

        def data(directions, context):
            return np.exp(3 * directions[:, 1] * context[:, 0])

    assert relative_error(model.sample(2, given, seed=0), np.array(case["sample"])) < 1e-4
    before = np.array(case["log_prob"])
    model.train(data=data, context=context, progress=False)
    learnt = model.log_prob(*case["arguments"]) - before
    assert relative_error(learnt, np.array(case["resumed"]) - before) < 0.02
