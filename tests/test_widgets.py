"""`explore` and its panel. tests/test_browser.py presses the real buttons."""

import gc
import pickle
import signal
import sys
import threading
import weakref

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cells import decode, pretend_notebook, without_curve
from recipes import Cache, Field, Flow, Sampler, bump
from support import banana

import tsnn_lab as tl
from tsnn_lab.train._run import Run
from tsnn_lab.widgets.live import Budget
from tsnn_lab.widgets.views import Slider

RATE = "learning rate"


@pytest.fixture
def notebook(monkeypatch):
    return pretend_notebook(monkeypatch)


@pytest.fixture
def pause_at(monkeypatch):
    """Makes a panel's training pause at the first chance after a step."""
    advance, wanted = Run.advance, {}

    def advance_then_pause(run):
        advance(run)
        if wanted and run.step >= wanted["step"]:
            wanted["panel"]._session.pause()
            wanted.clear()

    def train_until(panel, step):
        wanted.update(panel=panel, step=step)
        panel.start()
        assert panel.wait(300) and panel.status == "paused"

    monkeypatch.setattr(Run, "advance", advance_then_pause)
    return train_until


@pytest.fixture
def training(monkeypatch):
    """Opens a panel on a schedule that outlasts the test, and returns it once it is under way."""
    monkeypatch.setattr(Budget, "allows_frame", lambda *_: True)
    panels = []

    def start(recipe, device):
        model = recipe.make(device, steps=10**6)
        panels.append(panel := unfitted(recipe, model))
        panel.start()
        wait_for_more_steps(panel, model)
        return panel, model

    yield start
    for panel in panels:
        panel.pause()


def wait_for_more_steps(panel, model):
    steps = model.history.steps
    while model.history.steps == steps:
        assert not panel.wait(0.01)


def unfitted(recipe, model):
    options = {"bounds": [(0, 1)] * 2} if isinstance(recipe, Sampler) else {}
    return model.explore(recipe.data(), **options)


def finish(panel):
    panel.start()
    assert panel.wait(300) and panel.status == "finished" and panel.wait(0)


def other_value(control):
    if isinstance(control, Slider):
        return 0.7 * control.high + 0.3 * control.low
    return next(option for option in control.options if option != control.default)


def assert_each_control_changes_the_picture(panel):
    if "zoom" in panel.controls:
        panel.set("zoom", 2)  # or there is nowhere to pan to
    if "other inputs" in panel.controls:
        panel.set("up", panel.controls["across"])
    for name, control in panel._session.controls.items():
        before, value = panel.picture, panel.controls[name]
        moved = other_value(control)
        panel.set(name, control.default if moved == value else moved)
        assert np.array_equal(panel.picture, before) == (name == RATE), name
        panel.set(name, value)
        assert np.array_equal(panel.picture, before), name


def test_training_in_a_panel_gives_what_fit_does(recipe, device, pause_at):
    model, expected = recipe.make(device), recipe.fitted(device)
    panel = unfitted(recipe, model)
    untrained = panel.picture
    assert (panel.status, model.history.steps) == ("ready", 0)
    for _ in range(2):
        pause_at(panel, 15)
        assert 15 <= model.history.steps < recipe.steps
        finish(panel)
        assert not np.array_equal(without_curve(panel.picture), without_curve(untrained))
        assert model.history.steps == recipe.steps
        if device == "cpu":
            assert np.array_equal(recipe.query(model), recipe.query(expected))
        panel.reset()


@pytest.mark.parametrize("recipe", [Flow(), Sampler()], ids=lambda recipe: recipe.name)
def test_reset_loses_nothing_until_start(recipe, device):
    model = recipe.fitted(device)
    expected, panel = recipe.query(model), model.explore()
    trained = panel.picture
    panel.reset()
    assert not np.array_equal(without_curve(panel.picture), without_curve(trained))
    assert np.array_equal(recipe.query(model), expected)
    finish(panel)
    assert model.history.steps == recipe.steps
    finish(panel)
    assert model.history.steps == 2 * recipe.steps


def test_the_learning_rate_acts_and_compiles_nothing(recipe, device, training):
    panel, model = training(recipe, device)
    before, lr = tl.kernel_stats(), panel.controls[RATE]
    panel.set(RATE, lr / 50)
    wait_for_more_steps(panel, model)
    assert model.config["lr"] == lr / 50
    assert (tl.kernel_stats().compiled, tl.kernel_stats().loaded) == (
        before.compiled,
        before.loaded,
    )
    panel.pause()
    moved, set_ = recipe.make(device), recipe.fitted(device, lr=lr / 50)
    panel = unfitted(recipe, moved)
    panel.set(RATE, lr / 50)
    finish(panel)
    assert np.allclose(moved.history.loss, set_.history.loss, rtol=0 if device == "cpu" else 0.05)


