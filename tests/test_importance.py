"""ImportanceSampler on the targets that people bring."""

import pickle

import numpy as np
import pytest
from recipes import bump
from scipy import special, stats

import tsnn_lab as tl

SQUARE = [(0, 1)] * 2
BUMP = (np.sqrt(0.02 * np.pi) / 2 * special.erf(np.array([0.4, 0.6]) / np.sqrt(0.02)).sum()) ** 2
SLANG_BUMP = tl.Slang("""
    static const float kPi = 0.4;  // the library's names are free to use
    float target(float x[2])
    {
        let offset = float2(x[0], x[1]) - kPi;
        return exp(-dot(offset, offset) / 0.02);
    }
""")


def fit(target, *domain, settings=None, **options):
    sampler = tl.ImportanceSampler(**{"evals": 30_000, "steps": 300, **(settings or {})})
    return sampler.fit(target, *domain, progress=False, **options)


def assert_close(integral, value, relative=3e-3):
    assert integral.reliable and abs(integral.value - value) < 4 * integral.error
    assert integral.error < relative * abs(value)


@pytest.fixture(scope="module")
def sampler():
    return fit(bump, SQUARE)


@pytest.mark.parametrize("loss", ["kl", "chi2"])
def test_a_fit_beats_uniform_sampling(device, loss):
    sampler = fit(bump, SQUARE, settings={"device": device, "loss": loss})
    integral = sampler.integrate(20_000, method="random", seed=0)
    assert_close(integral, BUMP)
    assert integral.ess > 0.9 * integral.n and integral.error < integral.uniform_error / 8
    uniform = bump(np.random.default_rng(0).random((400_000, 2))).std() / np.sqrt(integral.n)
    assert integral.uniform_error == pytest.approx(uniform, rel=0.05)


@pytest.mark.parametrize("method", ["sobol", "random"])
def test_two_errors_cover_the_truth(sampler, method):
    found = [sampler.integrate(3000, method=method, seed=seed) for seed in range(200)]
    scores = np.array([(integral.value - BUMP) / integral.error for integral in found])
    assert np.mean(np.abs(scores) < 2) >= 0.9 and 0.8 < scores.std() < 1.3


@pytest.mark.parametrize("evals", [64, 1000, 7777])
@pytest.mark.parametrize("domain", [{"bounds": SQUARE}, {"dim": 2}], ids=["box", "plane"])
@pytest.mark.filterwarnings("ignore::tsnn_lab.TrainingWarning")
def test_evaluations_are_limited_and_counted(evals, domain):
    calls = []
    sampler = fit(lambda x: calls.append(len(x)) or bump(x), settings={"evals": evals}, **domain)
    assert 0.5 * evals <= sum(calls) == sampler.evals_used <= evals
    for n in (24, 100, 5000):
        before = sum(calls)
        assert 0.95 * n <= sampler.integrate(n).n == sum(calls) - before <= n
    before = sum(calls)
    sampler.plot()
    assert sum(calls) == sampler.evals_used == before


def test_seeds_repeat_and_none_is_fresh(sampler):
    values = [sampler.integrate(2000, seed=seed).value for seed in (1, 1, None, None)]
    assert values[0] == values[1] and len(set(values)) == 3


@pytest.mark.parametrize("scale", [1e-30, 1e30, -1e300])
def test_any_scale(scale):
    assert_close(fit(lambda x: scale * bump(x), SQUARE).integrate(20_000, seed=0), scale * BUMP)


def test_both_signs():
    integral = fit(lambda x: np.sin(9 * x), (0, 1)).integrate(20_000, seed=0)
    assert_close(integral, (1 - np.cos(9)) / 9, relative=0.01)


def test_a_target_of_zeros_gives_zero_with_advice():
    with pytest.warns(tl.TrainingWarning, match="zero at every point.*Narrow the bounds"):
        sampler = fit(lambda x: 0 * x[:, 0], SQUARE)
    with pytest.warns(tl.TrainingWarning, match="estimate is 0"):
        integral = sampler.integrate(1000)
    assert (integral.value, integral.error, integral.reliable) == (0, 0, False)
    assert "Warning" in integral._repr_html_()


