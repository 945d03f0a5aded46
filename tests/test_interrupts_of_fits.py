"""What an interrupt or an error in the middle of a fit leaves behind."""

import signal

import numpy as np
import pytest
from recipes import Flow, Sampler, bump
from support import banana

import tsnn_lab as tl
from tsnn_lab.train import Run


@pytest.fixture(autouse=True)
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    yield
    signal.signal(signal.SIGINT, before)


def press_during(monkeypatch, method, presses=1, when=lambda run: run.step >= 15):
    original = getattr(Run, method)

    def pressed(run, *arguments):
        for _ in range(presses * when(run)):
            signal.raise_signal(signal.SIGINT)
        return original(run, *arguments)

    monkeypatch.setattr(Run, method, pressed)


def test_one_press_ends_a_search(monkeypatch):
    from sklearn.model_selection import GridSearchCV

    press_during(monkeypatch, "_take")
    search = GridSearchCV(Flow().make("cpu"), {"lr": [1e-3, 1e-2]}, cv=2)
    with pytest.raises(KeyboardInterrupt):
        search.fit(banana(400), progress=False)
    assert not hasattr(search, "cv_results_") and tl.last_model().lr == 1e-3


@pytest.mark.parametrize("live", [False, True])
def test_presses_while_the_model_takes_its_weights_lose_nothing(monkeypatch, live):
    expected = Flow().query(Flow().fitted("cpu"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="last_model"):
        press_during(patch, "_take", presses=2)
        press_during(patch, "checkpoint", presses=2)
        Flow().fit(Flow().make("cpu"), live=live)
    model = tl.last_model()
    assert model.history.status == "interrupted" and 15 <= model.history.steps < Flow.steps
    assert np.array_equal(Flow().query(model.train(progress=False)), expected)


def test_a_press_before_the_first_step_keeps_the_earlier_fit(monkeypatch):
    model = Flow().fitted("cpu")
    expected = Flow().query(model)
    press_during(monkeypatch, "start", when=lambda run: True)
    with pytest.raises(KeyboardInterrupt, match="as it was"):
        model.fit(banana(300, seed=1), progress=False)
    assert np.array_equal(Flow().query(model), expected) and model.history.status == "finished"


def test_an_error_keeps_the_earlier_fit_and_what_the_new_one_had_learnt():
    model, calls = Sampler().fitted("cpu"), []
    expected = Sampler().query(model)

    def fails_late(x):
        calls.append(len(x))
        return bump(x) if sum(calls) < 5000 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        model.fit(fails_late, bounds=[(0, 1)] * 2, progress=False)
    assert np.array_equal(Sampler().query(model), expected)
    assert 0 < tl.last_model().history.steps < Sampler.steps
    assert tl.last_model().train(data=bump, progress=False).history.status == "finished"


def test_a_search_for_a_psnr_stops_at_the_first_press(monkeypatch):
    press_during(monkeypatch, "_take")
    texture = tl.NeuralTexture(target_psnr=25, steps=60, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        texture.fit(tl.datasets.load("astronaut")[80:144, 200:264], progress=False)
    assert tl.last_model() is texture and np.isfinite(texture.decode()).all()
