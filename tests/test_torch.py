"""Modules for PyTorch, against float64 and finite differences. `.ci/with-torch` installs it."""

import copy
import functools
import io

import numpy as np
import pytest
from reference import field as field_reference
from reference import flow as flow_reference
from reference.encodings import encode
from reference.network import indices_in_every_layer, partials, slope
from support import relative_error, skip_repeat, tolerance
from test_field_kernels import check_gradient, shaken_field
from test_flow_parts import model_of

import tsnn_lab as tl
from tsnn_lab import flows, nn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def tensor(torch, device):
    """Makes a tensor on the device, which wants a gradient."""
    if device not in ("cpu", "cuda"):
        pytest.skip("PyTorch has no such device")
    return functools.partial(torch.tensor, dtype=torch.float32, device=device, requires_grad=True)


def as_module(model, **options):
    from tsnn_lab.torch import as_module

    return as_module(model, **options)


def host(x):
    return x.detach().cpu().double().numpy()


def flat_gradient(module):
    parts = [module.network, module.grids]
    return np.concatenate([host(part.grad) for part in parts if part is not None])


def row_slopes(function, x, *step):
    """The gradient of each row's value at that row."""
    return np.stack([slope(function, x, way, *step) for way in np.eye(x.shape[1])], axis=-1)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("case", ["hash 2-D", "composite", "own architecture"])
def test_a_fields_gradients_match_float64(device, tensor, case, half):
    skip_repeat(device, half)
    field, _, x, pull = shaken_field(device, case, precision="half" if half else "float32")
    module, exact, limit = as_module(field), field.weights.astype(float), tolerance(device, half)
    pull = 1e-7 * pull  # far below the range of half precision

    def losses(x, weights=exact):
        return (field_reference.predict(field, weights, x) * pull).sum(axis=1)

    y = module(given := tensor(x))
    assert relative_error(host(y), field_reference.predict(field, exact, x)) < limit
    (y * tensor(pull)).sum().backward()
    limit *= 3 if half else 1
    assert relative_error(host(given.grad), row_slopes(losses, x)) < limit
    check_gradient(field, exact, flat_gradient(module), lambda w: losses(x, w).sum(), limit)


@pytest.mark.parametrize("case", ["hash 3-D", "frequency", "composite", "harmonics", "own parts"])
def test_a_fields_double_backward_matches_float64(torch, device, tensor, case):
    field, _, x, pull = shaken_field(device, case, precision="float32")
    module, exact = as_module(field), field.weights.astype(float)
    way = np.random.default_rng(5).normal(size=x.shape)

    def tangents(x, weights=exact):
        ahead, behind = (
            field_reference.predict(field, weights, x + h * way) for h in (1e-6, -1e-6)
        )
        return (ahead - behind) / 2e-6

    given, factors = tensor(x), tensor(pull)
    [slopes] = torch.autograd.grad(module(given), given, factors, create_graph=True)
    (slopes * tensor(way)).sum().backward()
    assert relative_error(host(factors.grad), tangents(x)) < 1e-3
    curvature = row_slopes(lambda x: (tangents(x) * pull).sum(axis=1), x, 1e-5)
    assert relative_error(host(given.grad), curvature) < 1e-3
    loss = lambda weights: (tangents(x, weights) * pull).sum()  # noqa: E731
    check_gradient(field, exact, flat_gradient(module), loss, 1e-3, step=1e-5)


