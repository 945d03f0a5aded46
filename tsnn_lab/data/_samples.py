"""Reads what a user passes to a model as rows, contexts and weights."""

import os
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import AnyArray, Data, DataWarning, Floats, InputError, check_choice, warn
from tsnn_lab.data._columns import (
    as_list,
    is_paths,
    names_columns,
    numeric_table,
    open_table,
    raise_problems,
    take,
)
from tsnn_lab.data._context import ContextColumns
from tsnn_lab.data._table import (
    Names,
    Table,
    as_pandas,
    check_aligned,
    finite_rows,
    is_frame,
    query_table,
    real_array,
    require_finite,
)

_DROP_HINT = 'Pass missing="drop" to leave those rows out.'
_MIN_EFFECTIVE_ROWS = 10


@dataclass(frozen=True)
class Schema:
    """The columns of a fit."""

    dims: int
    names: Names
    context: ContextColumns

    def points(self, x: Data, name: str) -> Table:
        if is_frame(x) and x.ndim == 2 and x.attrs.get("problems"):
            raise_problems(x.loc[:, [str(label) in (self.names or x) for label in x]])
        return query_table(x, name, self.dims, self.names)

    def contexts(self, x: Data, context: Data, rows: int) -> Table:
        """One context, or one for each of `rows`. Left out, it comes from the columns of `x`."""
        if context is None and not self.context.features:
            return Table(np.empty((1, 0)))
        present = _labels_of(x := as_pandas(x))
        if context is None and self.context.names and set(self.context.names) <= present:
            context = x
        elif present and names_columns(context, x) and set(as_list(context)) <= present:
            context = take(x, context, "context")
        table, single = self.context.encode(context)
        if rows > 1 and not single:
            check_aligned({"x": x, "context": context})
        if len(table.values) not in (1, rows):
            raise InputError(
                f"context must have one row, or one for each of the {rows:,} points, but has "
                f"{len(table.values):,}."
            )
        return table


def _labels_of(x: Data) -> set[str]:
    return set(map(str, x.columns if x.ndim == 2 else x.index)) if is_frame(x) else set()


@dataclass(frozen=True)
class Samples:
    x: Table
    context: Table
    """The features, with a row for each row of `x`."""
    weights: Floats | None = None
    marks: AnyArray | None = None
    """For validation: a mask of the rows to hold back, or a group number for each row."""

    def __len__(self) -> int:
        return len(self.x.values)

    def take(self, rows: AnyArray | slice) -> "Samples":
        return Samples(
            replace(self.x, values=self.x.values[rows]),
            replace(self.context, values=self.context.values[rows]),
            None if self.weights is None else self.weights[rows],
            None if self.marks is None else self.marks[rows],
        )

    def draw(self, count: int, rng: np.random.Generator) -> "Samples":
        """Up to `count` equally weighted rows, in float64."""
        size = min(count, len(self))
        if self.weights is None:
            rows = rng.choice(len(self), size, replace=False)
        else:
            totals = np.cumsum(self.weights)
            rows = rng.permutation(
                np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1])
            )
        part = self.take(rows)
        return Samples(replace(part.x, values=part.x.values.astype(np.float64)), part.context)


def read_for_fit(
    x: Data, columns: object, context: Data, weights: Data, validation: Data, missing: str
) -> tuple[Schema, Samples]:
    """The first data of a model, which fix its columns."""
    source = open_table(x)
    used: list[object] = []

    def from_source(value: Data, setting: str) -> Data:
        if not names_columns(value, source):
            return value
        taken = take(source, value, setting)
        used.extend(taken.columns)
        return taken

    context = from_source(context, "context")
    weights, validation = from_source(weights, "weights"), from_source(validation, "validation")
    table = numeric_table(source, columns, "x", used)
    schema = Schema(table.values.shape[1], table.names, ContextColumns.of(context))
    if both := set(schema.names or ()) & set(map(str, used)) & set(schema.context.names or ()):
        raise InputError(f"The columns {sorted(both)} cannot be both modelled and the context.")
    return schema, _assemble(schema, table, source, context, weights, validation, missing, "x")


def read(
    schema: Schema,
    x: Data,
    name: str,
    context: Data = None,
    weights: Data = None,
    validation: Data = None,
    missing: str = "raise",
) -> Samples:
    """More data with the columns of a fit."""
    source = open_table(x)
    if isinstance(weights, str):
        weights = take(source, weights, "weights")
    if isinstance(validation, str):
        validation = take(source, validation, "validation")
    return _assemble(
        schema, schema.points(source, name), source, context, weights, validation, missing, name
    )


