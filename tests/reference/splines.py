"""The couplings, written from the papers' formulas and not from the kernels' rearranged ones."""

import numpy as np
from own_slang import TWINS
from scipy.special import softmax

BOUND = 4.0
SMALLEST_BIN = 0.004
LINE, INTERVAL, CIRCLE = range(3)


def soft_clip(x, limit):
    return x / np.sqrt(1 + (x / limit) ** 2)


def sizes(logits):
    return SMALLEST_BIN + softmax(logits, axis=1) * (2 * BOUND - logits.shape[1] * SMALLEST_BIN)


def locate(x, widths, heights, slopes):
    """The fraction across x's bin; the bin's bottom, width and height; and its two slopes."""
    xs, ys = (np.pad(np.cumsum(s, axis=1), [(0, 0), (1, 0)]) - BOUND for s in (widths, heights))
    row, k = np.arange(len(x)), (x[:, None] >= xs[:, 1:-1]).sum(axis=1)
    t = (x - xs[row, k]) / widths[row, k]
    return t, ys[row, k], widths[row, k], heights[row, k], slopes[row, k], slopes[row, k + 1]


def knot_slopes(inner, edges):
    return np.exp(soft_clip(np.column_stack([edges[0], inner, edges[1]]), 5))


def rational_quadratic(x, p, edges):
    bins = (p.shape[1] + 1) // 3
    slopes = knot_slopes(p[:, 2 * bins :], edges)
    t, bottom, width, height, d0, d1 = locate(
        x, sizes(p[:, :bins]), sizes(p[:, bins : 2 * bins]), slopes
    )
    s = height / width
    denominator = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y = bottom + height * (s * t**2 + d0 * t * (1 - t)) / denominator
    return y, s**2 * (d1 * t**2 + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2) / denominator**2


def piecewise_linear(x, p, edges):
    t, bottom, width, height, _, _ = locate(x, sizes(0 * p), sizes(p), np.pad(p, [(0, 0), (0, 1)]))
    return bottom + t * height, height / width


def piecewise_quadratic(x, p, edges):
    bins = (p.shape[1] + 1) // 2
    widths, slopes = sizes(p[:, :bins]), knot_slopes(p[:, bins:], edges)
    areas = widths * (slopes[:, 1:] + slopes[:, :-1]) / 2
    unit = 2 * BOUND / areas.sum(axis=1, keepdims=True)
    t, bottom, width, _, d0, d1 = locate(x, widths, areas * unit, slopes * unit)
    return bottom + width * (d0 * t + (d1 - d0) * t**2 / 2), d0 + (d1 - d0) * t


def affine(x, p, edges):
    return x, np.ones_like(x)


def wrap(x):
    return (x + BOUND) % (2 * BOUND) - BOUND


def transform(coupling, x, parameters, domain):
    """The image of x and the log slope."""
    a, b = parameters[:, -2:].T
    if coupling in TWINS:
        y, slope = TWINS[coupling]((x + b) * np.exp(soft_clip(a, 3)), parameters[:, :-2])
        return y, np.log(slope) + soft_clip(a, 3)
    spline = globals()[coupling]
    if domain == LINE:
        log_scale = soft_clip(a, 3)
        u = (x + b) * np.exp(log_scale)
        inside = np.abs(u) < BOUND
        y, slope = spline(np.where(inside, u, 0), parameters[:, :-2], (0 * a, 0 * a))
        return np.where(inside, y, u), np.where(inside, np.log(slope), 0) + log_scale
    u, edges = (x, (a, b)) if domain == INTERVAL else (wrap(x + b), (a, a))
    y, slope = spline(u, parameters[:, :-2], edges)
    return y, np.log(slope)