def test_each_control_changes_the_picture(recipe, device):
    assert_each_control_changes_the_picture(recipe.fitted(device).explore())


def test_a_model_is_queried_and_saved_while_it_trains(recipe, device, training, tmp_path):
    panel, model = training(recipe, device)
    results = []
    for _ in range(2):
        wait_for_more_steps(panel, model)
        results.append(recipe.query(model))
        model.save(tmp_path / "model", training_state=True)
        copy = pickle.loads(pickle.dumps(model))
    assert panel.status == "training"
    assert np.isfinite(results).all() and not np.array_equal(*results)
    assert np.isfinite(recipe.query(copy)).all()
    loaded = tl.load(tmp_path / "model", device=device)
    steps = loaded.history.steps
    wait_for_more_steps(panel, model)
    panel.pause()
    loaded.train(1, recipe.data(), progress=False)
    assert loaded.history.loss[steps] == pytest.approx(model.history.loss[steps], rel=0.05)
    assert device != "cpu" or loaded.history.loss[steps] == model.history.loss[steps]


def test_fit_takes_over_from_a_panel_and_the_panel_follows(device, training):
    recipe = Flow()
    panel, model = training(recipe, device)
    table = pd.DataFrame(banana(500), columns=["a", "b"])
    model.set_params(steps=30).fit(table, progress=False)
    assert (panel.status, model.history.steps, model.columns) == ("paused", 30, ("a", "b"))
    finish(panel)
    assert model.history.steps == 60 and panel.controls["across"] == "a"


def test_train_and_online_steps_go_on_from_a_panel(device, training):
    recipe = Field()
    panel, model = training(recipe, device)
    model.train(5, progress=False)
    steps = model.history.steps
    assert panel.status == "paused" and steps > 5
    panel.start()
    wait_for_more_steps(panel, model)
    model.train_step(*recipe.data(100))
    assert panel.status == "paused" and model.history.status == "online"
    steps = model.history.steps
    model.train_step(*recipe.data(100))
    losses = model.history.loss
    panel.start()
    wait_for_more_steps(panel, model)
    assert np.array_equal(model.history.loss[: steps + 1], losses)


def test_a_second_panel_pauses_the_first(device, training):
    first, model = training(Flow(), device)
    second = model.explore()
    assert first.status == "paused"
    second.start()
    wait_for_more_steps(second, model)
    first.start()
    assert second.status == "paused"


def held_target():
    """A target, an event that it sets when called, and one that it waits for."""
    called, release = threading.Event(), threading.Event()

    def slow(x):
        called.set()
        assert release.wait(300)
        return bump(x)

    return slow, called, release


def test_the_cell_is_free_while_the_target_is_slow(device):
    slow, called, release = held_target()
    model = Sampler().make(device)
    panel = model.explore(slow, bounds=[(0, 1)] * 2)
    panel.start()
    assert panel.status == "training"
    assert called.wait(300) and not panel.wait(0)
    assert model.sample(5).shape == (5, 2)
    release.set()
    assert panel.wait(300) and panel.status == "finished"


def test_a_sampler_keeps_its_picture_until_a_new_schedule_has_evaluations(device):
    slow, called, release = held_target()

    def pictured_target():
        return np.asarray(model.plot().axes[0].images[0].get_array())

    release.set()
    model = Sampler().make(device).fit(slow, bounds=[(0, 1)] * 2, progress=False)
    before, panel = pictured_target(), model.explore()
    called.clear()
    release.clear()
    panel.start()
    try:
        assert called.wait(300)
        np.testing.assert_array_equal(pictured_target(), before)
    finally:
        release.set()
    assert panel.wait(300) and not np.array_equal(pictured_target(), before)


def test_an_error_shows_in_the_panel_and_training_can_go_on(device, notebook):
    calls = []

    def flaky(x):
        calls.append(len(x))
        if len(calls) == 4:
            raise OSError("<b>the disk</b> is full")
        return bump(x)

    model = Sampler().make(device)
    panel = model.explore(flaky, bounds=[(0, 1)] * 2)
    panel._board.buttons["Start"].click()
    with pytest.raises(OSError, match="is full"):
        panel.wait(300)
    assert panel.status == "failed" and 0 < model.history.steps < Sampler.steps
    assert "OSError: &lt;b&gt;the disk&lt;/b&gt; is full" in panel._board.message.value
    assert not panel._board.buttons["Start"].disabled
    finish(panel)
    assert "disk" not in panel._board.message.value and model.history.steps == Sampler.steps


def test_divergence_is_said_in_the_panel(device, notebook):
    panel = unfitted(Flow(), Flow().make(device, lr=1000))
    panel.start()
    assert panel.wait(300) and panel.status == "diverged"
    assert "Lower the learning rate" in panel._board.message.value


