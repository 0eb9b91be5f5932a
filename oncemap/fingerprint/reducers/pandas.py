"""pandas: frames by their columns and axes, whatever their blocks and caches."""

from typing import Any

import numpy as np

from oncemap.fingerprint.reducers.parts import Parts, hide, without

_INTERNAL = ("_mgr", "_item_cache", "_flags", "_is_copy", "_cache", "_cacher", "_references", "_typ", "_metadata")
_ACCESSORS = ("str", "dt", "cat", "plot", "sparse", "list", "struct")


def _values(column: Any) -> Any:
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
    return column.to_numpy() if plain else column.array


def _labelled(data: Any, **members: Any) -> Parts:
    unique = not data.flags.allows_duplicate_labels
    return without(data, (*_INTERNAL, *_ACCESSORS), index=data.index, unique_labels=unique, **members)


def _frame(frame: Any) -> Parts:
    return _labelled(frame, columns=frame.columns, values=[_values(column) for _, column in frame.items()])


def _index(index: Any) -> Parts:
    if hasattr(index, "levels"):
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        return Parts({"values": levels}, hide(index, ["levels", "codes"]))
    values = range(index.start, index.stop, index.step) if type(index).__name__ == "RangeIndex" else _values(index)
    return Parts({"name": index.name, "values": values, "freq": getattr(index, "freq", None)})


def _masked(array: Any) -> Parts:
    return Parts({"dtype": array.dtype, "missing": array._mask, "values": array._data[~array._mask]})


def _backed(array: Any) -> Parts:
    return Parts({"dtype": array.dtype, "values": array._ndarray, "freq": getattr(array, "_freq", None)})


def _dtype(kind: Any) -> Parts:
    names = ("categories", "ordered", "tz", "storage", "pyarrow_dtype", "subtype", "closed", *kind._metadata)
    return Parts({"text": str(kind)} | {name: getattr(kind, name, None) for name in names})


REDUCERS = {
    "pandas.DataFrame": _frame,
    "pandas.Series": lambda series: _labelled(series, values=_values(series)),
    "pandas.Index": _index,
    **{f"pandas.{name}": lambda part: without(part, ["_cache"]) for name in ("BaseGroupBy", "BaseGrouper", "Grouping")},
    "pandas.BaseMaskedArray": _masked,
    "pandas.NDArrayBackedExtensionArray": _backed,
    "pandas.ArrowExtensionArray": lambda array: Parts({"dtype": array.dtype, "values": array.__arrow_array__()}),
    "pandas.ExtensionArray": lambda array: without(array, ["_cache", "_readonly"]),
    "pandas.ExtensionDtype": _dtype,
}
