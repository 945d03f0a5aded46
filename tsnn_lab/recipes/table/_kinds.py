"""Decides what each column of a table is, and which to leave out."""

import contextlib
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import DataWarning, Floats, Frame, Indices, InputError, check_choice, warn
from tsnn_lab.data import find_point_masses
from tsnn_lab.recipes.table._columns import Categories, Column, Numbers
from tsnn_lab.recipes.table._labels import dtype_to_json, label_to_json
from tsnn_lab.recipes.table._rules import fixes
from tsnn_lab.recipes.table._schema import MAX_CATEGORIES, Schema, check_column_count, find_name
from tsnn_lab.recipes.table._scores import Rounding, ScoreMap
from tsnn_lab.recipes.table._units import Units

KINDS = ("real", "whole", "category", "boolean", "date", "omit")
_FEW_VALUES, _ROWS_PER_VALUE = 32, 8
"""A column with so few numbers, each so often on average, has a symbol for each."""
_FEW_TO_FIX = 128
"""With up to so many numbers, a column gets a symbol for each if it fixes a category."""
_FEWEST_IDENTIFIERS = 20
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|index|key|uid|row)|Unnamed: 0)|.*[a-z](Id|ID)")
_NEAR_MISSES = {
    r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}([ T].*)?": "dates that are not all valid in one format",
    r"[$€£]?\s?[-+]?\d[\d.,]*\s?\D{0,6}": "numbers that are text or have a unit",
}
_LARGEST = 1e300
_MAX_TENTS = 40


class _UnusableError(Exception):
    """Says what a column holds, if that cannot be modelled."""


@dataclass(frozen=True)
class _Tally:
    """A column's distinct values, and which of them each row has; -1 stands for missing."""

    name: Hashable
    cells: Frame
    codes: Indices
    distinct: Frame
    units: Units | None
    """None for categories."""
    kind: str | None
    """What the user said that it is."""

    @property
    def counts(self) -> Floats:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.distinct)).astype(float)

    @property
    def missing_counts(self) -> Floats:
        missing = np.count_nonzero(self.codes < 0)
        return np.full(int(missing > 0), missing, float)

    @property
    def is_short_list(self) -> bool:
        count, rows = len(self.distinct), self.counts.sum()
        is_short = count <= _FEW_VALUES and rows >= _ROWS_PER_VALUE * count and self.kind != "real"
        return bool(self.units is None or count == 1 or is_short)


def infer_schema(frame: Frame, kinds: Mapping[Hashable, str]) -> Schema:
    """`kinds` has what the user said of some columns."""
    said = {
        find_name(name, list(frame), "kinds"): check_choice(f"kinds[{name!r}]", kind, KINDS)
        for name, kind in kinds.items()
    }
    tallies: list[_Tally] = []
    left_out: dict[Hashable, str] = {}
    for name, cells in frame.items():
        kind, problem = said.get(name), frame.attrs.get("problems", {}).get(name)
        if problem and kind not in ("category", "omit"):
            raise InputError(f"{problem} To keep it as text, pass kinds={{{name!r}: 'category'}}.")
        try:
            tallies += [_tally(name, cells, kind)] if kind != "omit" else []
        except _UnusableError as unusable:
            if kind is not None:
                raise InputError(
                    f"kinds calls {name!r} {kind!r}, but it holds {unusable}."
                ) from None
            left_out[name] = str(unusable)
        check_column_count(len(tallies), frame.shape[1])
    reasons = ", ".join(f"{name!r} ({reason})" for name, reason in left_out.items())
    if not tallies:
        raise InputError(f"The table has no column to model. {reasons and f'It has {reasons}.'}")
    if left_out:
        warn(
            f"Left out the columns {reasons}. To silence this, say what each is, as in "
            f"kinds={{{next(iter(left_out))!r}: 'omit'}}.",
            DataWarning,
        )
    lists = [tally for tally in tallies if tally.is_short_list]
    columns = [_column(t, t.is_short_list or _is_in_a_rule(t, lists)) for t in tallies]
    modelled = {tally.name for tally in tallies}
    return Schema(tuple(columns), tuple(name for name in frame if name not in modelled))


def _tally(name: Hashable, cells: Frame, kind: str | None) -> _Tally:
    import pandas

    present = cells.dropna()
    is_declared = isinstance(cells.dtype, pandas.CategoricalDtype)
    if kind in ("category", "boolean") or (kind is None and (is_declared or present.empty)):
        return _category_tally(name, cells, kind)
    present = present.astype(object) if is_declared else present
    units = Units.of(present)
    if kind in ("real", "whole") and (units is None or units.form == "text"):
        units = Units("number", {"name": "float64"})
    if units is None and kind is None:
        return _category_tally(name, cells, kind)
    if units is None or present.empty or (kind and units.is_time != (kind == "date")):
        raise _UnusableError(f"cells such as {cells.dropna().head(1).tolist() or [None]}")
    x = units.to_numbers(cells)
    for row in np.flatnonzero(~(np.abs(x) < _LARGEST) & cells.notna().to_numpy())[:1]:
        raise InputError(
            f"The column {name!r} has {cells.iloc[row : row + 1].tolist()[0]!r} in row {row} "
            "(counting from 0), which is no finite number. Correct such cells, or empty them."
        )
    codes, distinct = pandas.factorize(x + 0.0, sort=True)
    is_whole = not units.is_time and not (distinct % 1).any()
    if kind == "whole" and not is_whole:
        raise _UnusableError(f"numbers such as {distinct[(distinct % 1).argmax()]:g}")
    if kind is None and is_whole and distinct.tolist() == [0, 1]:
        return _category_tally(name, cells, "boolean")
    if kind is None and is_whole and _are_identifiers(name, distinct, len(present)):
        raise _UnusableError("identifiers")
    if kind == "real" and is_whole and "float" not in units.dtype["name"].lower():
        units = replace(units, dtype={"name": "float64"})
    return _Tally(name, cells, codes, distinct, units, kind)


