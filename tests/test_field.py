"""NeuralField as users call it."""

import json
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
from support import TESTS, relative_error

import tsnn_lab as tl
from tsnn_lab import nn


def waves(rows, inputs=2, seed=0):
    x = np.random.default_rng(seed).random((rows, inputs))
    return x, np.sin(6 * x).sum(axis=1)


def fit(x, y, *parts, **settings):
    return tl.NeuralField(*parts, **{"steps": 300, **settings}).fit(x, y, progress=False)


def test_an_image_is_learned(device):
    image = tl.datasets.load("astronaut")[100:164, 180:276]
    field = tl.NeuralField(steps=400, batch_size=2048, device=device).fit_image(
        image, progress=False
    )
    found = field.predict_image()
    assert found.shape == image.shape and tl.metrics.psnr(found, image) > 33
    assert field.evaluate(image)["PSNR, dB"]["all"] == pytest.approx(tl.metrics.psnr(found, image))
    assert np.allclose(field.predict([10.5 / 96, 3.5 / 64]), found[3, 10], atol=1e-2)
    assert field.predict_image((7, 5)).shape == (5, 7, 3)


def test_a_relative_loss_finds_the_mean_of_noisy_targets(device):
    rng = np.random.default_rng(0)
    x = rng.random((100_000, 2))
    y = (0.5 + x[:, 0]) * rng.exponential(size=len(x))
    grid = nn.HashGrid(12, base_resolution=2, scale=1)
    field = fit(x, y, grid, loss=nn.RelativeL2(), batch_size=2048, lr=3e-3, device=device)
    assert np.mean(field.predict(x) / (0.5 + x[:, 0])) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), ((0, 0, 0), (100, 1, 1)), (1e9, 1e9 + 1)])
def test_inputs_in_any_box_are_mapped_to_the_grid(low, high):
    def stretch(x):
        return low + x * np.subtract(high, low)

    (x, y), (test, expected) = waves(20_000, 3), waves(500, 3, seed=1)
    field = fit(stretch(x), y)
    assert relative_error(field.predict(stretch(test)), expected) < 0.05
    slopes = field.input_gradient(stretch(test)) * np.subtract(high, low)
    assert relative_error(slopes, 6 * np.cos(6 * test)) < 0.4


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1, 1e9), (1e-20, 0)])
def test_targets_of_any_size(device, scale, shift):
    x, y = waves(3000)
    field = fit(x, y * scale + shift, device=device)
    assert relative_error((field.predict(x) - shift) / scale, y) < 0.05


def test_unscaled_targets_past_half_precision_leave_finite_weights(device):
    x, y = waves(3000)
    with warnings.catch_warnings(action="ignore", category=tl.TrainingWarning):
        field = fit(x, 1e6 * y, scale_targets=False, device=device)
    assert all(np.isfinite(matrix).all() for matrix, _ in field.layer_weights())
    assert np.isfinite(field.predict(x)).all()


def test_online_steps_learn_and_survive_saving(device, tmp_path):
    field = tl.NeuralField(bounds=(0, 1), optimizer=nn.Adam(0.01, ema=0.9), device=device)
    losses = [field.train_step(*waves(200 + step, seed=step)) for step in range(120)]
    x, y = waves(500, seed=999)
    assert losses[-1] < 0.02 * losses[0] and relative_error(field.predict(x), y) < 0.15
    assert np.array_equal(field.history.loss, losses)
    field.save(tmp_path / "field", training_state=True)
    loaded = tl.load(tmp_path / "field", device=device)
    on_device = [tl.to_device(array, device) for array in (x, y)]
    assert loaded.train_step(*on_device) == pytest.approx(field.train_step(x, y), rel=1e-2)
    assert relative_error(loaded.predict(x), field.predict(x)) < 2e-3


