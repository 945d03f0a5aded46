"""Columns of numbers, dates, times and durations as float64, and back in their own type."""

import contextlib
import datetime
import decimal
import re
import warnings
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import AnyArray, DataWarning, Floats, Frame, Record, warn
from tsnn_lab.recipes.table._labels import dtype_to_json, with_dtype

_FORM_OF_CONTENT = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float"), "number"),
    **dict.fromkeys(("datetime", "datetime64"), "datetime"),
    **dict.fromkeys(("timedelta", "timedelta64"), "duration"),
    **{form: form for form in ("decimal", "date", "time", "period")},
}
FORMS = {*_FORM_OF_CONTENT.values(), "text"}
_UNGUESSED = (
    *("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"),
    *(
        date + time
        for date in ("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y")
        for time in ("", " %H:%M", " %H:%M:%S")
    ),
)
"""The formats of text that pandas does not find by itself."""
_MISGUESSED = re.compile(r"%Y\.%m$|%Y.?%d")


@dataclass(frozen=True)
class Units:
    """A date becomes its microseconds since 1970 on the local clock, or its months since then."""

    form: str
    """"number", "decimal", "datetime", "date", "time", "period", "duration", or "text" of dates."""
    dtype: Record
    pattern: str = ""
    """The `strftime` format of text, or the frequency of periods."""
    zone: str = ""
    months: str = ""
    """"start" or "end" if every date is at that end of a month."""

    @classmethod
    def of(cls, cells: Frame) -> "Units | None":
        """For a Series without missing cells. None if it holds no numbers, dates or the like."""
        import pandas

        dtype = dtype_to_json(cells.dtype)
        is_plain = cells.dtype.kind in "iufmM" and "pyarrow" not in dtype["name"]
        content = pandas.api.types.infer_dtype(cells if is_plain else cells.astype(object))
        if content == "string":
            pattern = _date_pattern(cells)
            return (
                cls("text", dtype, pattern, "UTC" * ("%z" in pattern))._in_months(cells)
                if pattern
                else None
            )
        if (form := _FORM_OF_CONTENT.get(content)) is None:
            return None
        first = cells.iloc[0]
        zone = str(first.tzinfo or "") if form == "datetime" and hasattr(first, "tzinfo") else ""
        zone = zone.removeprefix("tzfile('").removesuffix("')").split("zoneinfo/")[-1]
        units = cls(form, dtype, first.freqstr if form == "period" else "", zone)
        return units._in_months(cells) if form in ("datetime", "date", "period") else units

    def _in_months(self, cells: Frame) -> "Units":
        stamps = self._stamps(cells.drop_duplicates())
        if (stamps == stamps.normalize()).all():
            for side in ("start", "end"):
                if getattr(stamps, f"is_month_{side}").all():
                    return replace(self, months=side)
        return self

    @property
    def is_time(self) -> bool:
        return self.form not in ("number", "decimal")

    @property
    def float_type(self) -> type[np.floating]:
        """The precision in which the source keeps its numbers."""
        name = self.dtype["name"].lower()
        single = "float32" in name or name == "float[pyarrow]"
        return np.float16 if name == "float16" else np.float32 if single else np.float64

    def to_numbers(self, cells: Frame) -> Floats:
        """NaN where a cell is missing, or cannot be read in these units."""
        import pandas

        if not self.is_time:
            if cells.dtype.kind not in "biuf":
                cells = pandas.to_numeric(cells.astype(object), errors="coerce")
            with np.errstate(over="ignore"):
                values = cells.to_numpy(np.float64, na_value=np.nan).astype(self.float_type)
            return np.asarray(values, np.float64)
        if cells.dtype.kind in "biuf":
            return np.full(len(cells), np.nan)
        if self.form in ("duration", "time"):
            cells = cells.astype(object).map(_as_duration) if self.form == "time" else cells
            return _microseconds(pandas.TimedeltaIndex(pandas.to_timedelta(cells, errors="coerce")))
        stamps = self._stamps(cells)
        if not self.months:
            return _microseconds(stamps)
        day = (stamps.day - (self.months == "start")) / stamps.days_in_month
        months = (stamps.year - 1970) * 12 + stamps.month - 1 - (self.months == "end") + day
        return np.asarray(months, np.float64)

    def _stamps(self, cells: Frame) -> Frame:
        """A DatetimeIndex without a time zone."""
        import pandas

        if isinstance(cells.dtype, pandas.PeriodDtype):
            cells = cells.dt.to_timestamp()
        if cells.dtype.kind == "M" and not isinstance(cells.dtype, pandas.ArrowDtype):
            stamps = pandas.DatetimeIndex(cells)
            return (
                stamps.tz_convert(self.zone) if stamps.tz and self.zone else stamps
            ).tz_localize(None)
        codes, distinct = pandas.factorize(cells.astype(object))
        found = np.full(len(distinct) + 1, np.datetime64("NaT"), "M8[us]")
        if self.form == "text":
            read = pandas.to_datetime(distinct, format=self.pattern, errors="coerce", utc=True)
            found[:-1] = read.tz_localize(None).as_unit("us")
        for i in np.flatnonzero(np.isnat(found[:-1])):
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                found[i] = self._stamp(distinct[i])
        return pandas.DatetimeIndex(found[codes])

    def _stamp(self, cell: object) -> AnyArray:
        import pandas

        if isinstance(cell, int | float | np.number):
            raise TypeError("a number is no date")
        stamp = cell.to_timestamp() if isinstance(cell, pandas.Period) else pandas.Timestamp(cell)
        stamp = stamp.tz_convert(self.zone) if stamp.tz and self.zone else stamp
        return np.asarray(stamp.tz_localize(None).to_datetime64(), "M8[us]")

    def to_values(self, numbers: Floats) -> Frame:
        """A Series of floats, durations or dates, for figures that need not be valid cells."""
        import pandas

        if not self.is_time:
            return pandas.Series(numbers)
        missing, numbers = np.isnan(numbers), np.nan_to_num(numbers)
        if self.months:
            month = np.floor(numbers).astype(np.int64) + (self.months == "end")
            start, end = ((month + i).astype("M8[M]").astype("M8[D]").astype(int) for i in (0, 1))
            numbers = (start + numbers % 1 * (end - start) - (self.months == "end")) * 86_400e6
        ticks = np.round(numbers).astype(np.int64)
        kind = "m8[us]" if self.form in ("duration", "time") else "M8[us]"
        values = pandas.Series(ticks.astype(kind)).mask(missing)
        if self.zone:
            summer = np.ones(len(values), bool)
            return values.dt.tz_localize(self.zone, ambiguous=summer, nonexistent="shift_forward")
        return values

    def to_cells(self, numbers: Floats) -> Frame:
        """A Series like the source. NaN stands for a missing cell."""
        import pandas

        if "int" in (name := self.dtype["name"].lower()):
            # The largest 64-bit integers round up to floats that are out of range.
            numbers = np.minimum(numbers, np.nextafter(2.0 ** (63 + name.startswith("u")), 0))
        values = self.to_values(numbers)
        if self.form == "text":
            values = values.dt.strftime(self.pattern)
        elif self.form == "date":
            values = values.dt.date
        elif self.form == "time":
            values = (pandas.Timestamp(0) + values).dt.time
        elif self.form == "period":
            values = values.dt.to_period(self.pattern)
        elif self.form == "decimal":
            values = values.astype(object).map(lambda x: decimal.Decimal(str(x)))
        if self.form in ("text", "date", "time", "decimal"):
            values = values.astype(object).where(~np.isnan(numbers), None)
        return with_dtype(values, self.dtype)


