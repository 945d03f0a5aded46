"""The trainer, its batch sources and its callbacks, on a field small enough to know the answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tsnn_lab as tl
from tsnn_lab import nn, train
from tsnn_lab.train import _batches

X = np.random.default_rng(0).random((4000, 1))
Y = np.sin(3 * X)


def new_field(device="cpu"):
    return nn.Field(nn.Identity(), nn.MLP((16,)), inputs=1, device=device, precision="float32")


def trainer_of(batches, device="cpu", **settings):
    settings = {"batch_size": 64, "optimizer": nn.Adam(0.02), **settings}
    return train.Trainer(new_field(device), train.Supervised(), batches, **settings)


def level(trainer):
    return float(trainer.model.predict(X).mean())


def targets_seen(batches, steps, device="cpu"):
    """Each step's mean squared target: the loss of a field that stays at zero."""
    trainer = trainer_of(batches, device, optimizer=nn.SGD(1e-30))
    trainer.model.weights = 0 * trainer.model.weights
    return np.array([trainer.step() for _ in range(steps)])


def test_run_fits_and_a_second_run_goes_on(device):
    trainer = trainer_of(train.Rows(X, Y), device)
    assert trainer.run(600).status == "finished"
    assert np.abs(trainer.model.predict(X).ravel() - Y.ravel()).mean() < 0.03
    assert trainer.run(50).steps == 650 and trainer.run(0).steps == 650


@pytest.mark.parametrize("window", [256 << 20, 4000])
def test_weights_count_in_a_sorted_table_that_is_larger_than_the_window(window, monkeypatch):
    monkeypatch.setattr(_batches, "WINDOW_BYTES", window)
    y = (np.arange(4000) >= 2000).astype(float)
    seen = targets_seen(train.Rows(X, y, weights=1 + 2 * y), 200)
    assert seen.mean() == pytest.approx(0.75, abs=0.02) and seen.min() > 0.45


def test_chunks_give_each_row_once_a_pass(device, monkeypatch):
    monkeypatch.setattr(_batches, "WINDOW_ROWS", 256)
    y = np.sqrt(np.arange(1024.0))

    def chunks():
        return ((X[i : i + 32], y[i : i + 32]) for i in range(0, 1024, 32))

    passes = targets_seen(train.Rows(chunks), 32, device).reshape(2, 16).mean(axis=1)
    assert passes == pytest.approx([511.5, 511.5], rel=1e-5)


def test_weights_count_across_windows_of_chunks(monkeypatch):
    monkeypatch.setattr(_batches, "WINDOW_ROWS", 1024)

    def chunks():
        for y in (0, 1):
            yield train.Rows(X[:1024], np.full(1024, y), weights=np.full(1024, 1 + 2 * y))

    assert targets_seen(train.Rows(chunks), 400)[40:].mean() == pytest.approx(0.75, abs=0.03)
    with pytest.raises(tl.InputError, match="all zero"):
        targets_seen(train.Rows(lambda: [train.Rows(X, Y, weights=0 * X[:, 0])] * 2), 1)


def test_a_short_iterator_is_a_table_and_a_long_one_says_when_it_ends(monkeypatch):
    def chunks():
        return ((X[i : i + 500], Y[i : i + 500]) for i in range(0, 4000, 500))

    trainer = trainer_of(train.Rows(chunks()))
    assert [trainer.run(300).status, trainer.run(20).steps] == ["finished", 320]
    monkeypatch.setattr(_batches, "WINDOW_ROWS", 1000)
    trainer = trainer_of(train.Rows(chunks()))
    with pytest.warns(tl.TrainingWarning, match="ended 236 steps before"):
        history = trainer.run(300)
    assert (history.status, history.steps, history.best_step) == ("out of data", 64, 64)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_a_ring_holds_exactly_the_latest_rows(sizes):
    ring, added = train.Replay(20), np.empty(0)
    trainer = trainer_of(ring, optimizer=nn.SGD(1e-30), batch_size=4096)
    trainer.model.weights = 0 * trainer.model.weights
    for size in sizes:
        y = np.arange(len(added), len(added) + size, dtype=float)
        ring.add(X[:size], np.sqrt(y))
        added = np.r_[added, y]
        assert trainer.step() == pytest.approx(added[-20:].mean(), abs=0.4)


def test_a_ring_is_refilled_from_the_newest_weights(device):
    levels = []

    def refill(field):
        levels.append(float(field.predict(X[:256]).mean()))
        return X[:256], np.ones(256)

    trainer_of(train.Replay(512, refill=refill, every=50), device).run(200)
    assert len(levels) == 4 and abs(levels[-1] - 1) < 0.02 < abs(levels[0] - 1)


def test_a_ring_copies_its_rows_and_refuses_bad_ones_at_once():
    ring, y = train.Replay(100), np.ones(100)
    ring.add(X[:100], y)
    y[:] = 5
    assert targets_seen(ring, 1)[0] == pytest.approx(1)
    with pytest.raises(tl.InputError, match="NaN"):
        ring.add(X[:1], [np.nan])
    assert targets_seen(ring, 1)[0] == pytest.approx(1)


