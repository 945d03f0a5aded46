"""What every recipe promises, on every device."""

import gc
import pickle
import signal
import threading
import warnings
import weakref

import numpy as np
import pytest
from support import relative_error, run_python, tolerance

import tsnn_lab as tl
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.train._run import Run


@pytest.fixture
def model(recipe, device):
    return recipe.fitted(device)


def steady_fit(recipe, device, **settings):
    return recipe.fitted(device, lr=None if device == "cpu" else recipe.steady_lr, **settings)


def assert_same(found, expected, device):
    """Exact on the CPU. A GPU's atomic additions come in any order."""
    if device == "cpu":
        assert np.array_equal(found, expected)
    else:
        assert relative_error(found, expected) < 0.05


def test_fit_returns_the_model_and_lowers_the_loss(recipe, device):
    model = recipe.make(device)
    assert recipe.fit(model) is model
    history = model.history
    assert (history.status, history.steps, history.skipped_steps) == ("finished", recipe.steps, 0)
    assert history.loss[-10:].mean() < history.loss[:3].mean()


def test_settings_are_stored_untouched_and_config_fills_the_gaps(recipe, model, device):
    assert model.lr is None and model.get_params()["steps"] == recipe.steps
    config = model.config
    assert config["lr"] > 0 and config["steps"] == recipe.steps and config["device"] == device


def test_the_seed_decides_the_fit(recipe, device):
    refitted = recipe.query(recipe.fit(steady_fit(recipe, device)))
    assert_same(refitted, recipe.query(steady_fit(recipe, device)), device)
    assert relative_error(recipe.query(steady_fit(recipe, device, seed=1)), refitted) > 0.02


def test_other_values_compile_nothing(recipe, model, device):
    recipe.query(model)
    before = tl.kernel_stats()
    other = recipe.make(device, lr=1e-4, seed=3, steps=7, batch_size=100)
    recipe.query(recipe.fit(other, rows=333))
    after = tl.kernel_stats()
    assert (after.compiled, after.loaded) == (before.compiled, before.loaded)
    assert after.reused > before.reused


@pytest.mark.parametrize("rows", [0, 1, 127, 257])
def test_any_number_of_rows(recipe, model, rows):
    x = recipe.points(300)
    found = recipe.query(model, x[:rows])
    assert len(found) == rows and np.array_equal(found, recipe.query(model, x)[:rows])


@pytest.mark.slow
def test_millions_of_rows_pass_through_small_buffers(recipe, model, device, monkeypatch):
    if not recipe.takes_device_arrays:
        pytest.skip("it answers on the host, where so many rows would take too long")
    target, sizes = get_device(device), []
    allocate = target.allocate
    monkeypatch.setattr(target, "allocate", lambda n: sizes.append(n) or allocate(n))
    x = recipe.points(1000)
    found = recipe.query(model, np.tile(x.astype("f4"), (13_000, 1)))
    assert np.array_equal(found[-1000:], recipe.query(model, x.astype("f4")))
    assert len(found) == 13_000_000 and sum(sizes) < 64 << 20


def test_every_kind_of_array_gives_the_same_result(recipe, model):
    import pandas as pd

    x = np.random.default_rng(0).integers(0, 2, (50, recipe.columns)).astype(float)
    frozen = x.copy()
    frozen.flags.writeable = False
    kinds = [x.astype(kind) for kind in ("f2", "f4", "i8", "u1", ">f8", object)]
    forms = [x.tolist(), np.asfortranarray(x), x.repeat(2, axis=0)[::2], frozen, pd.DataFrame(x)]
    expected = recipe.query(model, x)
    for given in kinds + forms:
        assert np.array_equal(recipe.query(model, given), expected)
        assert np.array_equal(given, frozen)


def test_device_arrays_go_in_and_out(recipe, model, device):
    if not recipe.takes_device_arrays:
        pytest.skip("its results are made on the host")
    x = recipe.points(300)
    expected = recipe.query(model, x)
    out = tl.to_device(np.full(expected.shape, np.nan), device)
    assert recipe.query(model, tl.to_device(x, device), out=out) is out
    assert relative_error(out.numpy(), expected) < tolerance(device, half=True)
    with pytest.raises(tl.InputError, match="out must have the shape"):
        recipe.query(model, x[:5], out=out)


