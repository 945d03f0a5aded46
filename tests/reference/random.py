import numpy as np


def random_words(key, row, stream):
    """The four words of tsnn/random.slang."""
    inputs = np.broadcast_arrays(np.atleast_1d(row), stream, *key)
    x, y, z, w = (v.astype(np.uint32) * np.uint32(1664525) + np.uint32(1013904223) for v in inputs)
    for _ in range(2):
        x = x + y * w
        y = y + z * x
        z = z + x * y
        w = w + y * z
        x, y, z, w = (v ^ (v >> 16) for v in (x, y, z, w))
    return x, y, z, w


def batch_rows(key, step, batch_size, rows):
    return random_words(key, np.arange(batch_size), step)[3] % rows
