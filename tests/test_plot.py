import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import LogNorm
from matplotlib.contour import ContourSet
from matplotlib.text import Text
from scipy import stats

import tsnn_lab as tl
from tsnn_lab import plot


class Normal:
    """A stand-in for a flow: a normal whose mean is the context, reached in equal steps."""

    context_columns = ("shift",)

    def __init__(self, dim=2, columns=None, layers=3, scale=1.0):
        self.dim, self.columns, self.layers, self.scale = dim, columns, layers, scale
        self.support = self.latent_support = np.tile([-np.inf, np.inf], (dim, 1))
        self.contexts = []

    def _mean(self, context):
        self.contexts.append(context)
        return context if isinstance(context, int | float) else 0

    def log_prob(self, x, context=None):
        return stats.norm.logpdf(x, self._mean(context), self.scale).sum(axis=1)

    def sample(self, n, context=None, seed=None):
        return np.random.default_rng(seed).normal(self._mean(context), self.scale, (n, self.dim))

    def trace(self, z, context=None):
        moved = [z + share * self._mean(context) for share in np.linspace(0, 1, self.layers + 1)]
        return np.array([*moved, 10 * moved[-1]])


def normal(x):
    return -0.5 * (x**2).sum(axis=1)


def draws(n, dim=2):
    return np.random.default_rng(1).normal(size=(n, dim))


def outlines(ax):
    found = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return [contour.get_paths()[0] for contour in found]


def normal_mass(path):
    """The mass of a standard normal inside a circle about the origin."""
    return 1 - np.exp(-0.5 * (path.vertices**2).sum(axis=1).mean())


def dots(ax):
    return np.asarray(
        next(c for c in ax.collections if isinstance(c, PathCollection)).get_offsets()
    )


def texts(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_a_curve_is_the_density_over_a_weighted_histogram():
    x = np.linspace(-5, 5, 20_011) + 1e-4 * draws(20_011, 1)[:, 0]
    ax = plot.curve(Normal(1, ("mass",)), x, weights=stats.norm.pdf(x), limits=(0, 3))
    grid, values = ax.lines[0].get_data()
    np.testing.assert_allclose(values, stats.norm.pdf(grid))
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights * np.diff(edges), np.diff(stats.norm.cdf(edges)), atol=3e-4)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xlim()) == ("mass", "density", (0, 3))


def test_rounded_values_make_no_comb():
    ax = plot.curve(normal, np.tile(np.arange(100) / 10, 30))
    heights = ax.patches[0].get_data().values
    np.testing.assert_allclose(heights[heights > 0][1:-1], 0.1)


def test_a_density_beyond_the_range_of_floats_is_scaled_to_its_peak():
    ax = plot.curve(lambda x: normal(x) - 5000, limits=(-3, 3))
    assert (ax.lines[0].get_ydata().max(), ax.get_ylabel()) == (1, "density / peak")


@pytest.mark.parametrize("n", [20, 5000])
def test_limits_pass_over_a_wild_outlier(n):
    low, high = plot.curve(normal, np.append(draws(n, 1), 1e12)).get_xlim()
    assert -5 < low < -1 and 0.8 < high < 5


def test_limits_keep_a_minor_mode_but_not_heavy_tails():
    assert plot.curve(normal, np.append(draws(950, 1), 100 + draws(50, 1))).get_xlim()[1] > 101
    assert plot.curve(normal, np.random.default_rng(0).standard_cauchy(10**5)).get_xlim()[1] < 40


def test_limits_respect_the_support():
    model = Normal(1)
    model.support = np.array([[-1, np.inf]])
    assert plot.curve(model).get_xlim()[0] == -1


