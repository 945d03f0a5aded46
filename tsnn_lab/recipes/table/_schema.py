"""A table's columns, and whole frames as the kernels see them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tsnn_lab.base import Arrays, Data, Floats, Floats32, Frame, InputError, Record, suggestion
from tsnn_lab.data import frame_names, is_frame, open_table, raise_problems
from tsnn_lab.recipes.table._columns import UNKNOWN, Categories, Column
from tsnn_lab.recipes.table._labels import label_from_json, label_to_json
from tsnn_lab.runtime import DeviceArray

MAX_COLUMNS = 200
MAX_CATEGORIES = 1000
MAX_SYMBOLS = 50_000
"""In all the columns together."""
MIN_TEST_ROWS = 8
SYMBOL, SCORE, WIDTH = range(3)


@dataclass(frozen=True)
class Cells:
    """Rows as the kernels read them."""

    values: Floats32
    """(rows, columns, 3): each cell's symbol, score and width."""
    log_factors: Floats
    """(rows, columns). See `Encoded`."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: object) -> "Cells":
        return Cells(self.values[rows], self.log_factors[rows])  # type: ignore[call-overload]


@dataclass(frozen=True)
class Unreadable:
    """The cells of a column that are present, but that the model cannot take."""

    column: Column
    count: int
    row: int
    cell: object

    def error(self, argument: str, cure: str = "") -> InputError:
        name, cell = self.column.name, self.cell
        where = f" in row {self.row} (counting from 0)" * (argument != "given")
        where += f", and {self.count - 1:,} more such cells" * (self.count > 1)
        if not isinstance(self.column, Categories):
            wanted = "date or time" if self.column.kind == "date" else "finite number"
            return InputError(f"{name!r} needs a {wanted}, but {argument} has {cell!r}{where}.")
        labels = self.column.labels
        listed = ", ".join(map(repr, labels[:12])) + ", ..." * (len(labels) > 12)
        return InputError(
            f"{argument} has the category {cell!r} for {name!r}{where}, which the fit never saw. "
            f"It saw {listed or 'none'}.{suggestion(cell, list(map(str, labels)))}{cure}"
        )


def read_frame(data: Data, argument: str) -> Frame:
    """Any table as a DataFrame. A file's whole numbers and booleans get types of their own."""
    import pandas

    table = open_table(data.numpy() if isinstance(data, DeviceArray) else data)
    if not is_frame(table):
        if not isinstance(table, np.ndarray | list | tuple):
            raise InputError(
                f"{argument} must be a table or its path, got a {type(data).__name__}."
            )
        try:
            is_swapped = isinstance(table, np.ndarray) and not table.dtype.isnative
            table = pandas.DataFrame(np.array(table, np.float64) if is_swapped else table)
        except (TypeError, ValueError) as error:
            raise InputError(f"{argument} must have rows and columns: {error}") from None
    frame: Frame = table.to_frame() if table.ndim == 1 else table
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"{argument} has more than one column named {name!r}. Rename one.")
    if "problems" in frame.attrs and frame is not data:
        return with_own_types(frame)
    return frame


def with_own_types(frame: Frame) -> Frame:
    """The reader of text files gives every number as a float, and True and False as text."""
    types = {}
    for name, cells in frame.select_dtypes("float64").items():
        present = cells.dropna()
        if len(present) and (present.abs() < 2**53).all() and not (present % 1).any():
            types[name] = "int64" if len(present) == len(cells) else "Int64"
    typed = frame.astype(types)
    for name, cells in frame.select_dtypes(exclude="number").items():
        if cells.notna().any() and cells.dropna().isin(["True", "False"]).all():
            flags = cells.astype(object).map({"True": True, "False": False})
            typed[name] = flags.astype("boolean" if cells.hasnans else bool)
    return typed


def find_name(key: object, names: Sequence[Hashable], argument: str) -> Hashable:
    """The name that `key` is, or that reads the same as text."""
    texts = list(map(str, names))
    if isinstance(key, Hashable) and key in names:
        return names[names.index(key)]
    if str(key) in texts:
        return names[texts.index(str(key))]
    recased = [text for text in texts if text.casefold() == str(key).casefold().strip()]
    raise InputError(
        f"{argument} has the column {key!r}, which is not among {list(names)}."
        f"{suggestion(recased[0] if recased else key, texts)}"
    )