def test_an_encoding_has_its_features_and_their_gradients(torch, device, tensor):
    grid = nn.DenseGrid(1, base_resolution=3)
    encoding = nn.Composite([(2, grid), (1, nn.OneBlob(4))])
    module = as_module(encoding, inputs=3, bounds=(-1, 3)).to(device)
    x, table = np.random.default_rng(0).uniform(-1, 3, (7, 9, 3)), np.arange(32.0).reshape(16, 2)
    module.grids.data = tensor(table.ravel() ** 2).detach()

    def features(x, table=table**2):
        return encode(encoding, (x + 1) / 4, iter([table.reshape(16, 2)]))

    rows, y = x.reshape(-1, 3), module(given := tensor(x))
    assert y.shape == (7, 9, module.features) and len(list(module.parameters())) == 1
    assert relative_error(host(y).reshape(-1, 6), features(rows)) < 1e-5
    y.square().sum().backward()
    expected = row_slopes(lambda x: (features(x) ** 2).sum(axis=1), rows)
    assert relative_error(host(given.grad).reshape(-1, 3), expected) < 1e-4
    cells = partials(lambda t: (features(rows, t) ** 2).sum(), table.ravel() ** 2, range(32), 1e-3)
    assert relative_error(host(module.grids.grad), cells) < 1e-4


@pytest.mark.parametrize("case", ["bounded", "every part", "mixture of maps"])
def test_a_flows_density_and_its_gradients_match_float64(device, tensor, case):
    model, x, context = model_of(case, device)
    module, exact = as_module(model), model.weights.astype(float)
    pull = 1e5 * np.random.default_rng(1).normal(size=len(x))  # far beyond what training clips
    inside = np.isfinite(flow_reference.log_prob(model, exact, x, context))

    def losses(x, context=context, weights=exact):
        return pull * np.where(inside, flow_reference.log_prob(model, weights, x, context), 0)

    given, conditions = tensor(x), None if context is None else tensor(context)
    logs = module.log_prob(given, conditions)
    assert np.allclose(host(logs), model.log_prob(x, context), atol=1e-3)
    logs.backward(tensor(pull))
    assert relative_error(host(given.grad), row_slopes(losses, x)) < 1e-3
    if context is not None:
        expected = row_slopes(lambda context: losses(x, context), context)
        assert relative_error(host(conditions.grad), expected) < 1e-3
    at = indices_in_every_layer(model.layout, np.random.default_rng(2), each=3)
    expected = partials(lambda weights: losses(x, context, weights).sum(), exact, at)
    assert relative_error(host(module.weights.grad)[at], expected) < 1e-3


def test_the_gradients_of_draws_match_float64(torch, device, tensor):
    model, _, context = model_of("every part", device)
    module, exact, conditions = as_module(model), model.weights.astype(float), tensor(context)
    torch.manual_seed(0)
    draws, logs = module.rsample_and_log_prob((), conditions)
    x, pull = host(draws), np.random.default_rng(1).normal(size=(len(context), 3))
    assert np.allclose(host(logs), model.log_prob(x, context), atol=1e-3)
    (torch.cat([draws, logs[:, None]], 1) * tensor(pull)).sum().backward()

    def latent(x, context=context, weights=exact):
        return flow_reference.Pass(model, weights, x, context).z

    z, jacobians = latent(x), row_slopes(latent, x)

    def losses(context, weights=exact):
        """A step of Newton's method keeps each draw at its latent point, to first order."""
        gaps = latent(x, context, weights) - z
        moved = x - np.linalg.solve(jacobians, gaps[..., None])[..., 0]
        return (np.c_[moved, flow_reference.log_prob(model, weights, moved, context)] * pull).sum(1)

    assert relative_error(host(conditions.grad), row_slopes(losses, context)) < 1e-3
    at = indices_in_every_layer(model.layout, np.random.default_rng(2), each=3)
    expected = partials(lambda weights: losses(context, weights).sum(), exact, at)
    assert relative_error(host(module.weights.grad)[at], expected) < 1e-3
    torch.manual_seed(0)
    assert torch.equal(module.sample((), conditions), draws)
    assert not torch.equal(module.sample((), conditions), draws)


