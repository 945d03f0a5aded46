"""The model beneath a TableFlow. Its kernels are in shaders/tsnn/tables."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from tsnn_lab.base import Arrays, Floats, Floats32, InputError, Record
from tsnn_lab.files import Export
from tsnn_lab.nn import Model
from tsnn_lab.nn.internals import Dense, Layout, check_widths, round_up
from tsnn_lab.recipes.table._rules import Rules
from tsnn_lab.recipes.table._schema import Schema
from tsnn_lab.runtime import Arguments, Device, KernelSpec, Stream, Work, run_over_rows

BLOCK = 64
"""`kSlotBlock` of table_network.slang."""
SPLINE_PARAMETERS = 31
SCORE, DRAW, PREDICT = range(3)
"""The values of `Task` in table_query.slang."""
_UNSEEN_ROWS = 0.5
"""What a symbol that no training row has counts as."""
_QUERY_SLOTS = 1 << 23
"""A launch of a query has about so many slots, and one of training up to `_MAX_SLOTS`."""
_MAX_SLOTS = 1 << 29


def check_hidden(hidden: object) -> tuple[int, ...]:
    if len(set(widths := check_widths(hidden, 1, 8))) > 1:
        raise InputError(f"hidden must have equal widths, such as (128, 128), got {hidden!r}.")
    return widths


def kernel(hidden: Sequence[int], entry: str, half: bool) -> KernelSpec:
    """`entry` is "train" or "query". Only the hidden layers shape it."""
    macros = {"TABLE_WIDTH": hidden[0], "TABLE_DEPTH": len(hidden)}
    path = "recipes/table_training.slang" if entry == "train" else "recipes/table_query.slang"
    work = Work("train flow", head_size=BLOCK) if entry == "train" else Work()
    return replace(KernelSpec.of(path, entry, macros, half), work=work)


class TableNetwork(Model):
    """From any of a row's cells, it gives the distribution of each of the others."""

    deflates_header = True

    def __init__(self, schema: Schema, rules: Rules, hidden: Sequence[int]) -> None:
        self.schema, self.rules, self.hidden = schema, rules, check_hidden(hidden)
        self.validation_share = 0.0
        columns = schema.columns
        self.first_inputs = np.cumsum([1, *(c.symbols + 1 + c.tent_count for c in columns)])
        sizes = [c.symbols + SPLINE_PARAMETERS * bool(c.tent_count) for c in columns]
        self.first_outputs = np.cumsum([0, *sizes])
        self.inputs, self.outputs = int(self.first_inputs[-1]), int(self.first_outputs[-1])
        # A column with many symbols tends to fix those with few, and numbers depend on both.
        self.order = sorted(
            range(len(columns)), key=lambda i: (bool(columns[i].tent_count), -columns[i].symbols)
        )
        """The order in which cells are drawn and scored."""
        self.layout = Layout(
            [
                *_blocks(self.hidden[0], self.inputs, bias=False),
                *(Dense(*pair) for pair in itertools.pairwise(self.hidden)),
                *_blocks(self.hidden[-1], self.outputs, bias=True),
            ]
        )

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        """The last layer is zero, so the columns start out independent, each with its own shape."""
        weights = np.zeros(self.layout.count, np.float32)
        layers, blocks = self.layout.split(weights), round_up(self.inputs, BLOCK) // BLOCK
        for i, (matrix, _) in enumerate(layers[: blocks + len(self.hidden) - 1]):
            variance = 0.5 / len(self.schema.columns) if i < blocks else 2 / matrix.shape[1]
            matrix[:] = rng.normal(0, np.sqrt(variance), matrix.shape)
        return weights

    def config(self) -> dict[str, object]:
        kinds = {column.name: column.kind for column in self.schema.columns}
        return {"hidden": self.hidden, "kinds": kinds | dict.fromkeys(self.schema.left_out, "omit")}

    def summary(self) -> list[tuple[str, str]]:
        kinds = {column.kind: list[str]() for column in self.schema.columns}
        for column in self.schema.columns:
            kinds[column.kind].append(str(column.name))
        kinds["left out"] = list(map(str, self.schema.left_out))
        rows = [(kind, ", ".join(names)) for kind, names in kinds.items() if names]
        return [*rows, ("hidden", repr(self.hidden))]

    def export(self) -> Export:
        raise InputError("A TableFlow cannot be exported to Slang. A SplineFlow can.")

    def to_saved(self) -> tuple[Record, Arrays]:
        record, arrays = self.schema.to_saved()
        record |= {"hidden": list(self.hidden), "order": self.order}
        return record | {"validation_share": self.validation_share}, arrays | self.rules.to_saved()

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        schema = Schema.from_saved(record, arrays)
        network = cls(schema, Rules.from_saved(arrays, schema.columns), record["hidden"])
        if not schema.columns or sorted(record["order"]) != sorted(network.order):
            raise ValueError("the order must have each column once.")
        network.order = list(map(int, record["order"]))
        network.validation_share = float(record["validation_share"])
        return network

    # Kernels

    def tables(self) -> Arrays:
        """The buffers that describe the columns to a kernel."""
        words, log_shares, scores = [], *np.zeros((2, self.outputs), np.float32)
        for i, column in enumerate(self.schema.columns):
            first, own = self.first_outputs[i], (column.other, column.missing, column.tent_count)
            words.append([self.first_inputs[i], first, column.symbols, *own, self.order.index(i)])
            counts = np.maximum(column.counts, _UNSEEN_ROWS)
            log_shares[first : first + column.symbols] = np.log(counts / counts.sum())
            scores[first : first + column.symbols] = column.symbol_scores
        return {
            "columnWords": np.array(words, "i4"),
            "logShares": log_shares,
            "symbolScores": scores,
        }

    def arguments(self, device: Device, weights: Arguments) -> Arguments:
        tables = {name: device.upload(table) for name, table in self.tables().items()}
        sizes = {
            "columns": len(self.schema.columns),
            "inputs": self.inputs,
            "outputs": self.outputs,
        }
        return {"weights": weights, **tables, **sizes}

    @property
    def slots(self) -> int:
        """The values that a kernel keeps for a row. It may read a spline's worth past the end."""
        outputs = round_up(self.outputs, BLOCK) + SPLINE_PARAMETERS
        return 2 * len(self.schema.columns) + round_up(self.inputs, BLOCK) + outputs

    def workspace(self, device: Device, spec: KernelSpec, rows: int) -> Arguments:
        """Each thread has its own slots, even if several share a row."""
        backend = device.backend(spec.half).tuned(spec.work)[0]
        per_row = backend.team * self.slots
        if (size := round_up(rows, backend.group_samples) * per_row) > _MAX_SLOTS:
            most = _MAX_SLOTS // per_row // backend.group_samples * backend.group_samples
            raise InputError(f"For this table, batch_size can be up to {most:,}, got {rows:,}.")
        return {"values": device.allocate(4 * size), "slotsPerThread": self.slots}

    def query(
        self,
        task: int,
        cells: Floats32,
        asked: Sequence[int],
        *,
        allows_missing: bool = False,
        follows_rules: bool = False,
        levels: Floats | None = None,
        key: tuple[int, int] = (0, 0),
        weights: Arguments | None = None,
    ) -> Floats32:
        """What the kernel of table_query.slang writes for these cells, (rows, columns, 3).

        `weights` are float32 weights on the device, to use in place of the model's.
        """
        half = self.precision == "half" and weights is None
        device, own = self.on_device(half)
        spec, count = kernel(self.hidden, "query", half), len(self.schema.columns)
        levels = np.empty(0) if levels is None else levels
        width = {SCORE: 1, DRAW: 2 * len(asked)}.get(task)
        if width is None:
            width = self.schema.columns[asked[0]].symbols + len(levels)
        result = np.zeros((len(cells), width), np.float32)
        if not (len(cells) and len(asked)):
            return result
        chunk = min(max(_QUERY_SLOTS // self.slots, 256), len(cells))
        rules = self.derived(
            "rules", lambda _: {n: device.upload(a) for n, a in self.rules.tables(count).items()}
        )
        launch = device.kernels(spec)[0].bind(
            {
                "model": self.arguments(device, weights or own),
                "rules": rules,
                "workspace": self.workspace(device, spec, chunk),
                "task": task,
                "isShown": device.upload(
                    (~np.isin(range(count), asked) | (task == DRAW)).astype("u4")
                ),
                "asked": device.upload(np.array(asked, np.uint32)),
                "askedCount": len(asked),
                "levels": device.upload(levels.astype(np.float32)),
                "levelCount": len(levels),
                "allowsMissing": int(allows_missing),
                "followsRules": int(follows_rules),
                "key": key,
            }
        )
        inputs = {"cells": Stream(cells.reshape(len(cells), -1), 3 * count)}
        run_over_rows(
            device, launch, len(cells), inputs, {"result": Stream(result, width)}, chunk=chunk
        )
        return result


def _blocks(width: int, slots: int, bias: bool) -> list[Dense]:
    sizes = np.diff([*range(0, slots, BLOCK), slots]).tolist()
    return [Dense(width, size, bias, capacity=(0, BLOCK)) for size in sizes]
