"""glTF's materials, maps and punctual lights, against closed forms and quadrature."""

import pickle

import numpy as np
import pytest
from scenes import floor

import tsnn_lab as tl
from tsnn_lab.render._built_in import box

FRONT = tl.Camera((0, 0, 1), (0, 0, 0), 90)


def square(material, **more):
    corners, uv = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], [(0, 1), (1, 1), (1, 0), (0, 0)]
    return tl.Mesh(corners, [(0, 1, 2), (0, 2, 3)], material, uv=uv, **more)


def lit_square(material, towards=(0, 0, 1), **more):
    """Under a sun that gives a white, matt square a radiance of 1 when it is overhead."""
    sun = tl.Light(np.pi, direction=np.negative(towards))
    return tl.Scene({"": square(material, **more)}, FRONT, lights={"sun": sun})


def gltf_brdf(light, view, colour, metallic, roughness):
    """Appendix B of the specification, times the cosine, for a surface that faces +y."""
    halfway, alpha = (
        (light + view) / np.linalg.norm(light + view, axis=-1, keepdims=True),
        roughness**2,
    )
    facets = alpha**2 / (np.pi * (halfway[..., 1] ** 2 * (alpha**2 - 1) + 1) ** 2)
    visible = [
        1 / (c + np.sqrt(alpha**2 + (1 - alpha**2) * c**2)) for c in (light[..., 1], view[1])
    ]
    glossy, slant = facets * visible[0] * visible[1], (1 - halfway @ view) ** 5
    coat = 0.04 + 0.96 * slant
    dielectric = (1 - coat) * colour / np.pi + coat * glossy
    metal = (colour + (1 - colour) * slant) * glossy
    return (metallic * metal + (1 - metallic) * dielectric) * light[..., 1]


@pytest.mark.software_gpu
@pytest.mark.parametrize(("metallic", "roughness"), [(0, 0.3), (1, 0.5), (0.4, 0.9)])
def test_the_model_matches_quadrature_at_a_grazing_angle(device, metallic, roughness):
    height, turn = np.meshgrid((np.arange(900) + 0.5) / 900, np.arange(1200) / 1200 * 2 * np.pi)
    radius, view = np.sqrt(1 - height**2), np.array([0, 0.28, 0.96])
    light = np.stack([radius * np.sin(turn), height, radius * np.cos(turn)], axis=-1)
    scene = floor(tl.PBRMaterial(0.3, metallic, roughness), environment=1)
    scene.camera = tl.Camera(view, (0, 0, 0), 0.5)
    expected = 2 * np.pi * gltf_brdf(light, view, 0.3, metallic, roughness).mean()
    assert scene.render(32, 128, seed=0, device=device).mean() == pytest.approx(expected, rel=0.01)


@pytest.mark.software_gpu
@pytest.mark.parametrize(
    "settings",
    [
        {"metallic": 1},
        {"specular": 0},
        {"transmission": 1},
        {"transmission": 1, "solid": False},
        {"specular": 0, "opacity": 0.4},
    ],
    ids=str,
)
def test_a_white_object_vanishes_in_a_furnace(device, settings):
    cube = box([-1] * 3, [1] * 3, tl.PBRMaterial(1, roughness=0, **settings), turn=30)
    scene = tl.Scene({"cube": cube}, tl.Camera((0, 2, 4), (0, 0, 0), 20), 1)
    assert scene.render(32, 64, seed=0, device=device).mean() == pytest.approx(1, abs=0.01)


def test_a_slab_of_glass_reflects_by_fresnel_and_absorbs_by_beer(device):
    glass = tl.PBRMaterial(1, roughness=0, transmission=1, absorption=(0, 0.5, 2))
    meshes = {
        "slab": box((-9, -9, 1), (9, 9, 2), glass),
        "lamp": box((-9, -9, -2), (9, 9, -1), tl.Material(0, emission=1), ["front"]),
    }
    image = tl.Scene(meshes, tl.Camera((0, 0, 5), (0, 0, 0), 0.5)).render(
        32, 64, seed=0, device=device
    )
    kept = np.exp(-np.array([0, 0.5, 2]))
    assert image.mean(axis=(0, 1)) == pytest.approx(
        0.96**2 * kept / (1 - (0.04 * kept) ** 2), rel=0.01
    )


