"""The path tracer against closed forms, quadrature and brute force."""

import pickle

import numpy as np
import pytest
from scenes import floor, furnace

import tsnn_lab as tl
from tsnn_lab.render._built_in import box
from tsnn_lab.runtime._selection import get_device


@pytest.mark.parametrize(
    ("albedo", "size", "centre"), [(0.5, 1, 0), (0.9, 1, 0), (0.5, 1e-3, 0), (0.5, 550, 9000)]
)
def test_a_furnace_has_the_radiance_of_its_series(device, albedo, size, centre):
    image = furnace(albedo, 1, size, centre).render((40, 30), 64, seed=0, device=device)
    assert image.shape == (30, 40, 3) and image.mean() == pytest.approx(1 / (1 - albedo), rel=0.01)


def test_a_new_material_shows_in_the_next_render(device):
    scene = furnace(0.5, 1)
    [name] = scene.meshes
    before = scene.render(16, 64, seed=0, device=device).mean()
    scene.set_material(name, tl.Material(0.75, emission=2))
    after = scene.render(16, 64, seed=0, device=device).mean()
    assert (before, after) == pytest.approx((2, 8), rel=0.03)


def test_a_lamp_lights_by_its_form_factor_and_only_from_its_front(device):
    lamp = box((-0.5, 2, -0.5), (0.5, 3, 0.5), tl.Material(0, emission=10), ["floor"])
    side = 0.25 / np.hypot(1, 0.25)
    expected = 0.6 * 10 * 4 / np.pi * side * np.arctan(side)

    def mean(faces):
        more = {"lamp": tl.Mesh(lamp.vertices, faces, lamp.material)}
        return floor(tl.Material(0.6), more=more).render(16, 64, seed=0, device=device).mean()

    assert mean(lamp.faces) == pytest.approx(expected, rel=0.01)
    assert mean(lamp.faces[:, ::-1]) == 0
    copies = np.vstack([lamp.faces[:, ::-1], lamp.faces, np.roll(lamp.faces, 1, axis=1)])
    assert mean(copies) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("roughness", [0.35, 0.8])
def test_ggx_under_a_sky_matches_quadrature(device, roughness):
    sky = np.random.default_rng(0).random((8, 16, 3))
    sky[2, 8] = 40
    height, turn = np.meshgrid(
        (np.arange(900) + 0.5) / 900, (np.arange(1600) + 0.5) / 1600 * 2 * np.pi
    )
    radius = np.sqrt(1 - height**2)
    light = np.stack([radius * np.sin(turn), height, radius * np.cos(turn)], axis=-1).reshape(-1, 3)
    view, alpha = np.array([0, 1, 1]) / np.sqrt(2), roughness**2
    facing = (light + view)[:, 1] / np.linalg.norm(light + view, axis=1)
    facets = alpha**2 / (np.pi * (facing**2 * (alpha**2 - 1) + 1) ** 2)

    def visible(cosine):
        return 2 / (1 + np.sqrt(1 + alpha**2 * (1 / cosine**2 - 1)))

    lobes = 0.2 / np.pi * light[:, 1] + 0.7 * facets * visible(view[1]) * visible(light[:, 1]) / (
        4 * view[1]
    )
    expected = 2 * np.pi * (tl.EnvironmentMap(sky).radiance(light) * lobes[:, None]).mean(axis=0)
    image = floor(tl.Material(0.2, 0.7, roughness), environment=sky).render(
        32, 128, seed=0, device=device
    )
    assert np.allclose(image.mean(axis=(0, 1)), expected, rtol=0.01)


