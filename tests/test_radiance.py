"""RadianceCache: its bias, its gain, and online use."""

from dataclasses import replace

import numpy as np
import pytest
from reference import field as reference
from scenes import floor, furnace
from support import relative_error, skip_repeat, tolerance

import tsnn_lab as tl


def fit(data, **settings):
    return tl.RadianceCache(**{"steps": 500, "batch_size": 1024, **settings}).fit(
        data, progress=False
    )


@pytest.mark.parametrize("emission", [1, 1e-6, 1e6])
def test_the_furnace_is_learnt_at_any_brightness(device, emission):
    cache = fit(furnace(emission=emission), device=device)
    for mode in ("spread", "first_hit"):
        assert cache.render(32, mode=mode, seed=0).mean() == pytest.approx(2 * emission, rel=0.02)
    scattered = cache.query([0, -1, 0], [0, 1, 0], [0, 1, 0], diffuse=0.5)
    assert np.allclose(scattered, emission, rtol=0.1)


def test_self_training_alone_reaches_every_bounce():
    assert fit(furnace(0.9), unbiased=0).render(32, seed=0).mean() == pytest.approx(10, rel=0.04)


@pytest.mark.parametrize("encoding", ["hash", pytest.param("frequency", marks=pytest.mark.slow)])
def test_a_room_has_less_error_and_little_bias(device, encoding):
    cache = fit(tl.Scene.indirect_room(), encoding=encoding, device=device)
    report = cache.evaluate(size=40, reference=512)
    cached, traced = report["cache, spread rule"], report["traced, equal samples"]
    assert (
        cached["relative MSE"] < traced["relative MSE"] / 2
        and abs(cached["mean bias"].value) < 0.05
    )
    assert report["cache, first hit"]["PSNR, dB"] > cached["PSNR, dB"] > traced["PSNR, dB"]


def test_a_wide_spread_never_asks_the_cache():
    scene = tl.Scene.cornell_box()
    cache = fit(scene, steps=0, spread=1e29)
    assert np.allclose(cache.render(16, 2, seed=0), scene.render(16, 2, seed=0), rtol=1e-4)


def test_an_open_scene_with_the_camera_turned_away():
    scene = floor(tl.Material(0.5), environment=2)
    towards, scene.camera = scene.camera, tl.Camera((0, 1, 0), (0, 2, 1))
    cache = fit(scene)
    scene.camera = towards
    assert cache.render(8, mode="first_hit", seed=0).mean() == pytest.approx(1, rel=0.05)


def test_steps_follow_a_moved_light(device):
    scene, cache = tl.Scene.cornell_box(), tl.RadianceCache(batch_size=1024, device=device)

    def error():
        true = scene.render(24, 128, seed=0, device=device)
        return tl.metrics.relative_mse(cache.render(24, 32, mode="first_hit", seed=0), true)

    for _ in range(60):
        frame = cache.step(scene, size=(12, 8))
    assert frame.shape == (8, 12, 3) and cache.history.steps == 240
    scene.move("light", (0.6, -0.3, 0.5))
    stale = error()
    for _ in range(60):
        cache.step(size=(12, 8))
    assert error() < stale / 3


@pytest.mark.parametrize("levels", [[1e-3], [1e3], 0.5 ** np.arange(1, 11)])
def test_steps_follow_a_dimmed_or_brightened_lamp_at_once(device, levels):
    scene = tl.Scene.cornell_box()
    cache, lamp = fit(scene, steps=200, device=device), scene.meshes["light"].material
    cache.step(size=8)
    for level in levels:
        scene.set_material("light", replace(lamp, emission=np.multiply(lamp.emission, level)))
        cache.step(size=8)
    true = scene.render(24, 64, seed=0, device=device)[8:].mean()  # the rows below the lamp
    for _ in range(2):
        found = cache.render(24, 16, mode="first_hit", seed=0)[8:].mean()
        assert found == pytest.approx(true, rel=0.2)
        for _ in range(20):
            cache.step(size=8)


def test_a_loaded_cache_follows_a_brighter_scene(tmp_path):
    fit(furnace(), steps=200).save(tmp_path / "cache.tsnn")
    cache = tl.load(tmp_path / "cache.tsnn").train(4, furnace(emission=1e3), progress=False)
    assert cache.render(16, mode="first_hit", seed=0).mean() == pytest.approx(2e3, rel=0.1)