@pytest.mark.parametrize("solid", [False, True])
def test_rough_glass_gives_the_same_by_its_own_draws_as_by_the_lights(device, solid):
    """Points of the same power as the lamp are found by light sampling alone."""
    pane = square(tl.PBRMaterial(0.8, roughness=0.9, transmission=1, solid=solid))
    lamp = box((-1, -1, -2), (3, 3, -1), tl.Material(0, emission=1), ["front"])
    camera, steps = tl.Camera((-0.5, 0, 2), (0, 0, 0), 0.5), np.linspace(-1, 3, 33)[1::2]
    points = {
        f"{x} {y}": tl.Light(1 / 16 / np.hypot(1, np.hypot(x, y)), (x, y, -1))
        for x in steps
        for y in steps
    }
    scenes = (
        tl.Scene({"pane": pane, "lamp": lamp}, camera),
        tl.Scene({"": pane}, camera, None, points),
    )
    whole, parts = (scene.render(32, 256, seed=0, device=device).mean() for scene in scenes)
    assert whole == pytest.approx(parts, rel=0.03)


def test_points_spots_and_suns_light_by_their_laws(device):
    def seen(**lights):
        scene = floor(tl.Material(np.pi / 4), lights=lights)
        return 4 * scene.render(16, 32, seed=0, device=device).mean()

    point, sun = tl.Light(8, (0, 2, 0)), tl.Light(3, direction=(0, -0.6, 0.8))
    assert (seen(a=point), seen(a=sun)) == pytest.approx((2, 1.8), rel=0.002)
    assert seen(a=point, b=sun) == pytest.approx(3.8, rel=0.05)
    assert seen(a=tl.Light(8, (0, 2, 0), range=4)) == pytest.approx(2 * (1 - 1 / 16), rel=0.002)
    spots = [tl.Light(8, (0, 2, 0), (1, -1, 0), cone) for cone in ((50, 60), (0, 60), (0, 40))]
    assert [seen(a=spot) for spot in spots] == pytest.approx(
        [2, 2 * (2**0.5 - 1) ** 2, 0], abs=0.005
    )


@pytest.mark.parametrize(("name", "up"), [("normal", 1), ("Bricks_NormalDX", -1)])
def test_a_normal_map_leans_right_by_red_and_up_by_green(device, name, up):
    maps = {name: np.full((2, 2, 3), (0.5 + 0.5 * np.array([0.48, 0.6 * up, 0.64])))}
    material = tl.PBRMaterial(1, maps=maps, specular=0)
    for towards, expected in (((0.6, 0, 0.8), 0.8), ((0, -0.6, 0.8), 0.152)):
        scene = lit_square(material, towards)
        scene.camera = tl.Camera((0, 0, 1), (0, 0, 0), 10)
        assert scene.render(2, 1, seed=0, device=device).mean() == pytest.approx(
            expected, abs=0.005
        )


def test_packed_and_inverted_maps_and_vertex_colours_equal_their_factors(device):
    def seen(material, **more):
        return lit_square(material, (0.3, 0, 1), **more).render(4, 2, seed=0, device=device)

    expected, flat = seen(tl.PBRMaterial((0.5, 0.25, 1), 0.2, 0.4)), np.ones((2, 3, 1))
    for maps in ({"rock_arm": flat * (0, 0.4, 0.2)}, {"gloss": 0.6 * flat, "metal": 0.2 * flat}):
        material = tl.PBRMaterial(1, maps=maps)
        assert np.allclose(seen(material, colors=[(0.5, 0.25, 1)] * 4), expected, rtol=1e-4)


@pytest.mark.parametrize("rate", [8, 14])
def test_a_neural_texture_is_decoded_in_the_tracer(device, rate):
    wall = tl.datasets.load("brick_wall", size=(96, 64))
    texture = tl.NeuralTexture(bits_per_texel=rate, steps=150, wrap=rate > 8, device=device)
    texture.fit({name: wall[name] for name in ("color", "roughness")}, progress=False)
    maps = {name: texture.decode(map=name) for name in texture.maps}
    scenes = [lit_square(tl.PBRMaterial(maps=own)) for own in (texture, maps)]
    assert scenes[0].tables["finishes"]["words"].nbytes < 1.6 * texture.nbytes + 20_000
    found, expected = (s.render((48, 48), 64, seed=0, device=device)[1:-1, 1:-1] for s in scenes)
    assert (
        np.abs(found - expected).mean() < 0.04 * expected.mean() < expected.std(axis=(0, 1)).max()
    )
    assert found.mean() == pytest.approx(expected.mean(), rel=0.005)