def test_mistakes_are_named(recipe, model, device):
    with pytest.raises(tl.InputError, match=rf"{recipe.columns} columns.*has 5"):
        recipe.query(model, np.zeros((4, 5)))
    with pytest.raises(tl.InputError, match="not fitted"):
        recipe.query(recipe.make(device))
    with pytest.raises(tl.InputError, match="Did you mean 'batch_size'"):
        recipe.make(device, batchsize=3)
    with pytest.raises(tl.InputError, match="contradicts"):
        recipe.fitted(device, lr=0.1, optimizer=tl.nn.Adam(0.2))


@pytest.mark.parametrize(
    "setting",
    [
        {"steps": -1},
        {"batch_size": 0},
        {"lr": "a"},
        {"seed": 0.5},
        {"precision": 16},
        {"device": "gpu"},
    ],
    ids=str,
)
def test_a_refused_fit_leaves_the_model_as_it_was(recipe, model, setting):
    expected, settings = recipe.query(model), model.get_params()
    with pytest.raises(tl.InputError, match=next(iter(setting))):
        recipe.fit(model.set_params(**setting))
    assert np.array_equal(recipe.query(model.set_params(**settings)), expected)


def test_a_huge_learning_rate_is_reported_and_leaves_finite_weights(recipe, device):
    with pytest.warns(tl.TrainingWarning, match="diverged"):
        model = recipe.fitted(device, lr=1000)
    assert model.history.status == "diverged"
    assert np.isfinite(recipe.query(model)).all()


def test_a_saved_model_gives_the_same_outputs(recipe, model, device, tmp_path):
    expected, path = recipe.query(model), tmp_path / "model"
    model.save(path)
    loaded = tl.load(path, device=device)
    assert np.array_equal(recipe.query(loaded), expected) and repr(loaded) == repr(model)
    assert np.array_equal(recipe.query(pickle.loads(pickle.dumps(model))), expected)
    with pytest.raises(tl.InputError, match="Pass it again"):
        loaded.train(5)
    run_python(f"""
        import numpy as np, tsnn_lab as tl, recipes
        found = recipes.{type(recipe).__name__}().query(tl.load({str(path)!r}, device="cpu"))
        np.save({str(tmp_path / "found.npy")!r}, found)
    """)
    assert relative_error(np.load(tmp_path / "found.npy"), expected) < tolerance(device, True)


def interrupted(recipe, device, monkeypatch):
    advance = Run.advance

    def advance_then_interrupt(run):
        advance(run)
        if run.step >= 15:
            signal.raise_signal(signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals go to the main thread")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="last_model"):
        patch.setattr(Run, "advance", advance_then_interrupt)
        steady_fit(recipe, device)
    return tl.last_model()


def test_an_interrupted_fit_is_usable_and_train_finishes_it(recipe, device, monkeypatch):
    model, stopped = steady_fit(recipe, device), interrupted(recipe, device, monkeypatch)
    assert stopped.history.status == "interrupted" and stopped.history.steps < recipe.steps
    assert np.isfinite(recipe.query(stopped)).all()
    assert stopped.train(progress=False).history.steps == recipe.steps
    assert_same(recipe.query(stopped), recipe.query(model), device)


def test_the_training_state_resumes_from_a_file(recipe, device, monkeypatch, tmp_path):
    model = steady_fit(recipe, device)
    interrupted(recipe, device, monkeypatch).save(tmp_path / "model", training_state=True)
    loaded = tl.load(tmp_path / "model", device=device).train(data=recipe.data(), progress=False)
    assert_same(loaded.history.loss, model.history.loss, device)
    assert_same(recipe.query(loaded), recipe.query(model), device)


def test_train_after_a_finished_fit_runs_a_new_schedule(recipe, model):
    before = recipe.query(model)
    assert model.train(40, progress=False).history.steps == recipe.steps + 40
    assert not np.array_equal(recipe.query(model), before)


def test_a_model_shows_itself(recipe, model, device, capsys):
    recipe.fit(model, progress=True)
    assert f"{recipe.steps}/{recipe.steps}" in capsys.readouterr().err
    assert f"{recipe.steps} steps" in model._repr_html_()
    assert "not fitted" in recipe.make(device)._repr_html_()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tl.TrainingWarning)  # a short fit may lose to a baseline
        report = recipe.evaluate(model)
    assert "<table>" in report._repr_html_() and list(report.to_frame().index) == list(report)
    assert recipe.plot(model).has_data()


def test_a_fit_frees_its_training_memory_at_once(recipe, monkeypatch):
    runs, start = weakref.WeakSet(), Run.start
    monkeypatch.setattr(Run, "start", lambda run: runs.add(run._stepper) or start(run))
    gc.disable()
    try:
        model = recipe.fit(recipe.make("cpu"))
        assert model.is_fitted and not runs
    finally:
        gc.enable()
