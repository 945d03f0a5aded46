"""A table network in float64. Cells are (rows, columns, 3): symbol, score and width."""

import numpy as np
from scipy.special import expit, log_softmax
from scipy.stats import norm

from reference.random import random_words
from reference.splines import LINE, transform

ORDERED_SHARE, NEXT_SHARE = 0.5, 0.5


def inputs_of(network, cells):
    parts = [np.ones((len(cells), 1))]
    for column, (symbol, score, _) in zip(
        network.schema.columns, cells.transpose(1, 2, 0), strict=True
    ):
        score = np.clip(score, -5, 5)[:, None] * (symbol >= 0)[:, None]
        place = expit(1.702 * score) * (column.tent_count - 1)
        tents = (
            column.tent_count / 32 * np.maximum(1 - np.abs(place - np.arange(column.tent_count)), 0)
        )
        parts += [symbol[:, None] == np.arange(column.symbols), score]
        parts.append(tents * (symbol == column.other)[:, None])
    return np.hstack(parts)


def heads(network, weights, cells):
    """For each column, the logits of its symbols and the parameters of its spline."""
    layers, blocks = network.layout.split(weights), -(-network.inputs // 64)
    trunk_end = blocks + len(network.hidden) - 1
    x = inputs_of(network, cells) @ np.vstack([matrix for matrix, _ in layers[:blocks]])
    for matrix, biases in layers[blocks:trunk_end]:
        x = x * expit(x) @ matrix.T + biases
    x = np.hstack([x * expit(x) @ matrix.T + biases for matrix, biases in layers[trunk_end:]])
    for column in network.schema.columns:
        logits, spline, x = np.split(
            x, [column.symbols, column.symbols + 31 * bool(column.tent_count)], 1
        )
        spline = spline if column.tent_count else np.zeros((len(cells), 31))
        yield logits + np.log(np.maximum(column.counts, 0.5)), spline


def cell_log_prob(column, head, cell, allows_missing=True):
    (logits, spline), (symbol, score, width) = head, cell.T
    logits = logits if allows_missing else logits[:, : column.missing]
    found = log_softmax(logits, axis=1)[np.arange(len(cell)), symbol.astype(int)]
    low, (middle, log_slope), high = (
        transform("rational_quadratic", score + side * width, spline, LINE)
        for side in (-0.5, 0, 0.5)
    )
    flip = np.where(middle > 0, -1, 1)
    mass = np.abs(norm.cdf(flip * high[0]) - norm.cdf(flip * low[0]))
    of_score = np.where(width > 0, np.log(mass + (width == 0)), norm.logpdf(middle) + log_slope)
    return (found + of_score * (symbol == column.other)) * (symbol >= 0)


def log_prob(network, cells, allows_missing=False):
    cells, total = cells.astype(float), 0
    known = np.full_like(cells, -1)
    for i in network.order:
        head = list(heads(network, network.weights.astype(float), known))[i]
        total += cell_log_prob(network.schema.columns[i], head, cells[:, i], allows_missing)
        known[:, i] = cells[:, i]
    return total


def mixed_bits(x):
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def unit(word):
    return ((word >> 1) + 0.5) / 2**31


def step_loss(network, weights, cells, key, step):
    """The summed loss of one training step, whose batch is `cells`."""
    count = len(network.order)
    chance, following, seed, ordered = (
        word[:, None] for word in random_words((key[0] + 1, key[1]), np.arange(len(cells)), step)
    )
    turns = np.argsort(network.order).astype(np.uint32)
    word, is_ordered = (
        mixed_bits(seed + turns * np.uint32(0x9E3779B9)),
        unit(ordered) < ORDERED_SHARE,
    )
    is_next = turns == following % count
    shown = np.where(is_ordered, turns < following % count, (unit(word) < unit(chance)) & ~is_next)
    stress = NEXT_SHARE * is_ordered
    shares = ~shown * ((1 - stress) / (~shown).sum(axis=1, keepdims=True) + stress * is_next)
    cells = cells.astype(float)
    cells[..., 1] += (unit(mixed_bits(word + np.uint32(1))) - 0.5) * cells[..., 2]
    cells[..., 2] = 0
    found = heads(network, weights, np.where(shown[..., None], cells, -1))
    columns = zip(network.schema.columns, found, cells.swapaxes(0, 1), strict=True)
    return -count * (shares * np.column_stack([cell_log_prob(*each) for each in columns])).sum()