def test_the_nearest_of_many_triangles_is_the_one_seen(device):
    rng = np.random.default_rng(0)
    corners = rng.uniform(-1, 1, (600, 1, 3)) + rng.normal(0, 0.15, (600, 3, 3))
    meshes = {
        str(i): tl.Mesh(c, [[0, 1, 2], [2, 1, 0]], tl.Material(0, emission=i + 1))
        for i, c in enumerate(corners)
    }
    scene, eye = tl.Scene(meshes), np.array([0.3, 0.2, 3])
    for target in rng.uniform(-1, 1, (60, 3)):
        systems = np.stack(
            [*np.moveaxis(corners[:, 1:] - corners[:, :1], 1, 0), np.tile(eye - target, (600, 1))],
            axis=2,
        )
        u, v, t = np.linalg.solve(systems, (eye - corners[:, 0])[..., None])[..., 0].T
        distances = np.where((u >= 0) & (v >= 0) & (u + v <= 1), t, np.inf)
        scene.camera = tl.Camera(eye, target, 1e-4)
        expected = (distances.argmin() + 1) * np.isfinite(distances.min())
        assert scene.render(1, 1, seed=0, device=device)[0, 0, 0] == expected


def test_the_image_is_upright_and_fov_is_vertical():
    lamp = box((0, 0, -2), (1, 0.5, -1), tl.Material(0, emission=1), ["front"])
    image = tl.Scene({"lamp": lamp}, tl.Camera((0, 0, 0), (0, 0, -1), 90)).render(
        (16, 8), 4, seed=0
    )
    expected = np.zeros((8, 16))
    expected[2:4, 8:12] = 1
    assert np.array_equal(image[..., 0], expected)


def test_smooth_normals_tilt_the_shading():
    sun = np.zeros((64, 128, 1))
    sun[0] = 1000
    flat = floor(tl.Material(0.5), environment=sun)
    mesh = flat.meshes["floor"]
    tilted = tl.Mesh(mesh.vertices, mesh.faces, mesh.material, np.tile([0, 4, 3], (8, 1)))
    images = [s.render(8, 64, seed=0) for s in (flat, tl.Scene({"": tilted}, flat.camera, sun))]
    assert images[1].mean() / images[0].mean() == pytest.approx(0.8, rel=0.01)


def test_chunks_device_arrays_and_pickles_give_the_same_image(device, monkeypatch):
    scene = tl.Scene.indirect_room()
    expected = scene.render((21, 13), 3, seed=0, device=device)
    assert not np.array_equal(scene.render((21, 13), 3, device=device), expected)
    monkeypatch.setattr(get_device(device), "launch_samples", 100)
    copy, out = (
        pickle.loads(pickle.dumps(scene)),
        tl.to_device(np.full((13, 21, 3), np.nan), device),
    )
    assert np.array_equal(copy.render((21, 13), 3, seed=0, device=device), expected)
    assert np.array_equal(copy.render((21, 13), 3, seed=0, out=out).numpy(), expected)


def test_images_save_as_exr_and_png(tmp_path):
    image = tl.Scene.cornell_box().render(16, 2, seed=0)
    tl.write_image(tmp_path / "a.exr", image)
    tl.write_image(tmp_path / "a.png", tl.tone_map(image))
    assert image.max() > 1 and np.array_equal(tl.read_image(tmp_path / "a.exr"), image)
    assert np.abs(tl.read_image(tmp_path / "a.png") - tl.tone_map(image)).max() < 0.003


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tl.Camera((0, 0, 0), (0, 1, 0)), "along up"),
        (lambda: tl.Camera((0, 0), (0, 1, 0)), "eye must be three"),
        (lambda: tl.Camera((0, 0, 1), (0, 0, 0), 180), "fov"),
        (lambda: tl.Material(0.8, 0.5), "at most 1"),
        (lambda: tl.Mesh(np.eye(3), [[0, 1, 3]]), "0 to 2"),
        (lambda: tl.Scene({"line": tl.Mesh(np.eye(3), [[0, 1, 1]])}), "no triangle"),
        (lambda: tl.Scene.cornell_box().move("lite", (0, 0, 1)), "Did you mean 'light'"),
        (lambda: tl.Scene.cornell_box().set_material("light", "gold"), "Material"),
        (lambda: furnace().render(spp=0), "spp"),
        (lambda: furnace().render((10**6, 1)), "16,384"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tl.InputError, match=message):
        mistake()