def read_tuple(schema: Schema, data: Data, name: str, missing: str) -> Samples:
    """`read` for one argument that holds `x`, `(x, context)` or `(x, context, weights)`."""
    parts = data if isinstance(data, tuple) else (data,)
    if not 1 <= len(parts) <= 3:
        raise InputError(f"As a tuple, {name} must be (x, context) or (x, context, weights).")
    x, context, weights, *_ = (*parts, None, None)
    return read(schema, x, name, context, weights, None, missing)


def is_separate(validation: Data) -> bool:
    """Whether `validation=` holds data of its own, rather than a choice among the rows."""
    if isinstance(validation, tuple | os.PathLike):
        return True
    if is_paths(validation):  # Or else a group's name for each row.
        return all(map(os.path.isfile, validation))
    if validation is None or np.isscalar(validation):
        return False
    if is_frame(validation := as_pandas(validation)):
        return bool(validation.ndim == 2 or validation.dtype.kind == "f")
    array = np.asarray(validation)
    return array.ndim == 2 or array.dtype.kind == "f"


def _assemble(
    schema: Schema,
    table: Table,
    source: Data,
    context: Data,
    weights: Data,
    validation: Data,
    missing: str,
    name: str,
) -> Samples:
    rows = len(table.values)
    contexts = schema.contexts(source, context, rows)
    contexts = replace(
        contexts, values=np.broadcast_to(contexts.values, (rows, schema.context.features))
    )
    one_context = is_frame(context) and context.ndim == 1 and len(schema.context.categories) > 1
    paired = {"context": None if one_context else context, "weights": weights}
    check_aligned({name: source, **paired, "validation": validation})
    parts = {name: table, "context": contexts}
    if weights is not None:
        parts["weights"] = Table(_per_row(real_array(weights, "weights"), rows, "weights")[:, None])
    samples = Samples(table, contexts, None, _marks(validation, rows))
    keep = np.ones(rows, bool)
    if check_choice("missing", missing, ("raise", "drop")) == "raise":
        for label, part in parts.items():
            require_finite(part, label, _DROP_HINT)
    else:
        keep = np.logical_and.reduce([finite_rows(part) for part in parts.values()])
        if not keep.all():
            dropped = rows - keep.sum()
            warn(f"Dropped {dropped:,} of {rows:,} rows for NaN or infinite cells.", DataWarning)
    if weights is not None:
        relative = _relative(np.where(keep, parts["weights"].values[:, 0], 0).astype(np.float64))
        _require_enough_rows(relative[keep], schema.dims)
        samples, keep = replace(samples, weights=relative), relative > 0
    return samples if keep.all() else samples.take(keep)


def _per_row(values: AnyArray, rows: int, name: str) -> AnyArray:
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} must have one value for each of the {rows:,} rows, got {values.shape}."
        )
    return values.ravel()


def _relative(weights: Floats) -> Floats:
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        raise InputError(
            f"weights must not be negative, but {negative.sum():,} are; the first is "
            f"{weights[row]:g} in row {row}. If they are logs, pass np.exp(w - w.max())."
        )
    if not weights.any():
        raise InputError("The weights are all zero. At least two must be positive.")
    relative: Floats = weights / weights.max()
    return relative


def _require_enough_rows(weights: Floats, dims: int) -> None:
    """Refuse weights that leave a small part of the rows, and too few to tell a shape from."""
    effective = weights.sum() ** 2 / (weights**2).sum()
    needed = min(max(_MIN_EFFECTIVE_ROWS, dims + 2), max(len(weights) / 4, 1.5))
    if effective < needed:
        raise InputError(
            f"The weights leave an effective number of rows of {effective:.1f}, out of "
            f"{len(weights):,}; at least {needed:.3g} are needed. The heaviest row has "
            f"{weights.max() / weights.sum():.1%} of the weight. Draw more rows, or draw them "
            "closer to the target."
        )


def _marks(validation: Data, rows: int) -> AnyArray | None:
    if validation is None or np.isscalar(validation):
        return None
    if np.ma.is_masked(validation):
        raise InputError("validation has masked values. Give each row a side or a group.")
    values = np.asarray(validation)
    if values.dtype.kind in "iu" and values.ndim == 1 and len(values) < rows:
        if ((values < -rows) | (values >= rows)).any():
            raise InputError(f"validation names a row that is not among the {rows:,}.")
        mask = np.zeros(rows, bool)
        mask[values] = True
        return mask
    values = _per_row(values, rows, "validation, as a mask or as group labels,")
    if values.dtype == bool:
        return values
    groups = np.unique(
        values.astype(str) if values.dtype == object else values, return_inverse=True
    )[1]
    if not groups.any():
        raise InputError("validation puts every row in the same group. It needs at least two.")
    return groups