def test_a_target_that_is_found_late_warns_and_is_learnt():
    calls = []

    def late(x):
        calls.append(1)
        return bump(x) * (len(calls) > 2)

    with pytest.warns(tl.TrainingWarning, match="first points"):
        assert_close(fit(late, SQUARE).integrate(20_000, seed=0), BUMP)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (lambda x: np.where(x[:, 0] > 0.9, np.nan, 1), {}, r"nan at the point \[0.9"),
        (lambda x: np.where(x[:, 0] > 0.9, np.inf, 1), {"log": True}, "inf at the point"),
        (lambda x: x, {}, r"one real number.*\(\d+, 2\)"),
        (lambda x: 1.0, {}, "one real number"),
        (lambda x: 1j * x[:, 0], {}, "complex"),
        (bump, {"bounds": None}, "domain"),
        (bump, {"bounds": None, "dim": 65}, "64"),
        (bump, {"dim": 3}, "each of the 3"),
        (bump, {"init": np.full((9, 2), 2)}, "outside its bounds"),
        (bump, {"executor": 4}, "executor"),
        (bump, {"context": ["a", "b"]}, "numbers"),
        (np.ones((4, 4)), {}, "own domain"),
    ],
)
def test_mistakes_are_named(target, options, message):
    with pytest.raises(tl.InputError, match=message):
        fit(target, **{"bounds": SQUARE, **options})


def test_a_target_may_overwrite_its_argument():
    def careless(x):
        values, x[:] = bump(x), 0
        return values

    assert_close(fit(careless, SQUARE).integrate(20_000, seed=0), BUMP)


@pytest.mark.parametrize("width", [0.01, 0.001])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::tsnn_lab.TrainingWarning")
def test_two_narrow_peaks_are_both_found_or_doubted(width, seed):
    def peaks(x):
        return sum(stats.norm.pdf(x, centre, width).prod(axis=1) for centre in (0.15, 0.8))

    integral = fit(peaks, SQUARE, settings={"seed": seed}).integrate(20_000, seed=0)
    assert integral.value == pytest.approx(2, rel=0.02) or not (integral.reliable or width == 0.01)


def test_a_poor_proposal_is_doubted():
    sampler = fit(bump, SQUARE, settings={"defensive": 0})
    with pytest.warns(tl.TrainingWarning, match="heavy tail|effective points"):
        assert not sampler.integrate(20_000, target=lambda x: np.ones(len(x)), seed=0).reliable


def test_evidence_and_expectations_far_from_the_origin():
    posterior = stats.multivariate_normal([300, -0.02], [[4, 0.0018], [0.0018, 1e-6]])
    sampler = fit(lambda x: posterior.logpdf(x) - 5000, dim=2, log=True)
    functions = {"mean": lambda x: x[:, 0], "tail": lambda x: x[:, 1] > -0.019}
    integral = sampler.integrate(20_000, expect=functions, seed=0)
    assert abs(integral.log_value + 5000) < 4 * integral.log_error < 0.01
    for name, value in {"mean": 300, "tail": stats.norm.sf(1)}.items():
        estimate = integral.expectations[name]
        assert abs(estimate.value - value) < 4 * estimate.error < 0.05
    samples = sampler.resample(3000, seed=0)
    assert stats.kstest(samples[:, 0], stats.norm(300, 2).cdf).pvalue > 1e-3
    with pytest.warns(tl.TrainingWarning, match="repeat"):
        sampler.resample(3000, draws=100)


def test_distant_modes_of_a_log_density_are_both_kept():
    def modes(x):
        return np.logaddexp(*(stats.norm.logpdf(x, mean, 0.3).sum(axis=1) for mean in (-6, 9)))

    sampler = fit(modes, dim=2, log=True, settings={"evals": 60_000, "steps": 600})
    assert_close(sampler.integrate(20_000, seed=0), 2, relative=0.01)