def test_a_grid_too_large_for_the_cache_learns_from_ragged_batches(device):
    """Its levels list more entries than the CPU's lookahead holds."""
    x, y = waves(500, 3)
    grid = nn.HashGrid(20, base_resolution=64, scale=1.05, log2_size=18)
    field = tl.NeuralField(grid, nn.MLP((16,)), steps=400, batch_size=77, device=device)
    assert np.mean((field.fit(x, y, progress=False).predict(x) - y) ** 2) < 0.01 * y.var()


def test_a_repeated_prediction_follows_its_arrays_and_the_model(device):
    x, y = waves(300)
    field = fit(x, y, steps=20, bounds=(0, 1), device=device)
    points, out = tl.to_device(x, device), tl.to_device(0 * y, device)
    image = tl.to_device(np.zeros((3, 5, 1)), device)
    changes = [
        lambda: None,
        lambda: field.set_params(precision="float32"),
        lambda: field.train(5, progress=False),
        lambda: field.train_step(x, -y),
        lambda: field.fit(x, 2 * y, progress=False),
    ]
    for change in changes:
        change()
        for _ in range(2):
            field.predict(tl.to_device(x[::-1], device), out=out)
            assert np.array_equal(field.predict(points, out=out), field.predict(points))
            assert np.allclose(out.numpy(), field.predict(x), atol=1e-5)
            found = field.predict_image((5, 3), out=image).numpy()
            assert np.allclose(found.ravel(), field.predict_image((5, 3)).ravel(), atol=1e-5)
    with pytest.raises(tl.InputError, match="shape"):
        field.predict_image((3, 5), out=image)
    buffers = [weakref.ref(array._buffer) for array in (points, out)]
    del points, out
    assert [buffer() for buffer in buffers] == [None, None]


def test_a_step_that_overflows_is_skipped_and_counted(device):
    x, y = waves(100)
    field = tl.NeuralField(bounds=(0, 1), device=device)
    field.train_step(x, y)
    before = field.predict(x)
    with pytest.warns(tl.TrainingWarning, match="skipped"):
        assert np.isnan(field.train_step(x, 1e30 * y))
    assert np.array_equal(field.predict(x), before) and field.history.skipped_steps == 1
    assert np.isfinite(field.train_step(x, y))


def test_plain_weights_reproduce_the_network():
    x, y = waves(500, 5)
    field = fit(x, y, steps=50, precision="float32")
    values = x
    for i, (matrix, biases) in enumerate(field.layer_weights()):
        values = (np.maximum(values, 0) if i else values) @ matrix.T + biases
    assert relative_error(field.predict(x), values[:, 0]) < 1e-5


def test_coarse_levels_take_only_what_they_need():
    field = fit(*waves(50), nn.HashGrid(3, base_resolution=4, scale=4, log2_size=9), steps=0)
    assert [table.shape for table in field.grid_weights()] == [(25, 2), (289, 2), (512, 2)]


def test_a_wide_layer_is_reported_on_a_gpu(device, recwarn):
    x, y = waves(50, 5)
    field = fit(x, y, nn.Identity(), nn.MLP((256,)), steps=30, device=device)
    assert field.history.loss[-1] < field.history.loss[0]
    assert any("slower path" in str(w.message) for w in recwarn) == (device != "cpu")


def test_validation_keeps_the_best_weights():
    x, y = waves(300)
    noisy = y + np.random.default_rng(1).normal(size=len(y))
    grid = nn.HashGrid(12, base_resolution=4)
    history = tl.NeuralField(grid).fit(x, noisy, validation=0.2, progress=False).history
    assert 0 < history.best_step < history.steps / 4
    assert history.best_step == history.validation_steps[history.validation_loss.argmin()]


def test_bounds_grow_with_a_stream_that_leaves_them_and_keep_what_was_learnt(device):
    field = tl.NeuralField(nn.HashGrid(12, base_resolution=4, scale=1.2), device=device)

    def error(shift):
        x = waves(500, seed=999)[0] + [shift, 0]
        return relative_error(field.predict(x), np.sin(3 * x).sum(axis=1))

    def stream(shift, steps):
        for seed in range(steps):
            x = waves(256, seed=seed)[0] + [shift, 0]
            field.train_step(tl.to_device(x, device), np.sin(3 * x).sum(axis=1))

    stream(0, 128)
    stream(1, 1)
    assert field.config["bounds"][0][1] > 1.9 and error(0) < 0.1
    stream(1, 150)
    assert error(1) < 0.1 and field.history.steps == 279