def test_the_cube_grows_when_the_scene_moves_out_of_it(device):
    scene, cache = tl.Scene.cornell_box(), tl.RadianceCache(batch_size=1024, device=device)

    def error_after_steps():
        for _ in range(80):
            cache.step(scene, size=(12, 12))
        true = scene.render(24, 128, seed=0, device=device)
        return tl.metrics.relative_mse(cache.render(24, 32, mode="first_hit", seed=0), true)

    before, away, camera = error_after_steps(), np.array([3.0, 0, 0]), scene.camera
    for name in list(scene.meshes):
        scene.move(name, away)
    scene.camera = tl.Camera(camera.eye + away, camera.target + away, camera.fov)
    assert error_after_steps() < 2 * before
    assert cache.config["bounds"][0][1] > scene.bounds[0, 1]


def noisy_records(rows, seed):
    rng = np.random.default_rng(seed)
    position, diffuse = rng.uniform(10, 14, (rows, 3)), rng.uniform(0.2, 0.9, (rows, 3))
    position[:, 1:] = 11, 12
    true = 50 * diffuse * (2 + np.sin(position))
    surface = {
        "position": position,
        "direction": (0, 0, 1),
        "normal": (0, 0, 1),
        "diffuse": diffuse,
    }
    return surface, true, true * rng.exponential(size=(rows, 1))


@pytest.mark.parametrize("online", [False, True])
def test_a_users_noisy_records_give_their_mean(device, online):
    if online:
        cache = tl.RadianceCache(device=device)
        for seed in range(200):
            surface, _, noisy = noisy_records(2000, seed)
            cache.train_step({**surface, "radiance": tl.to_device(noisy, device)})
    else:
        surface, _, noisy = noisy_records(400_000, 0)
        cache = fit({**surface, "radiance": noisy}, steps=300, device=device)
    surface, true, _ = noisy_records(2000, 999)
    found = cache.query(**surface)
    assert (
        found.mean() == pytest.approx(true.mean(), rel=0.03) and relative_error(found, true) < 0.2
    )


def test_records_from_a_new_place_are_learnt_and_the_old_ones_kept():
    surface, _, noisy = noisy_records(100_000, 0)
    cache = fit({**surface, "radiance": noisy}, steps=300)
    surface, true, _ = noisy_records(2000, 1)
    beyond = {**surface, "position": surface["position"] + [4, 0, 0]}
    cache.train_step({**beyond, "radiance": true})
    assert relative_error(cache.query(**surface), true) < 0.2
    cache.train(600, {**beyond, "radiance": true}, progress=False)
    assert relative_error(cache.query(**beyond), true) < 0.1


@pytest.mark.parametrize("precision", ["float32", "half"])
def test_queries_match_float64(device, precision):
    skip_repeat(device, precision == "half")
    cache = fit(tl.Scene.indirect_room(), steps=20, device=device, precision=precision)
    structure, rng = cache.fitted.model, np.random.default_rng(0)
    position, (diffuse, specular) = rng.uniform(0, 2, (99, 3)), rng.uniform(0.05, 0.5, (2, 99, 3))
    view, normal = (
        v / np.linalg.norm(v, axis=1, keepdims=True) for v in rng.normal(size=(2, 99, 3))
    )
    found = cache.query(
        position, 5 * view, normal, diffuse=diffuse, specular=specular, roughness=0.3
    )
    cosine = (view * normal).sum(axis=1, keepdims=True)
    place = (position - structure.cube[:3]) / structure.cube[3]
    directions = 0.5 + 0.5 * np.hstack([2 * cosine * normal - view, np.sign(cosine) * normal])
    x = np.hstack([place, directions, np.full((99, 1), 0.3), diffuse, specular])
    outputs = reference.predict(structure, cache.fitted.model.weights.astype(float), x)
    expected = np.maximum(outputs, 0) * structure.unit * (diffuse + specular)
    assert relative_error(found, expected) < tolerance(device, precision == "half")


def test_mistakes_are_named(tmp_path):
    cache, surface = fit(furnace(), steps=0), noisy_records(5, 0)[0]
    cache.save(tmp_path / "cache")
    mistakes = [
        (lambda: fit("room.obj"), "Scene or a dict"),
        (lambda: fit(surface), "need radiance"),
        (lambda: fit({**surface, "radience": 1}), "Did you mean 'radiance'"),
        (lambda: fit({**surface, "radiance": np.ones((3, 3))}), "1 or 5 rows"),
        (lambda: fit({**surface, "radiance": np.nan}), "NaN"),
        (lambda: cache.query(**{**surface, "normal": (0, 0, 0)}), "normal is zero"),
        (lambda: fit(furnace(), encoding="hashed"), "Did you mean 'hash'"),
        (lambda: cache.render(mode="first"), "first_hit"),
        (lambda: tl.load(tmp_path / "cache").render(), "scene="),
    ]
    for mistake, message in mistakes:
        with pytest.raises(tl.InputError, match=message):
            mistake()
