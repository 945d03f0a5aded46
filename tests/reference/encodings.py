import itertools

import numpy as np
from own_slang import POLAR, TWINS
from scipy.special import factorial, lpmv

from tsnn_lab import Slang, nn

PRIMES = np.array([1, 2654435761, 805459861])


def scalar_features(encoding, x):
    """An encoding's features along a new last axis."""
    x = x[..., None]
    match encoding:
        case Slang():
            return TWINS[encoding](x)
        case nn.Identity():
            return x
        case nn.Frequency(frequencies):
            angles = np.pi * x * 2.0 ** np.arange(frequencies)
            return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(*x.shape[:-1], -1)
        case nn.TriangleWave(frequencies):
            octave = np.arange(frequencies)
            return 4 * np.abs((x * 2.0 ** (octave - 1) + octave / 4) % 1 - 0.5) - 1
        case nn.OneBlob(bins):
            kernel = (15 / 16 * np.polynomial.Polynomial([1, 0, -1]) ** 2).integ()
            edges = np.arange(bins + 1) - x % 1 * bins
            copies = [kernel(np.clip(edges + shift, -1, 1)) for shift in (-bins, 0, bins)]
            return np.diff(sum(copies), axis=-1)


def spherical_harmonics(degree, x):
    east, north, up = (2 * x - 1).T
    polar, azimuth = np.arctan2(np.hypot(east, north), up), np.arctan2(north, east)
    features = []
    for band in range(degree):
        for order in range(-band, band + 1):
            m = abs(order)
            size = (2 * band + 1) / (4 * np.pi) * factorial(band - m) / factorial(band + m)
            around = np.sin(m * azimuth) if order < 0 else np.cos(m * azimuth)
            features.append(np.sqrt(size * (2 if m else 1)) * lpmv(m, band, np.cos(polar)) * around)
    return np.stack(features, axis=1)


def grid_level(grid, level, table, x):
    """As docs/fields.md describes it."""
    dims, scale = x.shape[1], grid.base_resolution * grid.scale**level - 1
    lower, t = np.divmod(np.clip(x, 0, 1) * scale + 0.5, 1)
    t = {"nearest": 0 * t, "linear": t, "smoothstep": t * t * (3 - 2 * t)}[grid.interpolation]
    resolution, total = int(scale + 0.5) + 2, 0
    for corner in itertools.product((0, 1), repeat=dims):
        vertex = lower.astype(np.int64) + corner
        if resolution**dims <= len(table):
            index = vertex @ resolution ** np.arange(dims)
        else:
            index = np.bitwise_xor.reduce(vertex * PRIMES[:dims], axis=1) % len(table)
        total = total + np.where(corner, t, 1 - t).prod(axis=1, keepdims=True) * table[index]
    return total


def encode(encoding, x, tables):
    """`tables` is an iterator over the levels of all the grids."""
    match encoding:
        case nn.Composite(parts):
            rest = x.shape[1] - sum(count or 0 for count, _ in parts)
            pieces = np.split(x, np.cumsum([count or rest for count, _ in parts])[:-1], axis=1)
            pairs = zip(parts, pieces, strict=True)
            return np.hstack([encode(part, piece, tables) for (_, part), piece in pairs])
        case nn.HashGrid(levels) | nn.DenseGrid(levels):
            return np.hstack([grid_level(encoding, i, next(tables), x) for i in range(levels)])
        case Slang() if encoding == POLAR:
            return TWINS[encoding](x)
        case nn.SphericalHarmonics(degree):
            return spherical_harmonics(degree, x)
    return scalar_features(encoding, x).reshape(len(x), -1)