def test_steps_show_at_once_and_follow_weights_that_were_set(device):
    trainer = trainer_of(None, device)
    for rows in (10, 300, 40) * 40:
        trainer.step(train.Rows(X[:rows], np.full(rows, 2.0)))
    assert level(trainer) == pytest.approx(2, abs=0.1) and trainer.history.steps == 120
    trainer.model.weights = 0 * trainer.model.weights
    assert trainer.step(train.Rows(X, np.full(4000, 3.0))) == pytest.approx(9)
    with pytest.raises(ValueError, match="read-only"):
        trainer.model.weights[0] = 1


def test_validation_keeps_the_best_weights_and_stops_early():
    checks = [train.Validation(X[:200], np.full(200, 1.0)), train.EarlyStopping(3)]
    trainer = trainer_of(
        train.Rows(X, np.full(4000, 3.0)), optimizer=nn.Adam(1e-3), callbacks=checks
    )
    history = trainer.run(1000)
    assert history.status == "stopped early" and 0 < history.best_step < history.steps < 1000
    loss = np.mean((trainer.model.predict(X[:200]) - 1) ** 2)
    assert loss == pytest.approx(history.validation_loss.min(), rel=1e-4)


class FailsAt(train.Callback):
    def __init__(self, step):
        self.step = step

    def on_check(self, run):
        if run.step >= self.step:
            raise OSError("power cut")


def test_a_checkpoint_resumes_exactly(tmp_path):
    whole, path = trainer_of(train.Rows(X, Y)), tmp_path / "run.tsnn"
    whole.run(200)
    cut = trainer_of(train.Rows(X, Y), callbacks=[train.Checkpoint(path), FailsAt(80)])
    with pytest.raises(OSError, match="power cut"):
        cut.run(200)
    assert np.array_equal(tl.load(path, device="cpu").predict(X), cut.model.predict(X))
    resumed = trainer_of(train.Rows(X, Y))
    resumed.restore(path)
    assert np.array_equal(resumed.run().loss, whole.history.loss)
    assert np.array_equal(resumed.model.weights, whole.model.weights)

    other = nn.Field(nn.Identity(), nn.MLP((16,)), inputs=1, bounds=(0, 5))
    with pytest.raises(tl.InputError, match="not a checkpoint of a model like"):
        train.Trainer(other, train.Supervised()).restore(path)


def test_a_checkpoint_does_not_replace_a_table(tmp_path):
    (tmp_path / "data.csv").write_text("a\n1\n")
    trainer = trainer_of(train.Rows(X, Y), callbacks=[train.Checkpoint(tmp_path / "data.csv")])
    with pytest.raises(tl.InputError, match=r"data\.csv"):
        trainer.run(100)
    assert (tmp_path / "data.csv").read_text() == "a\n1\n" and trainer.history.steps == 0


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: trainer_of(X), r"batches must be something like train\.Rows"),
        (lambda: trainer_of(None).run(5), "no batches"),
        (lambda: trainer_of(train.Rows(X, Y), callbacks=[print]), "Each callback"),
        (lambda: trainer_of(train.Rows(iter([]))).run(5), "no rows"),
        (lambda: trainer_of(train.Replay(5)).run(5), "Replay is empty"),
        (lambda: trainer_of(train.Rows(X, Y, weights=0 * X[:, 0])).run(5), "all zero"),
        (lambda: train.Rows(X, weights=-X[:, 0]), "at least 0, but row 0"),
        (lambda: train.Rows(X, weights=[1, 2]), r"shape \(4000,\)"),
        (lambda: train.Rows(iter([X]), Y), "its own y"),
        (
            lambda: trainer_of(train.Rows(X, Y), callbacks=[train.EarlyStopping()]).run(20),
            "needs a Validation",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(tl.InputError, match=cause):
        mistake()


def test_a_file_names_the_class_of_yours_that_it_needs(tmp_path):
    class Level(tl.Recipe):
        height: float = 1.0

        def fit(self):
            plan = self.plan(100, 64, nn.Adam(0.05))
            return self.start(new_field(), plan, X, progress=False)

        def task(self, fit):
            return tl.Task(train.Supervised(), train.Rows(fit.data, 0 * fit.data + self.height))

    with pytest.raises(tl.InputError, match="Did you mean 'height'"):
        Level(hieght=2)
    Level(2.0, device="cpu").fit().save(tmp_path / "level")
    loaded = tl.load(tmp_path / "level", device="cpu")
    assert type(loaded) is Level and repr(loaded) == "Level(height=2.0, device='cpu')"
    assert loaded.fitted.model.predict(X).mean() == pytest.approx(2, abs=0.05)

    Level.__name__ = "Absent"
    loaded.save(tmp_path / "level")
    with pytest.raises(tl.InputError, match="needs the recipe Absent, from test_train"):
        tl.load(tmp_path / "level")