def test_training_on_a_new_region_covers_it():
    x, y = waves(3000)
    field = fit(x, y).train(500, (np.r_[x, x - 2], np.r_[y, -y]), progress=False)
    assert relative_error(field.predict(x - 2), -y) < 0.2


def test_rows_outside_given_bounds_are_refused_and_lose_nothing():
    x, y = waves(300)
    field = fit(x, y, bounds=(0, 1), steps=20)
    before = field.predict(x)
    for mistake in (field.fit, field.train_step, lambda *rows: field.train(5, rows)):
        with pytest.raises(tl.InputError, match=r"outside the grid's bounds.*column [01]"):
            mistake(2 * x, y)
        assert np.array_equal(field.predict(x), before)


def test_one_far_row_does_not_squeeze_the_others_into_a_point():
    x, y = waves(300)
    x[7, 1] = 1e9
    with pytest.raises(tl.InputError, match=r"column 1 of x lies from .* row 7 has 1e\+09"):
        fit(x, y)


def test_a_step_after_a_fit_keeps_what_was_learnt():
    x, y = waves(3000)
    field = fit(x, y)
    field.train_step(*waves(256, seed=1))
    assert relative_error(field.predict(x), y) < 0.03


def test_a_released_file_matches_columns_by_name():
    case = json.loads((TESTS / "fixtures/expected.json").read_text())["field-named-v1.tsnn"]
    field = tl.load(TESTS / "fixtures/field-named-v1.tsnn", device="cpu")
    x = pd.DataFrame(case["arguments"][0], columns=list("abcdefgh")).iloc[:, ::-1]
    assert np.allclose(field.predict(x), case["result"], rtol=1e-5)


def test_a_released_file_goes_on_with_its_online_training():
    case = json.loads((TESTS / "fixtures/expected.json").read_text())["field-online-v1.tsnn"]
    field = tl.load(TESTS / "fixtures/field-online-v1.tsnn", device="cpu")
    losses = [field.train_step(*case["arguments"], case["next"]["targets"]) for _ in range(3)]
    assert losses == pytest.approx(case["next"]["losses"], rel=1e-4)


@pytest.mark.parametrize("inputs", [1, 2, 5])
def test_names_reach_the_plot(inputs):
    x, y = waves(300, inputs)
    frame = pd.DataFrame(x, columns=list("abcde")[:inputs])
    field = fit(frame, pd.Series(y, name="height"), steps=0)
    assert field.plot().get_xlabel() == ("a" if inputs < 3 else "height, target")
    assert np.array_equal(field.predict(frame.iloc[:, ::-1]), field.predict(x))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nn.MLP((300,)), "256"),
        (lambda: nn.MLP(activation="rleu"), "Did you mean 'relu'"),
        (lambda: nn.HashGrid(level=3), "Did you mean 'levels'"),
        (lambda: nn.Adam(lr=-1), "lr must be"),
        (lambda: fit(*waves(9, 4), nn.HashGrid()), "1 to 3 columns"),
        (lambda: fit(*waves(9, 3), nn.DenseGrid(8, scale=3)), "values"),
        (lambda: fit(*waves(9), nn.Composite([(1, nn.Identity())])), "cover 1 columns"),
        (lambda: fit(*waves(9), nn.HashGrid), "encoding must be a part"),
        (lambda: fit(np.ones((9, 2)), np.ones(8)), "same number of rows"),
        (lambda: fit([[1, 2], [3, np.nan]], [1, 2]), "row 1"),
    ],
)
def test_mistakes_are_refused_before_compiling(make, cause):
    before = tl.kernel_stats()
    with pytest.raises(tl.InputError, match=cause):
        make()
    assert tl.kernel_stats() == before