def test_a_loaded_model_says_what_it_needs(recipe, device, notebook, tmp_path):
    recipe.fitted(device).save(tmp_path / "model")
    loaded = tl.load(tmp_path / "model", device=device)
    panel = loaded.explore()
    assert "Pass it again: explore(" in panel._board.message.value
    assert panel._board.buttons["Start"].disabled and panel.picture.std() > 0.01
    for button in (panel.start, panel.reset):
        with pytest.raises(tl.InputError, match="Pass it again"):
            button()
    before = recipe.query(loaded)
    panel = loaded.explore(recipe.data())
    assert np.array_equal(recipe.query(loaded), before)
    finish(panel)
    assert not np.array_equal(recipe.query(loaded), before)


@pytest.mark.slow
def test_a_moved_lamp_is_learnt_and_the_users_scene_stays(device):
    scene = tl.Scene.cornell_box()
    meshes, camera = dict(scene.meshes), scene.camera
    model = Cache().make(device, steps=300).fit(scene, progress=False)
    before, panel = model.render(16, mode="first_hit", seed=0), model.explore()
    panel.set("brightness", 4)
    panel.set("camera orbit", 5)
    assert np.array_equal(model.render(16, mode="first_hit", seed=0), before)
    finish(panel)
    assert np.median(model.render(16, mode="first_hit", seed=0)) > 2 * np.median(before)
    assert dict(scene.meshes) == meshes and scene.camera is camera


def test_a_lamp_moves_while_the_cache_trains(device, training):
    panel, model = training(Cache(), device)
    panel.set("lamp x", 0.5)
    wait_for_more_steps(panel, model)
    assert model.fitted.data.meshes["light"].vertices[:, 0].mean() == pytest.approx(0.5)


def test_the_widgets_drive_the_panel_and_a_still_picture_follows(device, notebook):
    model = Flow().fitted(device)
    panel = model.explore()
    panel._ipython_display_()  # as when it is the cell's last line
    widget, still = notebook.outputs
    assert "application/vnd.jupyter.widget-view+json" in widget.versions[0]
    board = panel._board
    board.inputs["layer"].value = 1
    board.buttons["Start"].click()
    assert panel.wait(300) and panel.controls["layer"] == 1
    assert model.history.steps == 2 * Flow.steps
    for picture in (still.pictures[-1], decode(board.image.value)):
        assert np.array_equal(picture, np.round(255 * panel.picture))
    panel.set("across", "x1")
    assert board.inputs["across"].value == "x1"
    notebook.execution_count += 1
    panel._ipython_display_()
    assert len(notebook.outputs) == 4


@pytest.mark.parametrize(
    "naming", [lambda cell: {"cellId": cell}, lambda cell: {"colab": {"cell_id": cell}}]
)
def test_a_panel_trains_for_as_long_as_a_cell_shows_it(naming, device, notebook, training):
    def run_cell(cell, **more):
        notebook.parent_header = {"metadata": naming(cell) | more}
        notebook.execution_count += 1
        notebook.events.trigger("pre_run_cell", None)

    run_cell("first")
    panel, model = training(Flow(), device)
    run_cell("second")
    panel._ipython_display_()
    run_cell("first")
    wait_for_more_steps(panel, model)
    run_cell("third", deletedCells=["second"])
    assert panel.wait(300) and panel.status == "paused" and panel._board is None
    panel._ipython_display_()
    assert "Paused" in panel._board.message.value


def test_a_panel_follows_single_steps_once_their_cell_ends(device, notebook):
    model = Field().fitted(device)
    panel = model.explore()
    model.train_step(*Field().data(100))
    notebook.events.trigger("post_run_cell", None)
    assert panel.wait(300)
    before, after = notebook.outputs[1].pictures
    assert not np.array_equal(before, after)
    assert np.array_equal(after, np.round(255 * model.explore().picture))


@pytest.mark.parametrize("method", ["wait", "pause"])
def test_an_interrupt_frees_the_cell_and_pauses_even_a_busy_panel(method, device):
    slow, called, release = held_target()
    panel = Sampler().make(device).explore(slow, bounds=[(0, 1)] * 2)
    panel.start()
    assert called.wait(300)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        getattr(panel, method)()
    release.set()
    assert panel.wait(300) and panel.status == "paused"


def test_a_closed_panel_lets_its_model_go(device, notebook):
    model = Flow().fitted(device)
    panel, alive = model.explore(), weakref.ref(model)
    panel.start()
    panel.close()
    assert panel.wait(300) and panel.status == "paused"
    panel._session._thread.shutdown()  # its last job has then been let go of
    assert not any(notebook.events.callbacks.values())
    del model, panel
    gc.collect()
    assert alive() is None