def test_a_flow_is_one_of_pytorchs_distributions(torch, device, tensor):
    from tsnn_lab.torch import as_distribution

    mixture, x, context = model_of("mixture of maps", device)
    given = as_distribution(mixture, tensor(context[:5]))
    assert isinstance(given, torch.distributions.Distribution) and not given.has_rsample
    assert (given.batch_shape, given.event_shape) == ((5,), (2,))
    draws = given.expand((3, 5)).sample((4,))
    assert draws.shape == (4, 3, 5, 2)
    expected = mixture.log_prob(host(draws[1, 2]), context[:5])
    assert np.allclose(host(given.log_prob(draws))[1, 2], expected, atol=1e-4)
    with pytest.raises(tl.InputError, match="no gradient"):
        given.rsample()

    bounded = as_distribution(model_of("bounded", device)[0])
    draws = bounded.expand((3,)).sample((50,))
    assert draws.shape == (50, 3, 2) and bounded.support.check(draws).all()
    inside = torch.distributions.biject_to(bounded.support)(3 * tensor(x[:20] - 1))
    assert bounded.log_prob(inside).isfinite().all()


def test_a_field_trains_inside_a_larger_model_and_comes_back(torch, device, tensor):
    torch.manual_seed(0)
    x = np.random.default_rng(0).uniform(100, 300, (512, 2))
    y = 1000 * np.sin(x / 50) @ [[1, 0, 1], [0, 1, 1]]
    field = shaken_field(device, "hash 2-D")[0]
    field = nn.Field.for_data(field.encoding, field.network, x, y, device=device)
    module = as_module(field)
    assert relative_error(host(module(tensor(x))), field.predict(x)) < 2e-2
    model = torch.nn.Sequential(module, torch.nn.Linear(3, 1).to(device))
    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-2), []
    for _ in range(150):
        optimizer.zero_grad()
        (loss := (model(tensor(x)) - tensor(y[:, 2:])).square().mean()).backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.01 * losses[0]

    torch.save(module, file := io.BytesIO())
    twins = copy.deepcopy(module), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    expected = module.to_model().predict(x)
    for twin in twins:
        with torch.inference_mode():
            assert relative_error(host(twin(tensor(x))), expected) < 2e-2
        twin(tensor(x)).sum().backward()
    assert relative_error(field.predict(x), expected) > 0.5, "the original must stay as it was"
    module(tensor(x[:0])).sum().backward()


def test_a_step_runs_on_a_side_stream_and_in_a_cuda_graph(torch, device, tensor):
    if device != "cuda":
        pytest.skip("only for CUDA")
    field, _, x, _ = shaken_field(device, "hash 2-D")
    module, given = as_module(field), tensor(x).detach()
    with torch.cuda.stream(torch.cuda.Stream()):
        module(given).sum().backward()
        expected = 2 * flat_gradient(module)
    module.zero_grad()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        (2 * module(given)).sum().backward()
    graph.replay()
    assert relative_error(flat_gradient(module), expected) < 1e-3


def test_misuse_gets_a_clear_error(torch):
    field, _, x, _ = shaken_field("cpu", "hash 2-D")
    module, flow = as_module(field), as_module(model_of("bounded", "cpu")[0])
    x = torch.tensor(x, requires_grad=True)

    def twice(result, source):
        [slopes] = torch.autograd.grad(result.sum(), source, create_graph=True)
        slopes.square().sum().backward()

    for call, message in [
        (lambda: as_module(nn.HashGrid()), "number of its inputs"),
        (lambda: as_module(tl.TableFlow()), "a field, an encoding or a flow"),
        (lambda: as_module(flows.Coupling()), "a field, an encoding or a flow"),
        (lambda: module(x[:, :1]), r"shape \(..., 2\)"),
        (lambda: module(np.zeros((3, 2))), "must be a tensor"),
        (lambda: flow.log_prob(x, x), "takes no context"),
        (lambda: twice(flow.log_prob(x), x), "only once"),
        (lambda: twice(module(x), module.grids), "with respect to its weights"),
    ]:
        with pytest.raises(tl.InputError, match=message):
            call()
