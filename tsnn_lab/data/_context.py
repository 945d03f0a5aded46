"""What a model is conditioned on, as numbers."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import AnyArray, Data, Floats, Frame, InputError, fill_masked, suggestion
from tsnn_lab.data._table import (
    Names,
    Table,
    as_pandas,
    frame_names,
    is_frame,
    named_columns,
    real_array,
)

MAX_FEATURES = 64
_Column: TypeAlias = AnyArray | Frame


@dataclass(frozen=True)
class Encoded:
    """Rows of a context that `encode` has turned into features already."""

    features: Floats


@dataclass(frozen=True)
class ContextColumns:
    """A number is one feature. A category is one feature for each of its values, 1 or 0."""

    names: Names = None
    categories: tuple[tuple[str, ...] | None, ...] = ()
    """For each column its values, or None if it is numeric."""

    def __post_init__(self) -> None:
        if self.features > MAX_FEATURES:
            raise InputError(
                f"A context can have {MAX_FEATURES} features, counting each value of a category as "
                f"one, and this has {self.features:,}. Use fewer columns or merge rare values."
            )

    @classmethod
    def of(cls, context: Data) -> "ContextColumns":
        """Text and pandas categories are categorical, and all else is numeric."""
        if context is None:
            return cls()
        columns, names = _split(context, None, 0)[:2]
        categories = [
            tuple(sorted(set(_labels(column)) - {None})) if _is_categorical(column) else None
            for column in columns
        ]
        return cls(names, tuple(categories))

    @property
    def features(self) -> int:
        return len(self.indicators)

    @property
    def indicators(self) -> list[bool]:
        """For each feature, whether it stands for a category's value."""
        return [values is not None for values in self.categories for _ in values or [0]]

    def label(self, column: int) -> str:
        return self.names[column] if self.names else str(column)

    def encode(self, context: Data) -> tuple[Table, bool]:
        """The features, and whether `context` was a single one. Missing values become NaN."""
        if isinstance(context, Encoded):
            return Table(context.features), False
        count = len(self.categories)
        if not count:
            raise InputError("This model was fitted without a context, so it takes none.")
        if context is None:
            wanted = list(self.names) if self.names else f"{count} column{'s' * (count > 1)}"
            raise InputError(f"This model is conditional. Pass context= with {wanted}.")
        columns, _, single = _split(context, self.names, count)
        if len(columns) != count:
            raise InputError(
                f"context must have {count} column{'s' * (count > 1)}, as in the fit, but has "
                f"{len(columns)}."
            )
        features = np.empty((len(columns[0]), self.features))
        labels: list[str] = []
        for i, (column, values) in enumerate(zip(columns, self.categories, strict=True)):
            block = features[:, len(labels) : len(labels) + len(values or [0])]
            block[:] = self._one_hot(i, column) if values else _numbers(column, self.label(i))
            labels += [self.label(i)] * block.shape[1]
        return Table(features, tuple(labels)), single

    def _one_hot(self, index: int, column: _Column) -> Floats:
        values, labels = self.categories[index] or (), _labels(column)
        for unknown in sorted(set(labels) - {*values, None}):
            raise InputError(
                f"The context column {self.label(index)!r} has the value {unknown!r}, which the "
                f"fit never saw.{suggestion(unknown, values)} It knows {list(values)}."
            )
        hot = labels[:, None] == np.array(values, object)
        return np.where(hot.any(axis=1, keepdims=True), hot, np.nan)


def _split(context: Data, names: Names, expected: int) -> tuple[list[_Column], Names, bool]:
    """The columns, their names, and whether they are one context. `expected` is 0 in a fit."""
    context, single = as_pandas(context), False
    if is_frame(context) and context.ndim == 1:
        single = bool(names) and set(names or ()) <= set(map(str, context.index))
        if single or names is None or len(names) == 1:
            context = context.to_frame().T if single else context.to_frame()
        else:
            context = context.to_numpy()
    if is_frame(context):
        columns = named_columns(context, names, "context").items()
        return [column.infer_objects() for _, column in columns], frame_names(context), single
    array = _as_array(context)
    if array.ndim > 2:
        raise InputError(f"context must have the shape (rows, columns), got {array.shape}.")
    single = array.ndim == 0 or (array.ndim == 1 and (expected > 1 or expected == len(array) == 1))
    if array.ndim < 2:
        array = array.reshape((1, -1) if single else (-1, 1))
    return list(array.T), None, single


def _as_array(context: Data) -> AnyArray:
    """An array in which numbers beside text are still numbers."""
    context = fill_masked(context)
    try:
        array = np.asarray(context)
    except ValueError as error:
        raise InputError(f"context must be a rectangular array: {error}") from error
    mixed = array.dtype.kind == "U" and not isinstance(context, np.ndarray)
    return np.asarray(context, object) if mixed else array


def _is_categorical(column: _Column) -> bool:
    if column.dtype.name == "category":
        return True
    return column.dtype.kind in "OUS" and any(isinstance(value, str | bytes) for value in column)


def _labels(column: _Column) -> NDArray[np.object_]:
    """A category's values as text, with None where one is missing."""
    import pandas

    def text(value: object) -> str:
        if isinstance(value, float | np.floating) and float(value).is_integer():
            return str(int(value))
        return value.decode() if isinstance(value, bytes) else str(value)

    codes, values = pandas.factorize(np.asarray(column, object))
    labels: NDArray[np.object_] = np.array([*map(text, values), None], object)[codes]
    return labels


def _numbers(column: _Column, label: str) -> AnyArray:
    if is_frame(column) and column.dtype.kind in "biuf":
        column = column.to_numpy(np.float64, na_value=np.nan)
    return real_array(column, f"The context column {label!r}")[:, None]
