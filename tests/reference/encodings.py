import numpy as np

from tsnn_lab import nn


def scalar_features(encoding, x):
    """An encoding's features along a new last axis."""
    x = x[..., None]
    match encoding:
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
