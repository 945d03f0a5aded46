"""`live=True`."""

import signal
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cells import pretend_notebook, without_curve
from recipes import Flow, Sampler, Texture, bump

import tsnn_lab as tl
from tsnn_lab import widgets
from tsnn_lab.recipes.flow._view import FlowView
from tsnn_lab.train import Run
from tsnn_lab.train._state import TrainingState
from tsnn_lab.widgets import _canvas, live
from tsnn_lab.widgets.live import Budget


@pytest.fixture
def outputs(monkeypatch):
    """Those of a notebook without ipywidgets, in which every chunk of steps gets a frame."""
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(Budget, "allows_frame", lambda *_: True)
    return pretend_notebook(monkeypatch).outputs


def test_one_output_follows_training_and_changes_nothing(recipe, device, outputs):
    plain = recipe.fitted(device).train(15, progress=False)
    assert not outputs
    watched = recipe.fit(recipe.make(device), live=True).train(15, progress=False, live=True)
    assert len(outputs) == 2
    for output in outputs:
        first, second, *_ = pictures = output.pictures
        assert not np.array_equal(without_curve(first), without_curve(second))
        assert not np.array_equal(first[:, -300:], pictures[-1][:, -300:])
    if device == "cpu":
        assert np.array_equal(watched.fitted.model.weights, plain.fitted.model.weights)
        assert np.array_equal(watched.history.loss, plain.history.loss)
        assert watched.history.best_step == plain.history.best_step


def test_a_picture_never_calls_the_target(device, outputs):
    counts = []
    for is_live in (False, True):
        rows = []
        sampler = Sampler().make(device, evals=20_000)
        sampler.fit(
            lambda x, rows=rows: rows.append(len(x)) or bump(x),
            bounds=[(0, 1)] * 2,
            progress=False,
            live=is_live,
        )
        counts.append(sum(rows))
        assert sampler.evals_used == counts[-1] <= 20_000
    assert counts[0] == counts[1] and len(outputs[0].versions) > 3


@pytest.mark.slow
def test_an_image_comes_to_look_like_its_original(device, outputs):
    image = Texture().data()
    tl.NeuralField(steps=100, device=device).fit_image(image, progress=False, live=True)
    errors = [picture[40:270, 400:640].mean() for picture in outputs[0].pictures]
    assert errors[-1] < errors[0] / 2


@pytest.mark.slow
def test_a_search_for_a_psnr_shows_the_fit_that_it_keeps(device, outputs):
    texture = tl.NeuralTexture(target_psnr=25, steps=100, device=device)
    texture.fit(Texture().data(), progress=False, live=True)
    [output] = outputs
    assert len(output.versions) > 3
    assert np.array_equal(output.pictures[-1], np.round(255 * texture.explore().picture))


def test_outside_a_notebook_there_is_one_figure_of_the_result(device):
    model = Flow().fit(Flow().make(device), live=True)
    [number] = plt.get_fignums()
    shown = plt.figure(number).axes[0].images[0].get_array()
    assert np.array_equal(shown, np.round(255 * model.explore().picture))


def test_a_picture_that_fails_loses_no_training(device, outputs, monkeypatch):
    monkeypatch.setattr(FlowView, "tiles", lambda *_: 1 / 0)
    model = Flow().make(device)
    with pytest.warns(tl.TrainingWarning, match="picture failed: division by zero"):
        Flow().fit(model, live=True)
    assert model.history.status == "finished"


@pytest.mark.slow
def test_diverging_weights_are_drawn_too(recipe, device, outputs):
    with pytest.warns(tl.TrainingWarning) as caught:
        recipe.fit(recipe.make(device, lr=1000, steps=20), live=True)
    assert ["diverged" in str(warning.message) for warning in caught] == [True]
    assert len(outputs[0].versions) > 2


@pytest.mark.parametrize("drawn", [False, True])
def test_after_an_interrupt_only_a_frame_known_to_be_quick_is_drawn(
    drawn, device, outputs, monkeypatch
):
    """A first or a finer frame might have kernels to compile."""
    asked, advance = [], Run.advance

    def advance_then_stop(run):
        advance(run)
        asked.append("stop")
        raise KeyboardInterrupt

    monkeypatch.setattr(live, "_QUICK", np.inf)
    monkeypatch.setattr(Budget, "allows_frame", lambda *_: drawn)
    monkeypatch.setattr(FlowView, "tiles", lambda *arguments: asked.append(arguments[-1]) or [])
    monkeypatch.setattr(Run, "advance", advance_then_stop)
    with pytest.raises(KeyboardInterrupt):
        Flow().fit(Flow().make(device), live=True)
    assert asked == ([False, "stop", False] if drawn else ["stop"])


def test_an_interrupt_ends_the_last_frame_and_keeps_the_fit(device, monkeypatch):
    reached = []
    monkeypatch.setattr(
        FlowView, "tiles", lambda *_: signal.raise_signal(signal.SIGINT) or reached.append(1)
    )
    with pytest.raises(KeyboardInterrupt, match="usable"):
        Flow().fit(Flow().make(device), live=True)
    assert not reached and tl.last_model().history.status == "finished"


