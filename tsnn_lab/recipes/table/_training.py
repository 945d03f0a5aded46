"""What a TableFlow trains on, its loss, and the settings that it chooses from the table."""

import math
from dataclasses import dataclass

import numpy as np

from tsnn_lab.base import Floats, Frame
from tsnn_lab.data import held_back
from tsnn_lab.nn import AdamW, Cosine, Optimizer
from tsnn_lab.recipes.table._network import SCORE, TableNetwork, kernel
from tsnn_lab.recipes.table._schema import WIDTH, Cells
from tsnn_lab.runtime import Arguments, Buffer
from tsnn_lab.train import Objective, Program, Rows, Setup
from tsnn_lab.train.internals import Measure

HIDDEN = (128, 128, 128)
_MAX_VALIDATION_ROWS = 4000
_MAX_PRODUCTS = 2e12
"""A default schedule has up to so many rows times weights, so a wide table gets fewer steps."""


def default_training(rows: int, network: TableNetwork) -> tuple[int, int, Optimizer]:
    """The steps, the batch size and the optimiser.

    The weight decay starts strong and falls, so the model grows in detail until validation finds
    that it overfits.
    """
    batch_size = 128 if rows < 1000 else 256 if rows < 5000 else 512 if rows < 20_000 else 1024
    affordable = _MAX_PRODUCTS / (batch_size * network.layout.count)
    steps = int(np.clip(round(min(60 * math.sqrt(rows), affordable), -2), 1000, 20_000))
    decay = float(f"{min(50 / math.sqrt(rows), 1):.2g}")
    optimizer = AdamW(
        5e-3,
        betas=(0.9, 0.99),
        weight_decay=decay,
        final_weight_decay=decay / 10,
        schedule=Cosine(final=0.0),
        ema=0.998,
    )
    return steps, batch_size, optimizer


@dataclass(frozen=True)
class TableData:
    frame: Frame
    """All the rows, for pictures and reports."""
    training: Cells
    validation: Cells

    @classmethod
    def split(cls, frame: Frame, cells: Cells, share: float, seed: int) -> "TableData":
        flat, rng = cells.values.reshape(len(cells), -1), np.random.default_rng([seed, 2])
        share = min(share, _MAX_VALIDATION_ROWS / len(cells))
        if _repeats_by_chance(cells):  # then a run of equal rows only means that they are sorted
            held = rng.permutation(len(cells)) < min(math.ceil(share * len(cells)), len(cells) - 1)
        else:
            held = held_back(flat, share, False, rng)
        return cls(frame, cells[~held], cells[held])


def _repeats_by_chance(cells: Cells) -> bool:
    """Whether the columns have so few values that equal rows need not be copies."""
    entropy = 0.0
    for column in cells.values[:20_000].swapaxes(0, 1):
        shares = np.unique(column[:, 0] + 1j * column[:, 1], return_counts=True)[1] / len(column)
        entropy -= (shares * np.log(shares)).sum()
    return entropy < 2 * math.log(len(cells)) + 5


class HiddenCells(Objective):
    """Minus the log probability of a row, averaged over orders of its columns."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells

    def bind(self, setup: Setup) -> Program:
        return _TableProgram(setup, setup.model_as(TableNetwork, self), self._cells)


class _TableProgram(Program):
    def __init__(self, setup: Setup, network: TableNetwork, cells: Cells) -> None:
        super().__init__(setup)
        self._network, columns = network, len(network.schema.columns)
        self.kernels = [
            kernel(network.hidden, "train", setup.half),
            kernel(network.hidden, "query", False),
        ]
        self.feed = setup.batches.open(setup, _as_rows)
        self.loss_scale = min(16 / columns, 1)
        self.loss_noise = 5.0
        # The kernel's loss is in the density of scores.
        widths = cells.values[..., WIDTH]
        log_widths: Floats = np.log(widths[widths > 0], dtype=np.float64)
        self.loss_offset = -(cells.log_factors.sum() + log_widths.sum()) / len(cells)

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        device, network = self.device, self._network
        return {
            "model": network.arguments(device, weights),
            "workspace": network.workspace(device, self.kernels[0], self.batch_size),
            "lossScale": self.loss_scale,
        }

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        return loss > best + 0.01 * len(self._network.schema.columns)

    def measure(self, rows: Rows) -> Measure:
        cells, network = rows.x, self._network
        assert isinstance(cells, Cells)
        offset = cells.log_factors.sum() / len(cells)

        def loss_of(values: Buffer) -> float:
            weights = {"values": values, "halves": values}  # a float32 kernel never reads halves
            found = network.query(
                SCORE, cells.values, network.order, allows_missing=True, weights=weights
            )
            return -float(found.mean(dtype=np.float64) + offset)

        return loss_of


def _as_rows(rows: Rows) -> dict[str, np.typing.NDArray[np.float32]]:
    assert isinstance(rows.x, Cells)
    return {"cells": rows.x.values.reshape(len(rows.x), -1)}
