"""Manifests made from other manifests, by reference wherever the stored names allow."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError, warn
from oncemap.cache.ingest import store_tables
from oncemap.cache.manifest import Column, Manifest
from oncemap.cache.rows import Rows
from oncemap.table import Mismatch, Positions, conform_table, freeform
from oncemap.table.columns import padding_warning, recoded
from oncemap.table.fields import common_field, lacks_keys


def positions_in(manifest: Manifest, indices: Iterable[int]) -> Positions:
    """Rows as a user names them, from the end too."""
    if isinstance(indices, range):
        indices = np.arange(indices.start, indices.stop, indices.step)
    length, positions = manifest.length, np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise InputError(f"rows are chosen by a list of whole numbers, not by {positions.dtype} values.")
    if len(outside := positions[(positions < -length) | (positions >= length)]):
        raise IndexError(f"row {outside[0]} is out of range for a dataset of {length} rows")
    positions = positions.astype(np.int64)
    return np.where(positions < 0, positions + length, positions)


def rename(manifest: Manifest, old: str, new: str) -> Manifest:
    manifest.require([old], "rename_column")
    if new in manifest.columns:
        raise InputError(f"rename_column: there is already a column {new!r}. Remove it, or choose another name.")
    renamed = manifest.columns[old]._replace(field=manifest.schema.field(old).with_name(new))
    return manifest.with_columns((manifest.columns | {old: renamed}).values())


def rewrite(manifest: Manifest, field: pa.Field) -> Column:
    """A column stored afresh under its own name and as a given type. If the manifest lacks it, it is null."""
    source, schema, start = manifest.only({field.name} & set(manifest.columns)), pa.schema([field]), 0

    def conformed(table: pa.Table) -> pa.Table:
        nonlocal start
        try:
            return conform_table(recoded(table, field) if source.columns else table, schema)
        except Mismatch as error:
            raise error.at(field.name, start + (error.row or 0)) from None
        finally:
            start += len(table)

    stored = store_tables(manifest.store, map(conformed, source.tables()))
    return Column(field, field.name, stored.columns[field.name].rows if manifest.length else Rows([]))


def _common_fields(first: Manifest, second: Manifest) -> Iterator[pa.Field]:
    for name in first.columns | second.columns:
        fields = [each.columns[name].field for each in (first, second) if name in each.columns]
        try:
            field = common_field(name, fields)
        except Mismatch as error:
            raise error.at(name) from None
        yield fields[0] if first.schema.equals(second.schema) else field.with_nullable(True)


def concat(first: Manifest, second: Manifest) -> Manifest:
    joined: dict[tuple[Rows, Rows], Rows] = {}
    columns = []
    try:
        for field in _common_fields(first, second):
            a, b = first.columns.get(field.name), second.columns.get(field.name)
            if not (a and b and a.stored == b.stored and _are_alike(a.field, b.field)):
                a, b = _aligned(first, field), _aligned(second, field)
            if (a.rows, b.rows) not in joined:
                joined[a.rows, b.rows] = a.rows.concat(first.store, b.rows)
            columns.append(Column(field, a.stored, joined[a.rows, b.rows]))
    except Mismatch as error:
        raise InputError(f"concat: column {error.column!r}: {error}. Give it one type in both datasets.") from None
    if padded := [
        each.field.name for each in columns if _is_padded(first, each.field) or _is_padded(second, each.field)
    ]:
        warn(padding_warning(padded, "concat", "schema"))
    return Manifest(first.store, columns, first.length + second.length)


def _is_padded(part: Manifest, field: pa.Field) -> bool:
    return (
        bool(part.length) and field.name in part.columns and lacks_keys(part.schema.field(field.name).type, field.type)
    )


def _are_alike(one: pa.Field, other: pa.Field) -> bool:
    return bool(one.type == other.type) and freeform.is_in(one) == freeform.is_in(other)


def _aligned(manifest: Manifest, field: pa.Field) -> Column:
    column = manifest.columns.get(field.name)
    fits = column and column.stored == field.name and _are_alike(column.field, field)
    return column if column and fits else rewrite(manifest, field)
