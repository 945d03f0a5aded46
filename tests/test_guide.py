"""PathGuide: no bias, less noise, and its gradient."""

import pickle

import numpy as np
import pytest
from reference import field as fields
from reference import flow as flows
from reference.network import indices_in_every_layer, partials
from reference.random import random_words
from scenes import floor, furnace
from scipy.special import expit, logit
from support import TESTS, relative_error, skip_repeat, tolerance

import tsnn_lab as tl
from tsnn_lab.recipes.guide._paths import COLUMNS, POINTS
from tsnn_lab.render._built_in import box


def fit(scene, device="cpu", **settings):
    small = {"steps": 400, "batch_size": 512, "device": device}
    return tl.PathGuide(**small | settings).fit(scene, progress=False)


def shaken(guide, size=0.1):
    model = guide.fitted.model
    model.weights = model.weights + np.random.default_rng(0).normal(0, size, model.layout.count)
    return guide


def sunlit_wall(side=1):
    """A floor that is lit only by a small, bright patch of wall, which no light sample finds."""
    wall = box((side, 1, -0.2), (side * 1.1, 1.4, 0.2), tl.Material(0.8))
    spot = tl.Light(50, (0, 1.2, 0), (side, 0, 0), (8, 10))
    return floor(tl.Material(0.5), more={"wall": wall}, lights={"spot": spot})


def noise(renderer, **options):
    image = renderer.render(96, 1, seed=0, **options)
    return image.var() / image.mean() ** 2


@pytest.mark.software_gpu
@pytest.mark.parametrize("steps", [0, 40])
def test_a_furnace_keeps_its_radiance_whatever_the_guide_believes(device, steps):
    guide = shaken(fit(furnace(0.7), device, steps=steps, batch_size=64), 0.05)
    assert guide.render(40, 100, seed=0).mean() == pytest.approx(1 / 0.3, rel=0.015)


