"""Sums of importance weights over blocks of rows, from the host or from a device."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.runtime._device import Buffer, Device, KernelSpec

Floats = NDArray[np.float64]
LOG_ZERO = -1e30
"""As `kLogZero`."""
SUMMARIZE = KernelSpec("recipes/summarize.slang", "summarize")


class Blocks(NamedTuple):
    """A value for each block. The sums are of weights over the block's largest."""

    log_largest: Floats
    signed: Floats
    total: Floats
    squares: Floats
    squares_times_density: Floats
    """The density lacks the proposal's constant."""

    @classmethod
    def of_rows(cls, log_weights: Floats, signs: Floats, log_densities: Floats) -> "Blocks":
        """Blocks of one row."""
        ones = (log_weights > -np.inf).astype(np.float64)
        return cls(
            log_weights, signs * ones, ones, ones, ones * np.exp(np.minimum(log_densities, 70))
        )

    @classmethod
    def of_table(
        cls, device: Device, table: Buffer, columns: int, rows: range, block: int, power: float = 1
    ) -> "Blocks":
        """Of the weights raised to `power`, but for `log_largest`, which is NaN for a bad value."""
        count, fields = len(rows) // block, len(cls._fields)
        sums = device.allocate(4 * count * fields)
        [kernel] = device.kernels(SUMMARIZE)
        with device.lock:
            kernel.bind(
                {
                    "evaluations": {"values": table, "first": rows.start, "columns": columns},
                    "blocks": count,
                    "blockRows": block,
                    "power": power,
                    "sums": {"values": sums, "first": 0, "columns": fields},
                }
            ).run(count)
            largest, *rest = (
                sums.read(np.float32, count * fields).reshape(count, -1).T.astype(float)
            )
        return cls(np.where(largest <= LOG_ZERO, -np.inf, largest), *rest)


def tempering_power(log_weights: Floats, wanted: float) -> float:
    """The largest power, up to 1, at which the weights have an effective size of `wanted`.

    It asks for no more than half of those that are not zero.
    """
    logs = log_weights[log_weights > -np.inf]
    if not len(logs):
        return 1.0
    logs, wanted = logs - logs.max(), min(wanted, len(logs) / 2)

    def is_even_enough(log_power: float) -> bool:
        weights = np.exp(np.exp(log_power) * logs)
        return bool(weights.sum() ** 2 >= wanted * (weights**2).sum())

    if is_even_enough(0):
        return 1.0
    low, high = -60.0, 0.0
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (middle, high) if is_even_enough(middle) else (low, middle)
    return float(np.exp(low))