def test_without_ipywidgets_the_picture_still_follows(device, notebook, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    panel = Flow().fitted(device).explore()
    assert "pip install ipywidgets" in capsys.readouterr().out
    finish(panel)
    [still] = notebook.outputs
    assert np.array_equal(still.pictures[-1], np.round(255 * panel.picture))
    assert not np.array_equal(still.pictures[0], still.pictures[-1])


def test_outside_a_notebook_a_figure_follows(device):
    panel = Flow().fitted(device).explore()
    panel.set("layer", 1)
    [number] = plt.get_fignums()
    shown = plt.figure(number).axes[0].images[0].get_array()
    assert np.array_equal(shown, np.round(255 * panel.picture))


def test_mistakes_are_named(device):
    model = Flow().fitted(device)
    panel = model.explore()
    for call, message in {
        lambda: panel.set("layers", 1): "Did you mean 'layer'",
        lambda: panel.set("layer", 9): "must be one of",
        lambda: panel.set(RATE, float("nan")): "must be a number from",
        lambda: panel.wait(-1): "timeout",
        lambda: model.explore(banana(50), columns=[0]): "goes on as train.*no columns=",
        lambda: model.explore(np.zeros((50, 3))): "2 columns",
        lambda: tl.SplineFlow().explore(): "Call fit, or pass explore the data",
        lambda: tl.SplineFlow().explore(banana(50), colums=[0]): "Did you mean 'columns'",
        lambda: tl.NeuralTexture(target_psnr=30).explore(np.zeros((8, 8))): "call fit first",
    }.items():
        with pytest.raises(tl.InputError, match=message):
            call()
    finish(panel)


def conditional_flow(**settings):
    columns = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]
    return tl.SplineFlow(**settings).fit(
        tl.datasets.load("penguins"),
        columns=columns,
        context=["species", "body_mass_g"],
        progress=False,
    )


def sky_sampler(**settings):
    sky = tl.EnvironmentMap(tl.datasets.load("astronaut") ** 4)
    return tl.ImportanceSampler(**settings).fit(sky, progress=False)


def conditional_sampler(**settings):
    return tl.ImportanceSampler(**settings).fit(
        lambda x, c: np.exp(-((x - c * [1, 0.5, 0.2]) ** 2).sum(axis=1) / 0.05),
        bounds=[(0, 1)] * 3,
        context=np.linspace(0.3, 0.7, 20),
        progress=False,
    )


def material(**settings):
    image = tl.datasets.load("astronaut")[64:160, 160:288]
    maps = {"Color": image, "Height": 50 * image[..., 0] - 20}
    return tl.NeuralTexture(mips=True, bits_per_texel=12, **settings).fit(maps, progress=False)


def outdoor_cache(**settings):
    box = tl.Scene.cornell_box()
    blocks = {name: mesh for name, mesh in box.meshes.items() if "block" in name}
    scene = tl.Scene(blocks, box.camera, tl.datasets.load("astronaut"))
    return tl.RadianceCache(batch_size=256, **settings).fit(scene, progress=False)


def cache_of_records(**settings):
    points = np.random.default_rng(0).random((2000, 3))
    records = {"position": points, "direction": (0, 1, 1), "normal": (0, 1, 0), "radiance": points}
    return tl.RadianceCache(**settings).fit(records, progress=False)


def flow_of_one_column(**settings):
    return tl.SplineFlow(**settings).fit(banana(2000)[:, 1], progress=False)


def sampler_on_a_line(**settings):
    return tl.ImportanceSampler(**settings).fit(bump, bounds=[(0, 1)], progress=False)


def image_field(**settings):
    return tl.NeuralField(**settings).fit_image(tl.datasets.load("astronaut"), progress=False)


def field_of_one_input(**settings):
    x = np.random.default_rng(0).random(500)
    return tl.NeuralField(**settings).fit(1e9 + 100 * x, 1e-6 * np.sin(9 * x), progress=False)


KINDS = [
    conditional_flow,
    flow_of_one_column,
    sky_sampler,
    conditional_sampler,
    sampler_on_a_line,
    material,
    outdoor_cache,
    cache_of_records,
    image_field,
    field_of_one_input,
]


@pytest.mark.slow
@pytest.mark.parametrize("fit", KINDS, ids=lambda fit: fit.__name__)
def test_every_kind_of_model_has_working_controls(fit, device, notebook, tmp_path):
    model = fit(steps=60, device=device)
    assert_each_control_changes_the_picture(panel := model.explore())
    panel.reset()
    finish(panel)
    model.save(tmp_path / "model")
    loaded = tl.load(tmp_path / "model", device=device).explore()
    for name, control in loaded._session.controls.items():
        loaded.set(name, other_value(control))
    assert loaded.status == "ready"