def test_glass_metal_and_every_kind_of_light_give_the_plain_tracers_image(device):
    base = tl.Scene.cornell_box()
    base.set_material("tall block", tl.PBRMaterial(metallic=1, roughness=0.3))
    base.set_material("short block", tl.PBRMaterial(1, roughness=0.3, transmission=1))
    scene = tl.Scene(base.meshes, base.camera, 0.2, {"bulb": tl.Light(0.3, (0.3, 1.3, 0.3))})
    renderers = (
        fit(scene, device).render,
        lambda *a, seed: scene.render(*a, seed=seed, device=device),
    )
    runs = np.array([[render(24, 24, seed=i) for i in range(24)] for render in renderers])
    blocks = runs.reshape(2, 24, 3, 8, 3, 8, 3).mean(axis=(3, 5, 6))
    gaps = np.diff(blocks.mean(axis=1), axis=0) / np.sqrt(blocks.var(axis=1).sum(axis=0) / 24)
    assert np.abs(gaps).max() < 4 and runs[0].mean() == pytest.approx(runs[1].mean(), rel=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_it_learns_where_the_light_is_and_follows_it(device, seed):
    scene = sunlit_wall()
    guide = fit(scene, device, seed=seed)
    plain = noise(scene, device=device)
    assert noise(guide) < plain / 8
    density, share = guide.directions(rows=180)
    row, column = np.unravel_index(density.argmax(), density.shape)
    assert (90 - row, column - 180) == pytest.approx((50, 90), abs=12) and share > 0.7
    areas = np.sin((np.arange(180) + 0.5) / 180 * np.pi)[:, None] * (np.pi / 180) ** 2
    assert (density * areas).sum() == pytest.approx(1, abs=0.03)

    other = sunlit_wall(-1)
    frames = [guide.step(other, size=4, seed=0) for _ in range(100)]
    assert frames[-1].shape == (4, 4, 3) and noise(guide) < plain / 8


def test_paths_can_end_in_a_cache(device):
    scene = furnace(0.8)
    cache = tl.RadianceCache(steps=300, batch_size=1024, device=device).fit(scene, progress=False)
    guide = fit(scene, device, steps=100)
    assert guide.render(24, 16, cache=cache, seed=0).mean() == pytest.approx(5, rel=0.04)
    assert noise(guide, cache=cache) < noise(guide) / 2
    with pytest.raises(tl.InputError, match="must be a RadianceCache"):
        guide.render(cache=scene)


@pytest.mark.software_gpu
@pytest.mark.parametrize("half", [False, True])
def test_the_gradient_matches_finite_differences(device, half):
    skip_repeat(device, half)
    rule = tl.nn.SGD(1.0, momentum=0, schedule=tl.nn.Constant(), ema=0)
    settings = {"precision": "half" if half else "float32", "optimizer": rule, "device": device}
    guide = tl.PathGuide(steps=2, batch_size=77, **settings).prepare(tl.Scene.cornell_box())
    model, (field, flow) = shaken(guide).fitted.model, guide.fitted.model.parts()
    before = model.weights.astype(float)
    run = guide.trainer(guide.fitted).begin(1)
    run.start()
    run.advance()
    gradient, program = 77 * (before - run.newest().weights), run.program
    table = program.snapshot()["records"].reshape(77, POINTS, COLUMNS).astype(float)
    words = random_words(program.key, np.arange(77), 0)
    paths = words[0] % 77
    lengths = table[paths, 0, -1].astype(int)
    rows = table[paths, words[1] % np.maximum(lengths, 1)][lengths > 0]
    materials, direct, incident = np.maximum(rows[:, 18], 1e-12), rows[:, 19], rows[:, 20]

    def terms(weights):
        outputs = fields.predict(field, weights[flow.layout.count :], rows[:, :16])
        logs = flows.log_prob(flow, weights[: flow.layout.count], rows[:, 16:18], outputs[:, :14])
        return logs, 0.02 + 0.9 * expit(outputs[:, 14]), outputs[:, 15]

    logs, shares, lights = terms(before)
    found = np.array([incident, incident + direct - np.exp(lights)])
    weights, excesses = np.minimum(found / (np.exp(lights) + 0.01), 64)
    claims = 0.3 + 0.7 * shares * np.exp(logs) / (shares * np.exp(logs) + (1 - shares) * materials)

    def total(values):
        """Each of the three terms holds the others' outputs fixed."""
        own_logs, own_shares, own_lights = terms(values)
        mixed = own_shares * np.exp(logs) + (1 - own_shares) * materials
        decay = 0.005 / 2 * np.sum(logit((own_shares - 0.02) / 0.9) ** 2)
        return decay - weights @ (claims * own_logs + np.log(mixed)) - 0.5 * excesses @ own_lights

    at = indices_in_every_layer(model.layout.networks, np.random.default_rng(2), each=4)
    at = [
        *at,
        *(
            model.layout.networks.count
            + np.flatnonzero(gradient[model.layout.networks.count :])[::400]
        ),
    ]
    assert relative_error(gradient[at], partials(total, before, at)) < 10 * tolerance(device, half)


def test_it_reports_draws_and_saves(tmp_path):
    scene = tl.Scene.indirect_room()
    guide = tl.PathGuide(steps=20, batch_size=512, device="cpu").fit(
        scene, progress=False, live=True
    )
    report = guide.evaluate(size=8, reference=4)
    assert report["traced, with training's time"]["samples"] > report["guided"]["samples"] == 4
    assert len(guide.plot(size=8, reference=4).axes) == 4 and guide.plot_directions().axes[1].images
    guide.save(tmp_path / "guide.tsnn")
    for copy in (tl.load(tmp_path / "guide.tsnn", device="cpu"), pickle.loads(pickle.dumps(guide))):
        assert np.array_equal(copy.render(8, 2, scene=scene, seed=0), guide.render(8, 2, seed=0))
        with pytest.raises(tl.InputError, match="does not hold a scene"):
            copy.render()
    assert copy.train(8, scene, progress=False).history.steps == 28


def test_a_paused_fit_goes_on_exactly():
    scene, whole = tl.Scene.cornell_box(), fit(tl.Scene.cornell_box(), steps=22)
    guide = tl.PathGuide(steps=22, batch_size=512, device="cpu").prepare(scene)
    guide.train(9, progress=False).train(progress=False)
    assert np.array_equal(guide.fitted.model.weights, whole.fitted.model.weights)


def test_a_camera_that_sees_nothing_and_other_mistakes():
    scene = floor(tl.Material(), environment=2)
    scene.camera = tl.Camera((0, 1, 0), (0, 2, 1))
    guide = fit(scene, steps=8)
    assert np.allclose(guide.render(4, 1), 2)
    with pytest.raises(tl.InputError, match="no surface"):
        guide.directions()
    with pytest.raises(tl.InputError, match="learns from a Scene"):
        fit("room.glb")


def test_a_file_of_the_first_release_with_guides_gives_its_outputs():
    guide = tl.load(TESTS / "fixtures" / "guide-v2.tsnn", device="cpu")
    model, inputs = guide.fitted.model, np.full((1, 16), 0.4)
    found = fields.predict(guide.field, guide.field.weights.astype(float), inputs)
    logs = flows.log_prob(guide.flow, guide.flow.weights, np.array([[1.0, 0.5]]), found[:, :14])
    assert [*logs, found[0, 15], model.unit] == pytest.approx(
        [-2.821729, -0.170425, 0.045509], rel=1e-4
    )
