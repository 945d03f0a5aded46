"""The user's own Slang inside models. The kernels' tests check its values and gradients."""

import pickle

import numpy as np
import pytest
from own_slang import ANGLE, BEND, GATED, GATED_NETWORKS, POLAR, POWERS, RIPPLE, SOFT_L1
from scenes import furnace
from support import banana
from test_field_kernels import shaken_field
from test_flow_kernels import CASES as FLOWS
from test_flow_kernels import shaken_flow

import tsnn_lab as tl
from tsnn_lab import nn

X = banana(100)


def own_field():
    bare, loss, x, y = shaken_field("cpu", "own architecture")
    settings = {"encoding": bare.encoding, "network": bare.network, "loss": loss, "steps": 1}
    field = tl.NeuralField(**settings, precision="float32", device="cpu")
    return field.fit(x, y, progress=False), x, y


def test_an_architecture_learns():
    field, x, _ = own_field()
    y = np.c_[np.cos(3 * x[:, 0]), np.sin(3 * x[:, 0]), 0 * x[:, 0]]
    found = field.set_params(steps=600, scale_targets=True).fit(x, y, progress=False).predict(x)
    cosines = (found * y).sum(axis=1) / np.linalg.norm(found, axis=1)
    assert cosines.min() > 0.95 and cosines.mean() > 0.99
    assert [matrix.shape[0] for matrix, _ in field.layer_weights()] == [16, 4, 1, 20, 16, 3]


def test_the_targets_of_an_unknown_loss_are_not_rescaled():
    field = tl.NeuralField(loss=SOFT_L1, steps=0).fit(X, 1e4 + 1e3 * X[:, 0])
    assert (field.config["target_shift"], field.config["target_scale"]) == ([0], [1])


def test_models_with_slang_load_only_with_trust(tmp_path):
    field, x, _ = own_field()
    dims, contexts, settings = FLOWS["own coupling and encoding"]
    flow, points, context = shaken_flow("cpu", dims, contexts, precision="float32", **settings)
    for model, ask in (
        (field, lambda m: m.predict(x)),
        (flow, lambda m: m.log_prob(points, context)),
    ):
        model.save(tmp_path / "model")
        with pytest.raises(tl.InputError, match="trust_code=True"):
            tl.load(tmp_path / "model")
        loaded = tl.load(tmp_path / "model", device="cpu", trust_code=True)
        for copy in (loaded, pickle.loads(pickle.dumps(model))):
            assert np.array_equal(ask(copy), ask(model)) and repr(copy) == repr(model)


@pytest.mark.slow
def test_a_radiance_cache_and_a_sampler_take_own_parts(device):
    network = nn.MLP((32, 32), RIPPLE)
    cache = tl.RadianceCache(
        POWERS, network, loss=SOFT_L1, steps=500, batch_size=1024, device=device
    )
    assert cache.fit(furnace(), progress=False).render(32).mean() == pytest.approx(2, rel=0.05)
    target = tl.Slang("float f(float2 x) { return x.x * x.y; }")
    sampler = tl.ImportanceSampler(encoding=POWERS, evals=20_000, device=device)
    sampler.fit(target, bounds=[(0, 1)] * 2, progress=False)
    assert sampler.integrate(9000, seed=0).value == pytest.approx(0.25, rel=0.01)


def field_with(**settings):
    return tl.NeuralField(steps=0, **settings).fit(X, X)


def flow_with(**settings):
    return tl.SplineFlow(steps=0, **settings).fit(X)


def coupling(body):
    return tl.Slang(f"[Differentiable] float f(float x, float p) {{ return {body}; }}")


def architecture(body):
    parameters = "float x[2], inout Net<2, 2> a, inout Net<2, 2> b"
    return tl.Slang(f"import tsnn.nn.net; [Differentiable] float[2] f({parameters}) {{ {body} }}")


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: nn.MLP(activation=POWERS), r"form float f\(float x\), got float3 powers"),
        (lambda: nn.MLP(activation=tl.Slang("float f(float x) { return x; }")), "Differentiable"),
        (lambda: field_with(loss=ANGLE), r"float\[2\] for both, got float angle"),
        (lambda: field_with(encoding=nn.Composite([(1, POLAR), (1, POWERS)])), "of 1 column must"),
        (lambda: field_with(network=nn.Architecture(GATED, GATED_NETWORKS)), "encoding's 24 feat"),
        (lambda: field_with(network=GATED), "network must be a part"),
        (lambda: nn.Architecture(GATED, GATED_NETWORKS[:2]), "a list of 3"),
        (lambda: nn.Architecture(POLAR), "must have the form"),
        (lambda: nn.Architecture(architecture("return a(b(x));")), "a depends on a later"),
        (lambda: nn.Architecture(architecture("return b(a(a(x)));")), "a more than once"),
        (lambda: flow_with(encoding=POLAR), "A flow's encoding must"),
        (lambda: flow_with(coupling=BEND, prior="uniform"), "whole line"),
        (lambda: flow_with(coupling=coupling("x + p * sin(x)")), "does not increase"),
        (lambda: flow_with(coupling=coupling("atan(x) + p")), "every real number"),
        (lambda: tl.ImportanceSampler().fit(ANGLE, bounds=[(0, 1)] * 3), r"f\(float x\[3\]\), got"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_function_of_the_wrong_form_is_refused(attempt, cause):
    with pytest.raises(tl.InputError, match=cause):
        attempt()