def test_a_heat_map_has_x_across_and_y_upwards():
    ax = plot.heatmap(lambda x: x[:, 0] + 2 * x[:, 1], limits=[(0, 2), (2, 6)], resolution=2)
    (image,) = ax.images
    np.testing.assert_allclose(np.log(image.get_array()), [[6.5, 7.5], [10.5, 11.5]])
    assert (image.origin, list(image.get_extent())) == ("lower", [0, 2, 2, 6])
    assert image.colorbar.ax.get_ylabel() == "density"


def test_only_a_peaked_heat_map_is_logarithmic_by_default():
    def peaked(x):
        return np.logaddexp(normal(x), normal(10 * x) + 4)

    def is_log(density, **options):
        return isinstance(plot.heatmap(density, limits=(-4, 4), **options).images[0].norm, LogNorm)

    assert is_log(peaked) and not is_log(peaked, log=False)
    assert is_log(lambda x: np.logaddexp(normal(x), normal(30 * x) + 8))
    assert is_log(normal, log=True) and not is_log(normal)


def test_samples_are_matched_by_name():
    table = pd.DataFrame({"kind": "k", "b": [0.0, 1.0], "other": 9.0, "a": [2.0, 3.0]})
    ax = plot.heatmap(Normal(columns=("a", "b")), table, resolution=8)
    assert dots(ax).tolist() == [[2, 0], [3, 1]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_dots_follow_the_weights():
    x = np.random.default_rng(0).uniform(-4, 4, (50_000, 2))
    shown = dots(plot.contours(normal, x, weights=np.exp(normal(x)), resolution=8))
    assert len(shown) > 1000
    np.testing.assert_allclose(shown.std(axis=0), 1, atol=0.06)


@pytest.mark.parametrize("function", [plot.contours, plot.heatmap])
@pytest.mark.parametrize("density", [Normal(), normal])
def test_contours_hold_their_mass(function, density):
    ax = function(density, limits=(-5, 5), levels=(0.9, 0.5))
    np.testing.assert_allclose([normal_mass(path) for path in outlines(ax)], [0.5, 0.9], atol=0.01)
    assert texts(ax.get_legend()) == ["50%", "90%"]


def test_a_models_contours_do_not_depend_on_the_limits():
    (path,) = outlines(plot.contours(Normal(), limits=(-1, 1), levels=0.5))
    assert normal_mass(path) == pytest.approx(0.5, abs=0.01)


def test_the_contour_of_a_uniform_density_is_its_edge():
    ax = plot.contours(lambda x: np.where(abs(x).max(axis=1) < 1, 0, -np.inf), limits=(-2, 2))
    np.testing.assert_allclose(abs(outlines(ax)[0].vertices).max(axis=1), 1, atol=0.02)


@pytest.mark.parametrize("n", [400, 20_000])
def test_corner_contours_hold_their_share_of_the_samples(n):
    x = draws(n) @ [[1, 0.95], [0, 0.3]]
    paths = outlines(plot.corner(x).axes[1])
    inside = [sum(1 * type(p)(loop).contains_points(x) for loop in p.to_polygons()) for p in paths]
    np.testing.assert_allclose(np.mean(np.array(inside) % 2, axis=1), [0.5, 0.9], atol=0.02)


def test_corner_weights_reshape_the_contours():
    x = np.random.default_rng(0).uniform(-4, 4, (40_000, 2))
    table = pd.DataFrame({"a": x[:, 0], "w": np.exp(normal(x)), "b": x[:, 1]})
    fig = plot.corner(table, x, weights="w", reference_weights=table["w"])
    masses = [normal_mass(path) for path in outlines(fig.axes[1])]
    np.testing.assert_allclose(masses, [0.5, 0.9] * 2, atol=0.03)


def test_corner_compares_a_model_with_a_table():
    table = pd.DataFrame(draws(200, 3) + np.array([30, 20, 10]), columns=["c", "b", "a"])
    model = Normal(3, ("a", "b", "c"))
    fig = plot.corner(model, table.assign(kind="k"), context=10, limits={"b": (0, 25)})
    assert [ax.get_xlabel() for ax in fig.axes] == ["", "", "", "a", "b", "c"]
    assert [ax.get_ylabel() for ax in fig.axes] == ["", "b", "", "c", "", ""]
    assert fig.axes[1].get_ylim() == fig.axes[2].get_xlim() == fig.axes[4].get_xlim() == (0, 25)
    for ax, means in ((fig.axes[0], [10, 10]), (fig.axes[5], [10, 30])):
        bars = [patch.get_data() for patch in ax.patches]
        found = [np.average(b.edges[1:] + b.edges[:-1], weights=b.values) / 2 for b in bars]
        np.testing.assert_allclose(found, means, atol=0.3)
    assert texts(fig.legends[0]) == ["model", "data", "50%", "90%"]


def test_corner_says_when_it_leaves_columns_out():
    fig = plot.corner(draws(50, 40), max_columns=2)
    assert (len(fig.axes), fig.legends[0].get_title().get_text()) == (3, "2 of 40 columns shown")
    chosen = plot.corner(draws(50, 40), columns=[39, "x7"]).axes[1]
    assert (chosen.get_xlabel(), chosen.get_ylabel()) == ("x39", "x7")


@pytest.mark.parametrize(
    "x", [np.ones((1, 2)), np.full((50, 2), 1e9), draws(50, 1) * [1, 2], draws(50) * 1e-30]
)
def test_corner_shows_degenerate_samples(x):
    fig = plot.corner(x)
    fig.canvas.draw()
    low, high = fig.axes[1].get_xlim()
    assert low < np.median(x[:, 0]) < high


def test_rows_that_are_not_finite_are_left_out_with_a_warning():
    with pytest.warns(tl.DataWarning, match="1 of the 3 rows of x"):
        fig = plot.corner([[0, 1], [np.nan, 2], [3, 4]])
    assert sorted(dots(fig.axes[1]).tolist()) == [[0, 1], [3, 4]]


def test_slices_in_one_dimension_are_curves():
    ax = plot.slices(Normal(1), [-5, 7.5])
    peaks = [line.get_xdata()[line.get_ydata().argmax()] for line in ax.lines]
    np.testing.assert_allclose(peaks, [-5, 7.5], atol=0.02)
    assert texts(ax.get_legend()) == ["shift = -5", "shift = 7.5"]


def test_slices_in_two_dimensions_share_their_axes_and_colours():
    first, second, _ = plot.slices(Normal(), [0, 6], resolution=30).axes
    assert first.get_xlim() == second.get_xlim() and first.get_xlim()[1] > 9
    assert first.images[0].norm is second.images[0].norm
    assert first.images[0].get_array().argmax() < second.images[0].get_array().argmax()
    assert second.get_title() == "shift = 6"


def test_slices_take_the_rows_of_a_table():
    model = Normal(1)
    ax = plot.slices(model, pd.DataFrame({"kind": ["rain"], "day": [3]}))
    assert model.contexts[0] == {"kind": "rain", "day": 3}
    assert texts(ax.get_legend()) == ["kind = rain, day = 3"]


@pytest.mark.parametrize("function", [plot.contours, plot.corner, plot.warp])
@pytest.mark.parametrize("context", ["rain", {"day": 3}, np.array([1.0, 2.0])])
def test_a_context_is_passed_on_untouched(function, context):
    model = Normal(layers=1)
    function(model, context=context)
    assert {id(seen) for seen in model.contexts} == {id(context)}


def test_warp_runs_from_the_latent_grid_to_the_datas_units():
    fig = plot.warp(Normal(3, ("a", "b", "c"), layers=20), context=1, columns=("c", "a"), lines=3)
    titles = [ax.get_title() for ax in fig.axes]
    assert (len(titles), titles[:2], titles[-1]) == (8, ["latent", "after layer 3 of 20"], "data")
    first, last = (
        np.array([c.get_segments() for c in ax.collections if isinstance(c, LineCollection)])
        for ax in (fig.axes[0], fig.axes[-1])
    )
    assert first[0, :, 0].tolist() == [[-2.5, -2.5], [-2.5, 0], [-2.5, 2.5]]
    np.testing.assert_allclose(last, 10 * (first + 1))
    assert (fig.axes[-1].get_xlabel(), fig.axes[-1].get_ylabel()) == ("c", "a")


def test_warp_keeps_inside_a_uniform_latent_space():
    model = Normal(layers=1)
    model.latent_support = np.array([[0, 1], [-np.inf, np.inf]])
    ax = plot.warp(model).axes[0]
    x = np.append(dots(ax)[:, 0], np.array(ax.collections[1].get_segments())[..., 0])
    assert 0 < x.min() < 0.01 and 0.99 < x.max() < 1


def test_history_passes_over_spikes_and_skipped_steps():
    truth = -1 + np.exp(-np.arange(2000) / 300)
    loss = truth + 0.1 * draws(2000, 1)[:, 0]
    loss[[500, 600, 601]] = 1e20, np.nan, np.inf
    model = Normal()
    model.history = tl.History(loss, np.array([1000, 2000]), np.array([-0.8, -0.7]), 1000)
    ax = plot.history(model)
    _, smooth, validation, best = ax.lines
    steps, values = smooth.get_data()
    assert abs(values - truth[steps.astype(int) - 1])[100:].max() < 0.06
    assert validation.get_xydata().tolist() == [[1000, -0.8], [2000, -0.7]]
    assert best.get_xdata()[0] == 1000
    assert ax.get_yscale() == "linear" and -1.5 < ax.get_ylim()[0] < -1 < ax.get_ylim()[1] < 0.5


@pytest.mark.parametrize(
    ("loss", "scale"),
    [(np.geomspace(1, 1e-4, 500), "log"), (np.linspace(2, 1, 500), "linear"), ([3.0], "linear")],
)
def test_history_is_logarithmic_when_the_loss_spans_decades(loss, scale):
    ax = plot.history(tl.History(np.array(loss)))
    assert ax.get_yscale() == scale
    assert ax.get_ylim()[0] < loss[-1] < ax.get_ylim()[1]


AWKWARD = (r"$\frac{ ^$", "_x $_$")


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plot.heatmap(Normal(columns=AWKWARD), resolution=8),
        lambda: plot.corner(draws(20), draws(20), names=AWKWARD, labels=AWKWARD),
        lambda: plot.slices(Normal(1, AWKWARD[:1]), [0], labels=AWKWARD[1:]),
        lambda: plot.slices(Normal(), [0, 1], labels=AWKWARD, resolution=8),
        lambda: plot.warp(Normal(columns=AWKWARD), max_panels=2),
    ],
)
def test_names_stay_text_and_global_state_is_untouched(draw):
    settings, state = dict(plt.rcParams), np.random.get_state()[1].copy()  # noqa: NPY002
    fig = draw().figure
    fig.canvas.draw()
    shown = [text for text in fig.findobj(Text) if text.get_text() in AWKWARD]
    assert {text.get_text() for text in shown} == set(AWKWARD)
    assert not any(text.get_parse_math() for text in shown)
    assert dict(plt.rcParams) | {"backend": ""} == settings | {"backend": ""}
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_plots_draw_where_they_are_told():
    fig = plt.figure(layout="constrained")
    left, right = fig.subfigures(1, 2)
    ax = left.add_subplot()
    assert plot.heatmap(Normal(), ax=ax, resolution=8) is ax
    assert plot.corner(draws(20), fig=right) is right
    fig.canvas.draw()
    assert (len(plt.get_fignums()), len(right.axes)) == (1, 3)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.curve(draws(5)), "model or a function"),
        (lambda: plot.curve(normal), "Pass limits="),
        (lambda: plot.curve(Normal()), "is 2-D. Use plot.heatmap"),
        (lambda: plot.curve(normal, limits=(1, 0)), "low first"),
        (lambda: plot.curve(normal, [1, 2], weights=[1, -1]), "at least 0"),
        (lambda: plot.curve(normal, [1, 2], weights=[1]), r"shape \(2,\)"),
        (lambda: plot.curve(normal, []), "no finite rows"),
        (lambda: plot.curve(Normal(1), ax=[1]), "one matplotlib Axes"),
        (lambda: plot.heatmap(Normal(3)), "Use plot.corner"),
        (lambda: plot.heatmap(Normal(), draws(5, 3)), "samples is 3-D"),
        (lambda: plot.heatmap(Normal(), names="a"), "2 entries"),
        (lambda: plot.heatmap(lambda x: x, limits=(0, 1)), "one log density a point"),
        (lambda: plot.heatmap(lambda x: x[:, 0] * np.nan, limits=(0, 1)), "NaN everywhere"),
        (lambda: plot.contours(Normal(), levels=(50, 90)), "between 0 and 1"),
        (lambda: plot.corner(draws(5), draws(5, 3)), "reference has 3"),
        (lambda: plot.corner(draws(5), context=1), "only to a model"),
        (lambda: plot.corner(pd.DataFrame({"mass": [1]}), columns="mas"), "Did you mean 'mass'"),
        (lambda: plot.corner(pd.DataFrame({"a": ["text"]})), "no numeric columns"),
        (lambda: plot.slices(Normal(), "rain"), "list of contexts"),
        (lambda: plot.slices(Normal(), []), "1 to 24"),
        (lambda: plot.slices(Normal(3), [0]), "3-D"),
        (lambda: plot.warp(normal), "fitted flow"),
        (lambda: plot.warp(Normal(1)), "two columns"),
        (lambda: plot.warp(Normal(), columns=(0, 2)), "from 0 to 1"),
        (lambda: plot.history(tl.History()), "no finite loss"),
        (lambda: plot.history([1, 2]), "History or a fitted model"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_figure(draw, message):
    with pytest.raises(tl.InputError, match=message):
        draw()
    assert plt.get_fignums() == []


LONG = [
    "Distance to the nearest railway station in km",
    "median_household_income_before_tax_2019_usd",
    "How satisfied are you, all in all, with public transport in the area where you live? (1-10)",
    "W" * 500,
]


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plot.corner(draws(50, 4), names=LONG),
        lambda: plot.corner(draws(50), draws(60), names=LONG[2:], labels=LONG[:2]),
        lambda: plot.heatmap(Normal(), names=LONG[2:], resolution=8),
        lambda: plot.slices(
            Normal(), range(6), labels=(LONG * 2)[:6], names=LONG[:2], resolution=8
        ),
        lambda: plot.slices(Normal(1), range(4), labels=LONG, names=LONG[2]),
        lambda: plot.warp(Normal(layers=1), names=LONG[2:]),
        lambda: plot.image(np.eye(3), title=LONG[2]),
    ],
)
def test_long_names_stay_apart_and_inside_the_figure(draw):
    fig = draw().figure
    fig.draw_without_rendering()
    texts = [text for ax in fig.axes for text in (ax.xaxis.label, ax.yaxis.label, ax.title)]
    legends = [*fig.legends, *filter(None, (ax.get_legend() for ax in fig.axes))]
    boxes = [artist.get_window_extent() for artist in (*filter(Text.get_text, texts), *legends)]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(fig.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(
        ax.bbox.overlaps(key.get_window_extent()) for key in fig.legends for ax in fig.axes
    )


def test_a_long_name_is_wrapped_whole_or_keeps_both_ends():
    labels = [ax.get_xlabel() for ax in plot.corner(draws(50, 4), names=LONG).axes[-4:]]
    assert labels[0].split() == LONG[0].split() and labels[1].replace("\n", "") == LONG[1]
    assert labels[2].startswith("How satisfied") and labels[2].endswith("(1-10)")
