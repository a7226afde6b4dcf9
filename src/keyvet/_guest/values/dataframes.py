"""The values of pandas that cross by copy, each as a tag and plain parts. pandas is imported only when one is met."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from keyvet._guest.values import library_types
from keyvet._guest.values.library_types import Flattened

Column = tuple[Any, ...]


def is_table(value: object) -> bool:
    """Whether it is a DataFrame or a Series, which are the ones that can change."""
    pandas: Any = sys.modules.get("pandas")
    return type(value) in (getattr(pandas, "DataFrame", None), getattr(pandas, "Series", None))


def flatten(value: Any) -> Flattened | None:
    """Take apart a value of pandas. Gives None for all others."""
    if not str(type(value).__module__).startswith("pandas"):
        return None
    pandas = import_module("pandas")
    if type(value) is pandas.DataFrame:
        columns = (_flatten_column(value.iloc[:, at]) for at in range(value.shape[1]))
        return "DataFrame", [value.index, value.columns, *columns]
    if type(value) is pandas.Series:
        return "Series", [value.index, value.name, _flatten_column(value)]
    if isinstance(value, pandas.Index):
        return _flatten_index(pandas, value)
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return "ExtensionArray", [_flatten_column(value)]
    if isinstance(value, pandas.api.extensions.ExtensionDtype):
        return _flatten_dtype(pandas, value)
    return _flatten_scalar(pandas, value)


def _flatten_index(pandas: Any, index: Any) -> Flattened:
    if isinstance(index, pandas.RangeIndex):
        return "RangeIndex", [index.start, index.stop, index.step, index.name]
    if isinstance(index, pandas.MultiIndex):
        return "MultiIndex", [index.get_level_values(level) for level in range(index.nlevels)]
    frequency = index.freqstr if isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex) else None
    return "Index", [_flatten_column(index), index.name, frequency]


def _flatten_dtype(pandas: Any, dtype: Any) -> Flattened:
    if isinstance(dtype, pandas.CategoricalDtype):
        return "CategoricalDtype", [dtype.categories, dtype.ordered]
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return "DatetimeTZDtype", [dtype.unit, _zone_or_name(dtype.tz)]
    return "ExtensionDtype", [str(dtype)]


def _flatten_scalar(pandas: Any, value: Any) -> Flattened | None:
    if value is pandas.NaT:
        return "NaT", []
    if value is pandas.NA:
        return "NA", []
    if isinstance(value, pandas.Timestamp):
        return "Timestamp", [value.to_datetime64(), _zone_or_name(value.tz)]
    if isinstance(value, pandas.Timedelta):
        return "Timedelta", [value.to_timedelta64()]
    if isinstance(value, pandas.Period):
        return "Period", [value.ordinal, value.freqstr]
    if isinstance(value, pandas.Interval):
        return "Interval", [value.left, value.right, value.closed]
    return None


def _zone_or_name(zone: object) -> object:
    """A time zone itself if it can cross, and otherwise its name."""
    if zone is None or library_types.flatten(zone):
        return zone
    return str(zone)


def _flatten_column(values: Any) -> Column:
    """A column's pandas dtype, or None for one of numpy's, and then the parts of a numpy array."""
    numpy = import_module("numpy")
    if isinstance(values.dtype, numpy.dtype):
        return None, *library_types.flatten_array(numpy.asarray(values))
    return values.dtype, "|O", (len(values),), tuple(values)


def _build_array(pandas: Any, column: Column) -> Any:
    dtype, *parts = column
    array = library_types.build_array(*parts)
    if dtype is None:
        return array
    return pandas.array(list(array), dtype=dtype)


def _build_series(pandas: Any, index: Any, name: object, column: Column) -> Any:
    array = _build_array(pandas, column)
    return pandas.Series(array, index=index, name=name, dtype=array.dtype)  # or a column of objects gets a new type


def _build_frame(pandas: Any, index: Any, names: Any, *columns: Column) -> Any:
    places = pandas.RangeIndex(len(index))  # the real index may repeat a label
    series = {at: _build_series(pandas, places, None, column) for at, column in enumerate(columns)}
    frame = pandas.DataFrame(series, index=places)
    frame.index = index
    frame.columns = names
    return frame


def _build_index(pandas: Any, column: Column, name: object, frequency: str | None) -> Any:
    array = _build_array(pandas, column)
    index = pandas.Index(array, dtype=array.dtype, name=name, tupleize_cols=False)
    if frequency:
        return type(index)(index, freq=frequency)
    return index


def _build_timestamp(pandas: Any, moment: object, zone: object) -> Any:
    timestamp = pandas.Timestamp(moment)
    if zone is None:
        return timestamp
    return timestamp.tz_localize("UTC").tz_convert(zone)


# Each takes the pandas module first.
BUILDERS: dict[str, Callable[..., object]] = {
    "DataFrame": _build_frame,
    "Series": _build_series,
    "Index": _build_index,
    "RangeIndex": lambda pandas, start, stop, step, name: pandas.RangeIndex(start, stop, step, name=name),
    "MultiIndex": lambda pandas, *levels: pandas.MultiIndex.from_arrays(levels),
    "ExtensionArray": _build_array,
    "CategoricalDtype": lambda pandas, categories, ordered: pandas.CategoricalDtype(categories, ordered),
    "DatetimeTZDtype": lambda pandas, unit, zone: pandas.DatetimeTZDtype(unit, zone),
    "ExtensionDtype": lambda pandas, name: pandas.api.types.pandas_dtype(str.__str__(name)),
    "NaT": lambda pandas: pandas.NaT,
    "NA": lambda pandas: pandas.NA,
    "Timestamp": _build_timestamp,
    "Timedelta": lambda pandas, span: pandas.Timedelta(span),
    "Period": lambda pandas, ordinal, frequency: pandas.Period(ordinal=ordinal, freq=frequency),
    "Interval": lambda pandas, left, right, closed: pandas.Interval(left, right, closed),
}


def is_unchanged(table: Any, copy: Any) -> bool:
    """Whether a DataFrame or a Series is still the same as a copy that was made of it."""
    try:
        has_same_labels = all(ours.identical(theirs) for ours, theirs in zip(table.axes, copy.axes, strict=True))
        return has_same_labels and bool(table.equals(copy)) and (table.ndim > 1 or table.name == copy.name)
    except Exception:  # a cell may hold anything
        return False