def _are_identifiers(name: Hashable, distinct: Floats, rows: int) -> bool:
    """Whole numbers that never repeat, and that count the rows or are named as identifiers."""
    if len(distinct) < max(rows, _FEWEST_IDENTIFIERS):
        return False
    counts_rows = np.ptp(distinct) < 2 * rows and (abs(distinct[0]) <= 5 or rows >= 300)
    return bool(counts_rows or _IDENTIFIER.fullmatch(str(name)))


def _category_tally(name: Hashable, cells: Frame, kind: str | None) -> _Tally:
    import pandas

    try:
        codes, distinct = pandas.factorize(cells)
    except (TypeError, NotImplementedError):
        raise _UnusableError("lists or other containers") from None
    count, rows = len(distinct), np.count_nonzero(codes >= 0)
    is_declared = kind is not None or isinstance(cells.dtype, pandas.CategoricalDtype)
    is_unique = count > rows / 2 and count >= _FEWEST_IDENTIFIERS
    if is_unique and not is_declared:
        raise _UnusableError(_unique_text(cells.dropna()))
    if count > (most := 2 if kind == "boolean" else MAX_CATEGORIES):
        raise _UnusableError(f"{count:,} different values, and the limit is {most:,}")
    with contextlib.suppress(TypeError):  # labels of mixed types have no order
        codes, distinct = pandas.factorize(cells, sort=True)
    try:
        labels = [label.item() if isinstance(label, np.generic) else label for label in distinct]
        label_to_json(tuple(labels)), dtype_to_json(cells.dtype)
    except TypeError as error:
        raise _UnusableError(error) from None
    return _Tally(name, cells, codes, labels, None, kind)


def _unique_text(cells: Frame) -> str:
    """What a column seems to be, whose values are nearly all different."""
    texts = cells.head(100).astype(str)
    example = repr(texts.iloc[0][:30])
    for pattern, what in _NEAR_MISSES.items():
        if texts.str.fullmatch(pattern).mean() > 0.5:
            return f"{what}, such as {example}"
    return f"identifiers or free text, such as {example}"


def _is_in_a_rule(numbers: _Tally, lists: list[_Tally]) -> bool:
    """Whether a category fixes these numbers, or they fix one. Only symbols can be in a rule."""
    count = len(numbers.distinct)
    if count > min(MAX_CATEGORIES, len(numbers.codes) / 4) or numbers.kind == "real":
        return False
    return any(
        (len(other.distinct) >= count and fixes(other.codes, numbers.codes))
        or (count <= _FEW_TO_FIX and fixes(numbers.codes, other.codes))
        for other in lists
    )


def _column(tally: _Tally, has_a_symbol_each: bool) -> Column:
    units, distinct, counts, missing = (
        tally.units,
        tally.distinct,
        tally.counts,
        tally.missing_counts,
    )
    kind = "constant" if len(distinct) <= 1 else tally.kind
    if units is None:
        kind = kind or ("boolean" if all(isinstance(x, bool) for x in distinct) else "category")
        dtype = dtype_to_json(tally.cells.dtype)
        counts = np.r_[counts, missing]
        return Categories(tally.name, kind, counts, bool(len(missing)), tuple(distinct), dtype)
    is_mass = np.ones(len(distinct), bool)
    if not has_a_symbol_each:
        is_mass = np.isin(distinct, find_point_masses(distinct[tally.codes[tally.codes >= 0]]))
    if np.count_nonzero(~is_mass) < 2:
        is_mass[:] = True
    # Where every number has a symbol, the map still gives each its score.
    mapped = is_mass if is_mass.all() else ~is_mass
    rounding = Rounding.of(distinct[mapped], float(np.finfo(units.float_type).eps), units.is_time)
    rounding = Rounding() if tally.kind == "real" and rounding.is_whole else rounding
    score_map = ScoreMap.of(distinct[mapped], counts[mapped], rounding.step, distinct[~mapped])
    others = counts[~is_mass].sum()
    most_tents = min(int(mapped.sum()) + 1, _MAX_TENTS)
    tents = int(np.clip(np.sqrt(others) / 1.5, 3, most_tents)) if others else 0
    return Numbers(
        tally.name,
        kind or ("date" if units.is_time else "whole" if rounding.is_whole else "real"),
        np.r_[counts[is_mass], others, missing],
        bool(len(missing)),
        units,
        distinct[is_mass],
        (float(distinct[mapped][0]), float(distinct[mapped][-1])),
        rounding,
        score_map,
        tents,
    )
