"""Column names, categories and pandas types as JSON, and back."""

import datetime
import decimal
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tsnn_lab.base import Frame, Record


def label_to_json(label: object) -> object:
    """Raises a TypeError for an object that a file cannot hold."""
    import pandas

    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    if isinstance(label, float) and not math.isfinite(label):
        return {"float": str(label)}
    if label is None or type(label) in (str, bool, int, float):
        return label
    if isinstance(label, tuple):
        return {"tuple": [label_to_json(part) for part in label]}
    if isinstance(label, pandas.Interval):
        return {
            "interval": [label_to_json(part) for part in (label.left, label.right, label.closed)]
        }
    if isinstance(label, pandas.Period):
        return {"period": [str(label), label.freqstr]}
    if isinstance(label, datetime.timedelta):
        return {"duration": pandas.Timedelta(label).isoformat()}
    if isinstance(label, decimal.Decimal):
        return {"decimal": str(label)}
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    for tag in ("datetime", "date", "time"):
        if isinstance(label, getattr(datetime, tag)):
            return {tag: label.isoformat()}
    raise TypeError(f"{type(label).__name__} objects")


def label_from_json(saved: object) -> Hashable:
    import pandas

    if isinstance(saved, Hashable):
        return saved
    if not isinstance(saved, dict):
        raise ValueError(f"{saved!r} is no name or category.")
    readers: dict[str, Callable[[Any], Hashable]] = {
        "float": float,
        "tuple": lambda parts: tuple(map(label_from_json, parts)),
        "interval": lambda parts: pandas.Interval(*map(label_from_json, parts)),
        "period": lambda parts: pandas.Period(*parts),
        "duration": pandas.Timedelta,
        "decimal": decimal.Decimal,
        "bytes": bytes.fromhex,
        "datetime": pandas.Timestamp,
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
    }
    [(tag, content)] = saved.items()
    return readers[tag](content)


def dtype_to_json(dtype: Any) -> Record:
    import pandas

    if isinstance(dtype, pandas.CategoricalDtype):
        return {
            "name": "category",
            "categories": [label_to_json(label) for label in dtype.categories],
            "of": dtype_to_json(dtype.categories.dtype),
            "ordered": bool(dtype.ordered),
        }
    # Arrow's text has the name of another type.
    is_arrow_text = isinstance(dtype, pandas.ArrowDtype) and str(dtype) == "string[pyarrow]"
    return {"name": "utf8[pyarrow]" if is_arrow_text else str(dtype)}


def with_dtype(values: Frame, saved: Record) -> Frame:
    """A Series with the saved type. It keeps its own if pandas cannot make that from its name."""
    import pandas

    if saved["name"] == "category":
        labels = pandas.Series([label_from_json(c) for c in saved["categories"]], dtype=object)
        categories = pandas.Index(with_dtype(labels, saved["of"]))
        return values.astype(pandas.CategoricalDtype(categories, saved["ordered"]))
    try:
        dtype = pandas.api.types.pandas_dtype(saved["name"])
    except (TypeError, NotImplementedError):
        return values
    # Before pandas 3, "str" is NumPy's text, which has no missing value. Nor have its integers.
    if isinstance(dtype, np.dtype) and (
        dtype.kind == "U" or (dtype.kind in "biu" and values.isna().any())
    ):
        return values
    return values.astype(dtype)
