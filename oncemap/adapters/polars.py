"""Polars frames, eager and lazy."""

from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap._extras import require
from oncemap.adapters.untouched import Untouched
from oncemap.cache import Manifest
from oncemap.table import conform_table, freeform


def collected(data: Any) -> Any:
    polars = require("polars", "a Polars frame")
    if not isinstance(data, polars.DataFrame | polars.LazyFrame):
        raise InputError(f"a Polars {type(data).__name__} is not a table. Give a DataFrame, as from .to_frame().")
    frame = data.collect() if isinstance(data, polars.LazyFrame) else data
    for name, kind in frame.schema.items():
        if kind == polars.Object:  # Arrow would be given their addresses
            raise InputError(f"column {name!r} holds Python objects, which cannot be stored. Convert it, or drop it.")
    return frame


def with_json_tagged(table: pa.Table) -> pa.Table:
    """Polars keeps the type of a free-form column, but not the metadata that says to decode it."""
    fields = (freeform.field(field.name) if isinstance(field.type, pa.JsonType) else field for field in table.schema)
    schema = pa.schema(fields, table.schema.metadata)
    return pa.Table.from_arrays(conform_table(table, schema).columns, schema=schema) if schema.names else table


def to_polars(manifest: Manifest) -> Any:
    polars, table = require("polars", "to_polars"), manifest.to_arrow()
    return polars.from_arrow(table if hasattr(polars, "Extension") else _with_json_as_text(table), rechunk=False)


def _with_json_as_text(table: pa.Table) -> pa.Table:
    """For a release of Polars that has no extension types."""
    for place, field in enumerate(table.schema):
        if isinstance(field.type, pa.JsonType):
            table = table.set_column(place, field.name, table.column(place).cast(field.type.storage_type))
    return table


def like(data: Any, result: Manifest, kept: Untouched | None) -> Any:
    if hasattr(data, "collect"):  # its query is not run again: it may give other rows, or the same in another order
        return to_polars(result).lazy()
    if kept is None or not kept.columns:
        return to_polars(result)
    same = data[list(kept.columns)]
    new = to_polars(result.without(kept.columns)).get_columns()
    return (same if result.length == len(data) else same[kept.rows]).hstack(new)[list(result.columns)]
