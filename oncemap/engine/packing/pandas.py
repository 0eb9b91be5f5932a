"""How pandas' values are packed: array by array, since a frame that passes through Arrow whole loses too much."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from oncemap.engine.packing.packer import Packer
from oncemap.engine.packing.plain import Kind, Unstorable, by_parts


def _values(column: Any) -> Any:
    """pandas hands out read-only views of writable columns."""
    return np.array(column) if isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM" else column.array


def _labelled(data: Any, attrs: dict[Any, Any], duplicates: bool) -> Any:
    data.attrs, data.flags.allows_duplicate_labels = attrs, duplicates
    return data


def _pack_frame(packer: Packer, frame: Any) -> list[Any]:
    columns = [packer.at(f"[{name!r}]", _values(column)) for name, column in frame.items()]
    labels = [packer.at(f".{name}", getattr(frame, name)) for name in ("index", "columns", "attrs")]
    return [*labels, frame.flags.allows_duplicate_labels, *columns]


def _frame(index: Any, names: Any, attrs: dict[Any, Any], duplicates: bool, *columns: Any) -> Any:
    series = {place: pd.Series(values, dtype=values.dtype, copy=False) for place, values in enumerate(columns)}
    frame = pd.DataFrame(series, index=pd.RangeIndex(len(index)), copy=False)
    frame.index, frame.columns = index, names
    return _labelled(frame, attrs, duplicates)


def _series(values: Any, index: Any, name: Any, attrs: dict[Any, Any], duplicates: bool) -> Any:
    return _labelled(pd.Series(values, index, values.dtype, name, copy=False), attrs, duplicates)


def _index(values: Any, name: Any) -> Any:
    return pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False, copy=False)


def _regular(index: Any) -> list[Any]:
    if index.freq is not None and pd.tseries.frequencies.to_offset(index.freqstr) != index.freq:
        raise Unstorable(f" has the frequency {index.freq!r}, which has no name")
    return [index.array, index.freqstr, index.name]


def _zone_parts(zone: Any) -> Any:
    """pandas 2 takes its zones from pytz, and they go by their names."""
    return getattr(zone, "zone", None) or zone if type(zone).__module__.startswith("pytz") else zone


def _zone(parts: Any) -> Any:
    return import_module("pytz").timezone(parts) if isinstance(parts, str) else parts


def _datetimes(values: Any, zone: Any) -> Any:
    array = pd.array(values, copy=False)
    return array.tz_localize("UTC").tz_convert(_zone(zone)) if zone else array


def _timestamp(value: Any, zone: Any) -> Any:
    return pd.Timestamp(value).tz_localize("UTC").tz_convert(_zone(zone)) if zone else pd.Timestamp(value)


def _text(values: Any, storage: str, nan: bool) -> Any:
    dtype = pd.StringDtype(storage, na_value=np.nan) if nan else pd.StringDtype(storage)
    return pd.array(values, dtype) if isinstance(values, np.ndarray) else dtype.__from_arrow__(values)


def _text_kind(values: Callable[[Any], Any]) -> Kind:
    return by_parts(lambda array: [values(array), array.dtype.storage, array.dtype.na_value is not pd.NA], _text)


def _masked_parts(array: Any) -> list[Any]:
    return [np.array(array._data), np.array(array._mask)]


KINDS = {
    "pandas.DataFrame": Kind(_pack_frame, lambda unpacker, *packed: _frame(*map(unpacker.unpack, packed))),
    "pandas.Series": by_parts(
        lambda data: [_values(data), data.index, data.name, data.attrs, data.flags.allows_duplicate_labels], _series
    ),
    "pandas.Index": by_parts(lambda index: [_values(index), index.name], _index, family=True),
    "pandas.RangeIndex": by_parts(
        lambda index: [index.start, index.stop, index.step, index.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "pandas.MultiIndex": by_parts(
        lambda index: [list(index.levels), list(index.codes), index.sortorder, list(index.names)],
        lambda *parts: pd.MultiIndex(*parts, verify_integrity=False),
    ),
    "pandas.Categorical": by_parts(
        lambda array: [np.array(array.codes), array.categories, array.ordered], pd.Categorical.from_codes
    ),
    "pandas.DatetimeIndex": by_parts(_regular, lambda values, freq, name: pd.DatetimeIndex(values, freq, name=name)),
    "pandas.TimedeltaIndex": by_parts(
        _regular, lambda values, freq, name: pd.TimedeltaIndex(values, freq=freq, name=name)
    ),
    "pandas.DatetimeArray": by_parts(lambda array: [np.array(array._ndarray), _zone_parts(array.tz)], _datetimes),
    "pandas.TimedeltaArray": by_parts(lambda array: [np.array(array)], lambda values: pd.array(values, copy=False)),
    "pandas.PeriodArray": by_parts(
        lambda array: [np.array(array.asi8), array.dtype.name],
        lambda ordinals, dtype: pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(dtype)),
    ),
    "pandas.IntervalArray": by_parts(
        lambda array: [array.left, array.right, array.closed], pd.arrays.IntervalArray.from_arrays
    ),
    "pandas.SparseArray": by_parts(
        lambda array: [np.array(array.to_dense()), array.fill_value, array.kind],
        lambda values, fill, kind: pd.arrays.SparseArray(values, fill_value=fill, kind=kind, dtype=values.dtype),
    ),
    "pandas.IntegerArray": by_parts(_masked_parts, pd.arrays.IntegerArray),
    "pandas.FloatingArray": by_parts(_masked_parts, pd.arrays.FloatingArray),
    "pandas.BooleanArray": by_parts(_masked_parts, pd.arrays.BooleanArray),
    "pandas.StringArray": _text_kind(lambda array: array.to_numpy(object, na_value=None)),
    "pandas.ArrowStringArray": _text_kind(lambda array: array.__arrow_array__()),
    "pandas.ArrowExtensionArray": by_parts(lambda array: [array.__arrow_array__()], pd.arrays.ArrowExtensionArray),
    "pandas.Timestamp": by_parts(lambda value: [value.asm8, _zone_parts(value.tz)], _timestamp),
    "pandas.Timedelta": by_parts(lambda value: [value.asm8], pd.Timedelta),
    "pandas.Period": by_parts(
        lambda value: [value.ordinal, value.freqstr], lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq)
    ),
    "pandas.Interval": by_parts(lambda value: [value.left, value.right, value.closed], pd.Interval),
    "pandas.NAType": by_parts(lambda value: [], lambda: pd.NA),
    "pandas.NaTType": by_parts(lambda value: [], lambda: pd.NaT),
}