@pytest.mark.parametrize("as_flow", [False, True])
def test_init_shows_where_a_hidden_target_is(as_flow):
    init = np.random.default_rng(0).normal(1e5, 1.5, (500, 2))
    init = tl.SplineFlow(steps=0).fit(init) if as_flow else init
    sampler = fit(lambda x: stats.norm.pdf(x, 1e5).prod(axis=1), init=init)
    assert_close(sampler.integrate(20_000, seed=0), 1)


def test_a_singular_bound():
    sampler = fit(lambda x: x**-0.25 * np.exp(-x), [(0, None)])
    assert_close(sampler.integrate(20_000, seed=0), special.gamma(0.75))


def test_an_image_is_sampled_in_uv():
    image = np.zeros((6, 10))
    image[1, 7] = 3
    sampler = fit(image)
    assert_close(sampler.integrate(20_000, seed=0), 3 / 60, relative=0.01)
    assert np.allclose(np.median(sampler.sample(999, seed=0), axis=0), [0.75, 0.25], atol=0.02)


def test_an_environment_map_counts_solid_angle_and_its_sun_is_found():
    image = np.ones((64, 128, 3), np.float32)
    image[10, 96] = 20_000
    edges = np.cos(np.linspace(0, np.pi, 65))
    total = (image[..., 0] * -np.diff(edges)[:, None]).sum() * 2 * np.pi / 128
    sampler = fit(image, sphere=True, settings={"evals": 200_000, "steps": 900})
    integral = sampler.integrate(20_000, seed=0)
    assert_close(integral, total, relative=0.01)
    assert integral.ess > 0.5 * integral.n
    sun = np.median(sampler.sample(999, seed=0), axis=0)
    assert np.allclose(sun, [0.49, 0.87, 0], atol=0.04)


def lobe(x, context):
    return 10 ** (3 * context[:, 0]) * stats.norm.pdf(x[:, 0], context[:, 0], 0.03)


def test_every_context_gets_a_good_proposal_however_dim():
    sampler = fit(lobe, (-0.5, 1.5), context=np.linspace(0, 1, 200), settings={"steps": 600})
    for context in (0.1, 0.9):
        integral = sampler.integrate(10_000, context=context, seed=0)
        assert_close(integral, 10 ** (3 * context))
        assert integral.ess > 0.8 * integral.n
    draws = sampler.sample(500, [0.2, 0.7], seed=0)
    assert np.allclose(np.median(draws, axis=1).ravel(), [0.2, 0.7], atol=0.02)
    with pytest.raises(tl.InputError, match="conditional"):
        sampler.integrate()
    assert sampler.plot().axes[0].has_data()


def test_a_slang_target_is_fused_and_agrees_with_numpy(device):
    sampler = fit(SLANG_BUMP, SQUARE, settings={"device": device})
    fused = sampler.integrate(100_000, seed=0)
    assert_close(fused, BUMP)
    on_host = sampler.integrate(100_000, seed=0, target=bump)
    for name in ("value", "error", "ess", "uniform_error"):
        assert getattr(fused, name) == pytest.approx(getattr(on_host, name), rel=0.02)
    mean = sampler.integrate(5000, expect={"x": lambda x: x[:, 0]}, seed=0).expectations["x"]
    assert mean.value == pytest.approx(0.4, abs=0.005)
    assert sampler.plot().axes[0].has_data() and fused.plot().axes[1].has_data()


def test_a_slang_log_target_with_a_context(device):
    source = "float f(float x[1], float c[1]) { let t = x[0] - c[0]; return c[0] - t * t / 2; }"
    options = {"dim": 1, "log": True, "context": np.linspace(20, 23, 50)}
    sampler = fit(tl.Slang(source, "f"), settings={"device": device}, **options)
    assert_close(sampler.integrate(9000, context=21, seed=0), np.sqrt(2 * np.pi) * np.exp(21))