def terrain(side, seed=0):
    x, z = np.indices((side, side)).reshape(2, -1) / side * 2 - 1
    corners = np.flatnonzero((x < x.max()) & (z < z.max()))[:, None]
    faces = np.r_[corners + np.array([0, 1, side]), corners + np.array([1, side + 1, side])]
    heights = np.random.default_rng(seed).random(side * side) / side + 0.2 * np.sin(5 * x + seed)
    return tl.Mesh(np.c_[x, heights, z], faces, tl.Material(0, emission=1 + seed))


def test_a_large_scene_shows_its_nearest_triangles_before_and_after_a_move(device):
    scene = tl.Scene({"hills/a": terrain(90), "hills/b": terrain(70, 1), "c": terrain(60, 2)})
    words, eye = scene.tables["finishes"]["vertices"], np.array([0.3, 3, 0.2])
    for _ in range(2):
        corners = np.concatenate([mesh.vertices[mesh.faces] for mesh in scene.meshes.values()])
        glows = np.repeat([1, 2, 3], [len(mesh.faces) for mesh in scene.meshes.values()])
        first, second, offset = (
            corners[:, 1] - corners[:, 0],
            corners[:, 2] - corners[:, 0],
            eye - corners[:, 0],
        )
        for target in np.random.default_rng(0).uniform(-1.2, 1.2, (25, 3)) * (1, 0, 1):
            across, up = np.cross(target - eye, second), np.cross(offset, first)
            products = (offset * across, up * (target - eye), second * up)
            u, v, t = np.sum(products, axis=2) / (first * across).sum(axis=1)
            distances = np.where((u >= 0) & (v >= 0) & (u + v <= 1), t, np.inf)
            scene.camera = tl.Camera(eye, target, 1e-4, (0, 0, 1))
            expected = glows[distances.argmin()] * np.isfinite(distances.min())
            assert scene.render(1, 1, seed=0, device=device)[0, 0, 0] == expected
        scene.move("hills", (0.5, 0.1, 0))
    assert scene.tables["finishes"]["vertices"] is words


def test_a_copy_that_was_dropped_comes_back_when_its_mesh_moves():
    scene = tl.Scene({name: square(tl.Material(0, emission=1)) for name in "ab"})
    assert scene.tables["triangleCount"] == 2
    assert scene.move("b", (3, 0, 0)).tables["triangleCount"] == 4


def test_maps_and_lights_pickle_and_move():
    scene = lit_square(tl.PBRMaterial(maps=np.random.default_rng(0).random((4, 4, 3))))
    copy = pickle.loads(pickle.dumps(scene)).move("", (0, 0, 0))
    assert np.array_equal(copy.render(8, 1, seed=0), scene.render(8, 1, seed=0))
    lamp = floor(tl.Material(), lights={"bulb": tl.Light(1, (0, 1, 0))}).move("bulb", (1, 0, 0))
    assert lamp.lights["bulb"].position == (1, 1, 0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tl.PBRMaterial(1.5), "base_color must be from 0 to 1"),
        (lambda: tl.PBRMaterial(maps={"shine": np.ones((2, 2))}), "do not say"),
        (lambda: tl.PBRMaterial(maps={"normal": np.ones((2, 2))}), "3 channels"),
        (
            lambda: tl.PBRMaterial(maps={"albedo": np.ones((2, 2)), "color": np.ones((2, 2))}),
            "Both",
        ),
        (lambda: tl.PBRMaterial(maps=np.full((2, 2), 9.0)), "from 0 to 1"),
        (lambda: tl.Mesh(np.eye(3), [[0, 1, 2]], tl.PBRMaterial(maps=np.ones((2, 2)))), "uv"),
        (lambda: tl.Light(1), "needs a position"),
        (lambda: tl.Light(1, (0, 0, 0), (0, 1, 0), (50, 20)), "rising"),
        (lambda: tl.Scene.from_file("room.fbx"), "must be a .gltf"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tl.InputError, match=message):
        mistake()