def _microseconds(times: Frame) -> Floats:
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8)


def _as_duration(cell: object) -> object:
    """A time of day as text that pandas reads as the time since midnight."""
    if isinstance(cell, str):
        with contextlib.suppress(ValueError):
            cell = datetime.time.fromisoformat(cell)
    return cell.strftime("%H:%M:%S.%f") if isinstance(cell, datetime.time) else None


def _date_pattern(texts: Frame) -> str:
    """The format in which all of these are dates or times, or "" if there is none."""
    import pandas
    from pandas.tseries.api import guess_datetime_format

    distinct = texts.drop_duplicates().astype(object)
    with warnings.catch_warnings(action="ignore"):  # about the order of day and month
        guesses = [
            guess_datetime_format(text, dayfirst=dayfirst) or ""
            for text in distinct.head(3)
            if len(text) < 50 and not text.isdecimal()
            for dayfirst in ("." in text[:3], "." not in text[:3])
        ]
    # pandas also takes 2020.5 for a month, and would put the day first after a year.
    dated = [p for p in guesses if "%Y" in p and {*"mbB"} & {*p} and not _MISGUESSED.match(p)]

    def fits(pattern: str) -> bool:
        return all(
            pandas.to_datetime(part, format=pattern, errors="coerce", utc=True).notna().all()
            for part in (distinct.head(3), distinct)
        )

    pattern = next(filter(fits, dict.fromkeys([*dated, *_UNGUESSED])), "")
    swapped = re.sub(r"^(%[dm])(.)(%[dm])", r"\3\2\1", pattern)
    if swapped != pattern and len(distinct) > 1 and fits(swapped):
        warn(
            f"Dates such as {distinct.iloc[0]!r} in the column {texts.name!r} can have the day or "
            f"the month first, and are read as {pattern}. To be sure, write the year first.",
            DataWarning,
        )
    return pattern