def check_column_count(count: int, whole: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"A TableFlow models up to {MAX_COLUMNS} columns, but the table has {whole:,}. "
            "Pass only some of them."
        )


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]
    left_out: tuple[Hashable, ...] = ()

    def __post_init__(self) -> None:
        check_column_count(len(self.columns), len(self.columns))
        if (symbols := sum(column.symbols for column in self.columns)) > MAX_SYMBOLS:
            raise InputError(
                f"The columns have {symbols:,} categories in all, and the limit is "
                f"{MAX_SYMBOLS:,}. Leave out some, or merge their rare categories."
            )

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def index(self, key: object, argument: str) -> int:
        name = find_name(key, [*self.names, *self.left_out], argument)
        if name not in self.names:
            raise InputError(f"{argument} has the column {key!r}, which the fit left out.")
        return self.names.index(name)

    def matched(self, data: Data, argument: str) -> Frame:
        """The table with the fit's names. One without names must have all the columns, in order."""
        import pandas

        is_row = isinstance(data, Mapping) and not any(map(np.ndim, data.values()))
        if isinstance(data, pandas.Series) and data.name not in self.names:
            is_row = bool(data.index.isin(self.names).any())
        frame = read_frame([dict(data)] if is_row else data, argument)  # type: ignore[call-overload]
        known = [*self.names, *self.left_out]
        if frame_names(frame) is None and frame.shape[1] and not set(frame) <= set(known):
            if frame.shape[1] != len(self.names):
                raise InputError(
                    f"{argument} must have {len(self.names)} columns, as in the fit, or name "
                    f"them, but has {frame.shape[1]} without names."
                )
            return frame.set_axis(self.names, axis=1)
        names = [find_name(name, known, argument) for name in frame]
        numeric = {column.name for column in self.columns if not isinstance(column, Categories)}
        raise_problems(frame.loc[:, [name in numeric for name in names]])
        return frame if names == list(frame) else frame.set_axis(names, axis=1)

    def unknown(self, rows: int) -> Cells:
        values = np.zeros((rows, len(self.columns), 3), np.float32)
        values[..., SYMBOL] = UNKNOWN
        return Cells(values, np.zeros(values.shape[:2]))

    def encode(self, frame: Frame, sees_missing: bool = False) -> tuple[Cells, list[Unreadable]]:
        """A cell that is absent or unreadable is unknown. So is a missing one, unless
        `sees_missing` and its column had some in training."""
        cells, unreadable = self.unknown(len(frame)), []
        for i, column in enumerate(self.columns):
            if column.name not in frame:
                continue
            series = frame[column.name]
            try:
                symbols, scores, widths, cells.log_factors[:, i] = column.encode(series)
            except TypeError as error:
                raise InputError(f"The column {column.name!r} cannot be read: {error}.") from None
            missing = series.isna().to_numpy()
            if len(bad := np.flatnonzero((symbols == UNKNOWN) & ~missing)):
                first = series.iloc[bad[:1]].tolist()[0]
                unreadable.append(Unreadable(column, len(bad), int(bad[0]), first))
            if sees_missing and column.has_missing:
                symbols = np.where(missing, column.missing, symbols)
            cells.values[:, i] = np.column_stack([symbols, scores, widths])
        return cells, unreadable

    def decode(self, values: Floats32) -> Frame:
        import pandas

        symbols, scores = values[..., SYMBOL].astype(np.intp), values[..., SCORE].astype(float)
        parts = [c.decode(symbols[:, i], scores[:, i]) for i, c in enumerate(self.columns)]
        return pandas.DataFrame(dict(zip(self.names, parts, strict=True)))

    def to_saved(self) -> tuple[Record, Arrays]:
        parts = [column.to_saved() for column in self.columns]
        arrays = {f"{i}.{name}": a for i, (_, own) in enumerate(parts) for name, a in own.items()}
        left_out = list(map(label_to_json, self.left_out))
        return {"columns": [record for record, _ in parts], "left_out": left_out}, arrays

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> "Schema":
        check_column_count(len(record["columns"]), len(record["columns"]))
        columns = tuple(
            Column.from_saved(own, {key.removeprefix(f"{i}."): a for key, a in arrays.items()})
            for i, own in enumerate(record["columns"])
        )
        return cls(columns, tuple(map(label_from_json, record["left_out"])))