@pytest.mark.parametrize("draws", [False, True])
def test_a_bare_trainer_shows_its_curve_and_the_users_picture(draws, device, outputs):
    recipe, seen = Flow().make(device).prepare(Flow().data()), []

    def draw(model):
        seen.append(model.weights)
        return widgets.image(np.ones((4, 4, 1)) * [1, 0, 0])

    trainer = recipe.trainer(recipe.fitted, [widgets.Live(draw if draws else None)])
    trainer.run(20)
    trainer.run(40)
    assert len(outputs) == 2 and not np.array_equal(*outputs[1].pictures[-2:])
    assert (outputs[1].pictures[-1] == [255, 0, 0]).all(axis=2).any() == draws
    assert not draws or np.array_equal(seen[-1], trainer.model.weights)


def test_tiles_put_values_where_their_axes_say():
    box = [(0, 4), (10, 12)]
    heat = widgets.heat_map(lambda xy: (xy[:, 0] > 2) * (xy[:, 1] - 11), box, signed=True).image
    redness = heat[..., 0].astype(int) - heat[..., 2]
    assert redness[0, -1] > 100 and redness[-1, -1] < -100 and not redness[:, 0].any()
    assert widgets.heat_map([[1, np.nan], [np.inf, 3]], title="t").title == "t, 1 to 3"
    tiles = [widgets.points([(3, 11.5), (np.nan, 0)], box), widgets.image([[0.0]])]
    frame = np.asarray(_canvas.paint(tiles, TrainingState())).astype(int)
    place = np.argwhere(frame[..., 2] - frame[..., 0] > 100).mean(axis=0)
    assert place - (_canvas._TOP, _canvas._LEFT) == pytest.approx((64, 192), abs=1)


def test_a_long_name_keeps_within_its_tile_and_keeps_its_unit():
    name = "Distance to the nearest railway station, as the crow flies, on a weekday, at noon, in "
    km, mi = (_canvas._lettering(2 * name + unit, 12, 256) for unit in ("km", "mi"))
    assert km.width <= 256 and km.tobytes() != mi.tobytes()


def test_mistakes_in_a_view_are_named():
    for call, message in {
        lambda: widgets.image(np.zeros(5)): "pixels must have the shape",
        lambda: widgets.points(np.zeros((5, 3))): r"\(n, 2\), got \(5, 3\)",
        lambda: widgets.heat_map(lambda xy: xy): "one value a point",
        lambda: widgets.heat_map(np.eye(2), [(0, 0), (0, 1)]): "limits must be",
        lambda: widgets.Slider("a", 2, 0, 1): "from 0 to 1",
        lambda: widgets.Slider("a", 1, 0, 1, log=True): "0 < low",
        lambda: widgets.Choice("a", "x", ["y", "z"]): "must be one of",
        lambda: widgets.View(None, ["a"]): "Slider and Choice",
        lambda: widgets.Live(np.eye(2)): "draw must be a function",
        lambda: _canvas.paint(np.eye(2), TrainingState()): "one or two tiles",
    }.items():
        with pytest.raises(tl.InputError, match=message):
            call()


def test_live_must_be_a_flag(device):
    with pytest.raises(tl.InputError, match="live must be True or False"):
        Flow().make(device).fit(Flow().data(), live="yes")


@pytest.mark.parametrize("cost", [0.001, 0.03, 0.5])
@pytest.mark.parametrize("growth", [1, 1.01])
def test_frames_are_spaced_by_their_cost(cost, growth):
    now, trained = 0.0, 60.0
    budget = Budget(live.SHARE, clock=lambda: now)
    for chunk in range(1200):
        now += trained / 1200
        if budget.allows_frame(live.LAST_FRAME * chunk / 1200):
            with budget.frame():
                now += cost
            cost *= growth
    assert budget.seconds == pytest.approx(now - trained)
    assert 0.005 * trained < budget.seconds + live.LAST_FRAME * cost < 0.08 * trained
    assert 4 <= budget.frames <= 10 * trained


@pytest.mark.parametrize(
    "loss", [[], [1.0], [np.nan] * 5, [0, 0, 0], [1e30, np.nan, 1e-30], [-3, -4], [1e9, 1e9 + 1]]
)
def test_any_curve_can_be_painted(loss):
    state = TrainingState(step=len(loss), end=10, history=tl.History(loss=np.array(loss, float)))
    frame = np.asarray(_canvas.paint([], state))
    has_blue = (frame[..., 2].astype(int) - frame[..., 0] > 100).any()
    assert has_blue == np.isfinite(loss).any()


@pytest.mark.parametrize("ends", [(0, 1), (1, 0), (-3e-9, 2e-9), (1e9, 1e9 + 3), (0, 2e6)])
def test_ticks_say_where_they_are(ends):
    ticks = _canvas._ticks(np.array(ends, float), log=False, most=5)
    assert 2 <= len(ticks) <= 6
    for share, text in ticks:
        assert (float(text) - ends[0]) / (ends[1] - ends[0]) == pytest.approx(share, abs=1e-3)
