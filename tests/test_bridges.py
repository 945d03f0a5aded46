"""DLPack, other libraries' CUDA arrays, SciPy's methods, and queries of one row."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from test_flow_parts import model_of

import tsnn_lab as tl
from tsnn_lab import flows
from tsnn_lab.flows import _one_row
from tsnn_lab.flows.internals import SciPyPrior
from tsnn_lab.runtime import _threads
from tsnn_lab.runtime._selection import get_device


@given(st.lists(st.integers(0, 5), min_size=1, max_size=3))
def test_an_array_is_shared_both_ways_on_the_cpu(shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    shared = tl.from_dlpack(x)
    back = np.from_dlpack(shared)
    assert shared.shape == x.shape and np.array_equal(back, x) and np.array_equal(shared, x)
    assert np.shares_memory(back, x) == bool(x.size)
    assert not np.shares_memory(np.from_dlpack(shared, copy=True), x)


def test_shared_memory_lives_as_long_as_either_side(device):
    if device == "cuda":
        pytest.skip("NumPy cannot hold CUDA's memory")
    array = tl.to_device(np.arange(7), device)
    buffer, view = weakref.ref(array._buffer), np.from_dlpack(array)
    del array
    gc.collect()
    assert view.tolist() == list(range(7)) and (buffer() is not None) == (device == "cpu")
    del view
    assert buffer() is None


def test_numpy_can_ask_for_a_copy_from_any_device(device):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert np.array_equal(np.from_dlpack(tl.to_device(x, device), device="cpu"), x)


@pytest.mark.parametrize("x", [np.zeros(3), np.zeros((3, 2), "f4").T, np.zeros((), "f4"), [1.0]])
def test_what_cannot_be_shared_is_refused(x):
    with pytest.raises(tl.InputError, match=r"contiguous float32|has DLPack"):
        tl.from_dlpack(x)


def test_a_query_writes_into_shared_memory():
    model, x, _ = model_of("stack", "cpu")
    x, out = x.astype(np.float32), np.full(len(x) + 1, 7, np.float32)
    model.log_prob(tl.from_dlpack(x), out=tl.from_dlpack(out[:-1]))
    assert np.allclose(out[:-1], model.log_prob(x), atol=1e-4) and out[-1] == 7


def test_large_arrays_make_the_round_trip(device):
    x = np.random.default_rng(0).random(5_000_003, np.float32)
    assert np.array_equal(tl.to_device(x, device).numpy(), x)


def test_rows_converted_by_several_threads_keep_their_places(device, monkeypatch):
    model, x, context = model_of("mixture of maps", device)
    expected = model.log_prob(x, context), model.sample(None, context, seed=0)
    monkeypatch.setattr(_threads, "_PIECE_VALUES", 14)
    monkeypatch.setattr(_threads, "thread_count", lambda: 3)
    assert np.array_equal(model.log_prob(x, context), expected[0])
    assert np.array_equal(model.sample(None, context, seed=0), expected[1])
    x[211, 1] = np.nan
    with pytest.raises(tl.InputError, match="row 211"):
        model.log_prob(x, context)


def test_threads_share_a_models_launches(device):
    model, x, _ = model_of("stack", device)

    def answers(n):
        return model.log_prob(x[:n]), model.sample(n, seed=n)

    counts = list(range(2, 120))
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(pool.map(answers, counts), map(answers, counts), strict=True):
            assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize(
    "case",
    [
        "bounded",
        *(pytest.param(c, marks=pytest.mark.slow) for c in ("mixture of maps", "every part")),
    ],
)
def test_a_chain_of_single_rows_gets_the_answers_of_a_batch(device, case):
    model, x, context = model_of(case, device)
    x[-3:] = (1e30, 0), (9, 0), (0, -7)
    rows = zip(x, [None] * len(x) if context is None else context, strict=True)
    found = np.concatenate([model.log_prob(*row) for row in rows])
    assert len(x) > 2 * _one_row._PATIENCE
    assert np.allclose(found, model.log_prob(x, context), 2e-5, 2e-5, equal_nan=True)
    if get_device(device).shares_memory:
        assert model.derived(("one row", "float32"), None)._launch is not None

    given = None if context is None else context[0]
    with pytest.raises(tl.InputError, match="NaN"):
        model.log_prob(np.array([np.nan, 0]), given)
    before, model.weights = model.log_prob(x[0], given), 0.5 * model.weights
    assert model.log_prob(x[0], given) == model.log_prob(x[:2], given)[0] != before


@pytest.mark.parametrize("size", [None, 5, (2, 3)])
@pytest.mark.parametrize("dim", [1, 2])
def test_an_untrained_flow_is_scipys_normal(dim, size):
    flow = flows.Flow(flows.Affine(), dim=dim, device="cpu")
    normal = stats.norm() if dim == 1 else stats.multivariate_normal(np.zeros(dim))
    x = flow.rvs(size, random_state=0)
    assert np.shape(x) == np.shape(normal.rvs(size=size or (None if dim == 1 else 1)))
    assert np.shape(flow.logpdf(x)) == np.shape(normal.logpdf(x))
    assert np.allclose(flow.logpdf(x), normal.logpdf(x), atol=1e-5)
    assert np.allclose(flow.pdf(x), normal.pdf(x), atol=1e-5)
    assert np.array_equal(x, flow.rvs(size, random_state=0))
    assert np.array_equal(*(flow.rvs(size, np.random.RandomState(1)) for _ in range(2)))


def test_a_flow_serves_as_a_prior_with_its_bounds():
    model = model_of("uniform", "cpu")[0]
    prior = SciPyPrior.of(model)
    x = prior.draws(50, np.random.default_rng(0))
    assert np.array_equal(prior.bounds, model.support)
    assert np.array_equal(prior.log_density(x), model.log_prob(x))
    with pytest.raises(tl.InputError, match="2 columns"):
        model.logpdf(np.zeros((4, 3)))


# Other libraries' arrays on a GPU


@pytest.fixture(params=["torch", "cupy", "jax.numpy"])
def library(request, device, monkeypatch):
    """A module, and its function that puts a NumPy array on the GPU."""
    if device != "cuda":
        pytest.skip("only for CUDA")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(request.param)
    place = {"device": "cuda"} if request.param == "torch" else {}
    return module, lambda x: module.asarray(x, **place)


def test_cuda_arrays_are_read_in_place(library, monkeypatch):
    (module, put), (model, x, context) = library, model_of("mixture of maps", "cuda")
    expected = model.log_prob(x, context)
    assert np.allclose(model.log_prob(put(x), put(context)), expected, atol=1e-4)  # float64
    assert np.allclose(model.log_prob(put(np.float32(x.T.copy())).T, context), expected, atol=1e-4)
    assert np.array_equal(tl.to_device(put(np.float32(x)), "cuda"), np.float32(x))

    given = put(np.float32(x)), put(np.float32(context))
    out = tl.to_device(np.zeros(len(x)), "cuda")
    model.log_prob(*given, out=out)
    monkeypatch.setattr(get_device("cuda"), "transfers", None)
    theirs = module.from_dlpack(model.log_prob(*given, out=out))
    assert tl.from_dlpack(theirs)._buffer.address == out._buffer.address
    assert np.allclose(theirs.tolist(), expected, atol=1e-4)


def test_a_fit_takes_cuda_arrays(library):
    x = np.random.default_rng(0).random((500, 2), np.float32)
    fits = [
        tl.NeuralField(steps=0, device="cuda").fit(put(x), put(9 * x), progress=False)
        for put in (library[1], np.asarray)
    ]
    assert np.array_equal(*(field.predict(x) for field in fits))
    assert fits[0].train_step(library[1](x), library[1](9 * x)) > 0


def test_work_on_another_stream_is_waited_for_in_both_directions(library):
    (module, put), (model, x, _) = library, model_of("stack", "cuda")
    if module.__name__ == "jax.numpy":
        pytest.skip("its arrays cannot be written to")
    x = np.tile(np.float32(x), (20_000, 1))
    expected, source, big = model.log_prob(x), put(x), put(np.ones((8192, 8192), np.float32))
    points, out = module.zeros_like(source), put(np.zeros(len(x), np.float32))
    model.log_prob(points, out=out).tolist()
    is_torch = module.__name__ == "torch"
    stream = module.cuda.Stream() if is_torch else module.cuda.Stream(non_blocking=True)
    with module.cuda.stream(stream) if is_torch else stream:
        for _ in range(5):
            big @ big
        points += source
        assert model.log_prob(points, out=out) is out
        points *= 0
        found = (out[-300:] + 0).tolist()
    assert np.allclose(found, expected[-300:], atol=1e-4)
    with pytest.raises(tl.InputError, match="float32 and contiguous"):
        model.log_prob(source, out=put(np.zeros(len(x))))
