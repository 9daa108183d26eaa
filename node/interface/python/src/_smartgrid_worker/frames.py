"""The frames, series, indexes and scalars of pandas, by way of its public constructors."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

#: A series or a frame has an attribute for each of its labels.
_ADDRESSES = ("__array_interface__", "__array_struct__")


def _pandas() -> Any:
    import pandas

    return pandas


def _array(values: Any) -> Any:
    """pandas goes by an object's attributes, which a forged one could mimic."""
    import numpy

    if not isinstance(values, numpy.ndarray | _pandas().api.extensions.ExtensionArray):
        raise TypeError("it is not an array")
    return values


def _index(labels: Any) -> Any:
    if not isinstance(labels, _pandas().Index):
        raise TypeError("it is not an index")
    if any(name in labels for name in _ADDRESSES):
        raise TypeError("it has a label that NumPy would take for an address in memory")
    return labels


def _codes(codes: Any) -> Any:
    """A copy, which cannot be changed once it has been checked."""
    return _array(codes).copy()


def series(values: Any, index: Any, name: Any, attrs: Any) -> Any:
    built = _pandas().Series(_array(values), _index(index), values.dtype, name, copy=False)
    built.attrs = attrs
    return built


def frame(columns: list[Any], names: Any, index: Any, attrs: Any) -> Any:
    rows = _pandas().RangeIndex(len(index))
    numbered = {at: series(values, rows, None, {}) for at, values in enumerate(columns)}
    built = _pandas().DataFrame(numbered, index=rows)
    built.columns, built.index, built.attrs = _index(names), _index(index), attrs
    return built


def index(values: Any, name: Any, frequency: str | None) -> Any:
    built = _pandas().Index(_array(values), values.dtype, name=name, tupleize_cols=False)
    return built if frequency is None else type(built)(built, freq=frequency, name=name)


def multi_index(levels: list[Any], codes: list[Any], names: list[Any]) -> Any:
    levels, codes = list(map(_index, levels)), list(map(_codes, codes))
    return _pandas().MultiIndex(levels, codes, names=names, verify_integrity=True)


def categorical(codes: Any, categories: Any, is_ordered: bool) -> Any:
    return _pandas().Categorical.from_codes(_codes(codes), _index(categories), is_ordered)


def zoned_times(in_utc: Any, zone: Any) -> Any:
    return _pandas().DatetimeIndex(_array(in_utc)).tz_localize("UTC").tz_convert(zone).array


def typed(items: list[Any], dtype: str) -> Any:
    return _pandas().array(list(items), dtype=str(dtype))


def timestamp(in_utc: Any, zone: Any) -> Any:
    built = _pandas().Timestamp(in_utc)
    return built if zone is None else built.tz_localize("UTC").tz_convert(zone)


def timedelta(length: Any) -> Any:
    return _pandas().Timedelta(length)


def missing(is_time: bool) -> Any:
    return _pandas().NaT if is_time else _pandas().NA


def range_index(steps: range, name: Any) -> Any:
    return _pandas().RangeIndex.from_range(steps, name)


def interval(left: Any, right: Any, closed: str) -> Any:
    return _pandas().Interval(left, right, closed)


def period(ordinal: int, frequency: str) -> Any:
    return _pandas().Period(ordinal=ordinal, freq=frequency)


BUILDERS: list[Callable[..., Any]] = [
    *(series, frame, index, multi_index, categorical, zoned_times),
    *(typed, timestamp, timedelta, missing, range_index, interval, period),
]


def _values(column: Any) -> Any:
    return (
        column.to_numpy() if isinstance(column.dtype, sys.modules["numpy"].dtype) else column.array
    )


def _reduce_array(pandas: Any, values: Any) -> Any:
    if type(values) is pandas.Categorical:
        return categorical, (values.codes, values.categories, values.ordered)
    if isinstance(values.dtype, pandas.DatetimeTZDtype):
        return zoned_times, (values.tz_convert(None).to_numpy(), values.tz)
    items = values.tolist()
    for name in (str(values.dtype), f"{values.dtype}[{getattr(values.dtype, 'storage', '')}]"):
        with suppress(Exception):
            if (again := typed(items, name)).dtype == values.dtype and again.equals(values):
                return typed, (items, name)
    return None


def reduce(value: Any) -> Any:
    """How to pickle a value, if it is one of these."""
    pandas, kind = sys.modules.get("pandas"), type(value)
    if pandas is None or not kind.__module__.startswith("pandas"):
        return None
    if kind in (pandas.DataFrame, pandas.Series) and not value.flags.allows_duplicate_labels:
        return None
    if kind is pandas.DataFrame:
        columns = [_values(column) for _, column in value.items()]
        return frame, (columns, value.columns, value.index, value.attrs)
    if kind is pandas.Series:
        return series, (_values(value), value.index, value.name, value.attrs)
    if kind is pandas.MultiIndex:
        return multi_index, (list(value.levels), list(value.codes), list(value.names))
    if kind is pandas.RangeIndex:
        return range_index, (range(value.start, value.stop, value.step), value.name)
    if isinstance(value, pandas.Index):
        step = None if kind is pandas.PeriodIndex else getattr(value, "freq", None)
        with suppress(ValueError):
            if step is None or pandas.tseries.frequencies.to_offset(step.freqstr) == step:
                return index, (_values(value), value.name, step and step.freqstr)
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return _reduce_array(pandas, value)
    if value is pandas.NaT or value is pandas.NA:
        return missing, (value is pandas.NaT,)
    if kind is pandas.Timestamp:
        return timestamp, (value.to_datetime64(), value.tz)
    if kind is pandas.Timedelta:
        return timedelta, (value.to_timedelta64(),)
    if kind is pandas.Interval:
        return interval, (value.left, value.right, value.closed)
    if kind is pandas.Period:
        return period, (value.ordinal, value.freqstr)
    return None
