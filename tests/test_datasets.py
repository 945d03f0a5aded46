import numpy as np
import pytest
from scipy import stats

import tsnn_lab as tl
from tsnn_lab.base._files import resource_folder
from tsnn_lab.datasets import describe, from_image, load, names

TABLES = {
    "penguins": (333, 4),
    "zipcodes": (33107, 2),
    "earthquakes": (1679, 4),
    "seattle_weather": (1461, 5),
}
TOYS = [
    "moons",
    "circles",
    "rings",
    "spirals",
    "checkerboard",
    "eight_gaussians",
    "pinwheel",
    "banana",
    "funnel",
]
PATTERNS = [
    "radial_gradient",
    "checkerboard_pattern",
    "stripes",
    "concentric_circles",
    "perlin_noise",
]


def test_every_name_is_listed_and_described():
    assert names() == [*TABLES, "astronaut", *TOYS, *PATTERNS, "brick_wall"]
    assert len({describe(name) for name in names()}) == len(names())
    assert "CC BY 4.0" in describe("zipcodes")


def test_the_folder_is_small_and_credits_every_file():
    folder = resource_folder("datasets")
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != "README.md"]
    credits = (folder / "README.md").read_text(encoding="utf-8")
    assert [file.name for file in files if file.name not in credits] == []
    assert 0 < sum(file.stat().st_size for file in files) < 4e6


@pytest.mark.parametrize("name", TABLES)
def test_tables_are_complete(name):
    table = load(name)
    assert table.select_dtypes("number").shape == TABLES[name]
    assert table.notna().all(axis=None)


def test_tables_hold_what_they_say():
    assert set(load("penguins")["species"]) == {"Adelie", "Chinstrap", "Gentoo"}
    places = load("zipcodes")
    assert not places.duplicated().any()
    assert places["longitude_deg"].between(-125, -66).all()
    assert places["latitude_deg"].between(24, 50).all()
    assert load("seattle_weather").set_index("date").loc["2012-12-31", "day_of_year"] == 366


def test_the_astronaut_has_its_original_pixels():
    image = load("astronaut")
    assert (image.shape, image.dtype) == ((512, 512, 3), np.float32)
    assert np.rint(image * 255).astype(int).sum() == 90124324


@pytest.mark.parametrize("name", TOYS)
def test_toy_draws_repeat_unless_the_seed_is_none(name):
    x = load(name, n=50)
    assert (x.shape, x.dtype) == ((50, 2), np.float64)
    assert np.array_equal(x, load(name, n=50, seed=0))
    assert not np.array_equal(x, load(name, n=50, seed=1))
    assert not np.array_equal(load(name, n=50, seed=None), load(name, n=50, seed=None))
    assert load(name, n=0).shape == (0, 2)


def test_toy_densities_follow_their_descriptions():
    x, y = load("funnel").T
    u, v = load("banana").T
    radius = np.hypot(*load("rings").T)
    for normal in (
        y / 3,
        x / np.exp(y / 2),
        u,
        (v - u**2 + 1) / 0.5,
        (radius - radius.round()) * 10,
    ):
        assert stats.kstest(normal, "norm").statistic < 0.025
    squares, counts = np.unique(load("checkerboard") // 2, axis=0, return_counts=True)
    assert len(squares) == 8 and (squares.sum(axis=1) % 2 == 0).all()
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("name", PATTERNS)
def test_patterns_take_width_then_height(name):
    image = load(name, size=(48, 32))
    assert (image.shape, image.dtype) == ((32, 48), np.float32)
    assert 0 <= image.min() < 0.3 and 0.7 < image.max() <= 1
    assert load(name, size=1).shape == (1, 1)


def test_patterns_look_as_named():
    assert np.array_equal(load("checkerboard_pattern", size=8), np.indices((8, 8)).sum(axis=0) % 2)
    assert np.array_equal(load("stripes", size=(16, 2)), [[0, 1] * 8] * 2)
    assert load("radial_gradient", size=5)[2, 2] == 1
    noise = load("perlin_noise", size=256)
    assert max(abs(np.diff(noise, axis=axis)).max() for axis in (0, 1)) < 0.06
    assert not np.array_equal(noise, load("perlin_noise", size=256, seed=1))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pengiuns", {}, "Did you mean 'penguins'"),
        ("penguins", {"n": 10}, "n does not apply to 'penguins'"),
        ("astronaut", {"seed": 0}, "seed does not apply"),
        ("stripes", {"seed": None}, "takes only size"),
        ("moons", {"size": 8}, "takes only n and seed"),
        ("moons", {"n": -1}, "n must be a whole number"),
        ("stripes", {"size": (1, 2, 3)}, r"\(width, height\)"),
        ("stripes", {"size": 10**6}, "from 1 to 8,192"),
    ],
)
def test_bad_requests_are_explained(name, options, message):
    with pytest.raises(tl.InputError, match=message):
        load(name, **options)


@pytest.mark.parametrize("invert", [False, True])
def test_points_follow_brightness_with_the_image_upright(invert):
    image = np.array([[1.0, 0.5, 0.0], [0.25, 0.0, 0.0]])
    x, y = from_image(image, 40_000, invert=invert).T
    counts, *_ = np.histogram2d(y, x, bins=(2, 3), range=[(0, 2 / 3), (0, 1)])
    mass = 1 - image if invert else image
    np.testing.assert_allclose(counts[::-1] / 40_000, mass / mass.sum(), atol=0.01)


def test_transparent_pixels_get_no_points():
    ink = np.zeros((1, 2, 4), np.uint8)
    ink[0, 1, 3] = 255
    assert from_image(ink, 100, invert=True)[:, 0].min() >= 0.5


@pytest.mark.parametrize(
    ("image", "invert", "message"),
    [
        (np.zeros((2, 2)), False, "black"),
        (np.ones((2, 2, 3)), True, "white"),
        (-np.ones((2, 2)), False, "negative"),
        (np.ones((2, 2, 5)), False, "1 to 4 channels"),
    ],
)
def test_images_that_are_no_density_are_refused(image, invert, message):
    with pytest.raises(tl.InputError, match=message):
        from_image(image, 10, invert=invert)
