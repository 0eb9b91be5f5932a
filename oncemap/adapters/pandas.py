"""pandas frames. Arrow cannot hold all that a frame does, so what a map leaves alone is taken from the frame itself."""

from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError
from oncemap._extras import require
from oncemap.adapters.untouched import Untouched
from oncemap.cache import Manifest
from oncemap.table import decoder, formats, from_columns, no_columns


def without_index(frame: Any) -> Any:
    _check(frame)
    return frame.reset_index(drop=True)


def to_table(frame: Any, types: pa.Schema) -> pa.Table:
    """The named levels of the index, unless a column has that name, and then the columns."""
    _check(frame)
    if twice := [name for name in frame.index.names if name is not None and frame.index.names.count(name) > 1]:
        raise InputError(f"the index has more than one level named {twice[0]!r}. Rename them, as with .rename_axis().")
    levels = {
        name: frame.index.get_level_values(number).to_series()
        for number, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    }
    columns = levels | dict(frame.items())
    return from_columns(columns, "Convert it, as with .astype(str)", types) if columns else no_columns(len(frame))


def flattened(frame: Any) -> Any:
    """With text for each column's name, and a name for each level of the index that does more than number the rows."""
    names, index = list(map(_as_text, frame.columns)), frame.index
    if index.names == [None] and index.dtype.kind in "iu":
        return frame.set_axis(names, axis=1)
    unnamed = ["index"] if index.nlevels == 1 else [f"level_{number}" for number in range(index.nlevels)]
    levels = [default if name is None else str(name) for name, default in zip(index.names, unnamed, strict=True)]
    levels = [f"{level}_" if level in names else level for level in levels]
    return frame.set_axis(names, axis=1).set_axis(index.set_names(levels))


def _as_text(name: object) -> str:
    return "_".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name)


def _check(frame: Any) -> None:
    if getattr(frame, "ndim", 0) != 2 or not hasattr(frame, "columns"):
        raise InputError(f"a pandas {type(frame).__name__} is not a table. Give a DataFrame, as from .to_frame().")
    if odd := [name for name in frame.columns if not isinstance(name, str)]:
        raise InputError(f"the column name {odd[0]!r} is not text. Use frame.set_axis(map(str, frame), axis=1).")
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"the frame has more than one column named {repeated!r}. Rename or drop one of them.")


def to_pandas(manifest: Manifest, *, lists: bool = False) -> Any:
    """With ``lists``, cells are what a function would be given, except that arrays of one shape stay arrays."""
    pandas = require("pandas", "to_pandas")
    table = manifest.to_arrow()
    apart = {
        field.name
        for field in table.schema
        if decoder(field) or _is_array(field.type) or (lists and field.type.num_fields)
    }
    together = [name for name in table.column_names if name not in apart]
    frame = formats.to_pandas(table.select(together))
    for place, field in enumerate(table.schema):
        if field.name in apart:
            cells = formats.to_numpy(table[field.name]) if _is_array(field.type) else manifest.python_column(field.name)
            frame.insert(place, field.name, pandas.Series(np.fromiter(cells, object, len(table)), dtype=object))
    return frame


def _is_array(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.FixedSizeListType | pa.FixedShapeTensorType)


def like(data: Any, result: Manifest, kept: Untouched | None) -> Any:
    if kept is None:
        return to_pandas(result, lists=True)
    frame = (data if result.length == len(data) else data.take(kept.rows)).reindex(columns=list(result.columns))
    frame.columns.name = data.columns.name
    for name, column in to_pandas(result.without(kept.columns), lists=True).items():
        frame[name] = column.set_axis(frame.index)
    return frame