def test_faults_in_slang_are_located():
    with pytest.raises(tl.ShaderError, match=r"your Slang\D2"):
        fit(tl.Slang("float target(float x[2])\n{ return nothing; }"), SQUARE)
    with pytest.raises(tl.InputError, match=r"NaN or infinite at the point \[0.[0-4]"):
        fit(tl.Slang("float target(float x[2]) { return sqrt(x[0] - 0.5); }"), SQUARE)
    with pytest.raises(tl.InputError, match="identifier"):
        tl.Slang("float f();", "f(x); evil")


def test_saved_slang_loads_only_with_trust(tmp_path):
    sampler = fit(SLANG_BUMP, SQUARE, settings={"device": "cpu"})
    sampler.save(tmp_path / "model")
    with pytest.raises(tl.InputError, match="trust_code=True"):
        tl.load(tmp_path / "model")
    for copy in (tl.load(tmp_path / "model", trust_code=True), pickle.loads(pickle.dumps(sampler))):
        assert copy.integrate(9000, seed=0).value == sampler.integrate(9000, seed=0).value
        assert_close(copy.integrate(9000, seed=1), BUMP)


def test_the_error_covers_a_singularity_on_a_bound():
    sampler = fit(lambda x: x[:, 0] ** -0.8, SQUARE, settings={"evals": 100_000, "steps": 600})
    with pytest.warns(tl.TrainingWarning, match="closer to a bound"):
        integral = sampler.integrate(seed=0)
    assert abs(integral.value - 5) < 3 * integral.error < 0.5
    steep = fit(lambda x: 1000 * np.exp(-1000 * x[:, 0]), SQUARE)
    assert_close(steep.integrate(seed=0), 1)
    substituted = fit(lambda t: 8 * t[:, 0] ** 7 * (t[:, 0] ** 8) ** -0.8, SQUARE)
    assert_close(substituted.integrate(seed=0), 5)


def test_a_saved_sampler_keeps_only_its_latest_target():
    sampler = fit(SLANG_BUMP, SQUARE, settings={"device": "cpu", "steps": 0})
    sampler.train(5, lambda x: 2 * bump(x), progress=False)
    with pytest.raises(tl.InputError, match="target=f"):
        pickle.loads(pickle.dumps(sampler)).integrate()
    sampler.train(5, SLANG_BUMP, progress=False)
    found = pickle.loads(pickle.dumps(sampler)).integrate(9000, seed=0)
    assert found.value == pytest.approx(BUMP, rel=0.05)


def test_a_domain_that_float32_cannot_resolve_needs_a_python_target():
    far = [(1e8, 1e8 + 1)] * 2
    with pytest.raises(tl.InputError, match="float32"):
        fit(SLANG_BUMP, far)
    assert_close(fit(lambda x: bump(x - 1e8), far).integrate(9000, seed=0), BUMP)


def test_a_loaded_sampler_asks_for_its_function(sampler):
    copy = pickle.loads(pickle.dumps(sampler))
    with pytest.raises(tl.InputError, match="target=f"):
        copy.integrate()
    assert copy.integrate(999, target=bump, seed=0).value == sampler.integrate(999, seed=0).value


def test_an_interrupt_inside_the_target_leaves_a_model_that_goes_on():
    calls = []

    def slow(x):
        calls.append(len(x))
        if sum(calls) - len(x) < 5000 <= sum(calls):
            raise KeyboardInterrupt
        return bump(x)

    with pytest.raises(KeyboardInterrupt):
        fit(slow, SQUARE)
    assert_close(tl.last_model().train(progress=False).integrate(9000, seed=0), BUMP)


def test_a_dask_cluster_evaluates_the_target(dask_executor):
    def on_a_worker(x):
        import distributed

        distributed.get_worker()  # raises anywhere else
        return np.exp(-x.sum(axis=1))

    settings = {"evals": 1000, "device": "cpu"}
    remote = fit(on_a_worker, SQUARE, settings=settings, executor=dask_executor)
    local = fit(lambda x: np.exp(-x.sum(axis=1)), SQUARE, settings=settings)
    assert remote.integrate(2000, seed=0).value == local.integrate(2000, seed=0).value
