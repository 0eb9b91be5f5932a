"""Manifests made from other manifests, by reference wherever the stored names allow."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError, warn
from oncemap.cache.ingest import store_tables
from oncemap.cache.manifest import Column, Manifest
from oncemap.cache.rows import Rows
from oncemap.table import Mismatch, Positions, conform_table, freeform
from oncemap.table.columns import padding_warning, recoded
from oncemap.table.fields import common_field, lacks_keys

_Layout = Sequence[tuple[pa.Field, str]]  # each column's field, and its name in the objects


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


def concat(first: Manifest, *others: Manifest) -> Manifest:
    return join(line_up([first], others)) if others else first


def line_up(earlier: Sequence[Manifest], more: Sequence[Manifest]) -> list[Manifest]:
    """Parts that ``join`` can take: they have one schema, and store each column under one name.

    The ``earlier`` ones are so already, and cost nothing more unless the others change their columns.
    """
    sample = max(earlier, key=lambda part: part.length)
    parts = [sample, *more]
    try:
        layout = list(_common_layout(parts))
        is_settled = _has_layout(sample, layout)
        lined_up = [_laid_out(part, layout) for part in (more if is_settled else [*earlier, *more])]
    except Mismatch as error:
        raise InputError(f"concat: column {error.column!r}: {error}. Give it one type in all the datasets.") from None
    if padded := [field.name for field, _ in layout if any(_is_padded(part, field) for part in parts)]:
        warn(padding_warning(padded, "concat", "schema"))
    return [*earlier, *lined_up] if is_settled else lined_up


def join(parts: Sequence[Manifest]) -> Manifest:
    """The rows of parts that are lined up."""
    first, joined, columns = parts[0], dict[tuple[Rows, ...], Rows](), []
    for name, column in first.columns.items():
        rows = tuple(part.columns[name].rows for part in parts)
        if rows not in joined:
            joined[rows] = rows[0].concat(first.store, *rows[1:])
        columns.append(column._replace(rows=joined[rows]))
    return Manifest(first.store, columns, sum(part.length for part in parts))


def _common_layout(parts: Sequence[Manifest]) -> Iterator[tuple[pa.Field, str]]:
    have_one_schema = all(part.schema.equals(parts[0].schema) for part in parts)
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        columns = [part.columns[name] for part in parts if name in part.columns]
        first = columns[0]
        try:
            field = common_field(name, [column.field for column in columns])
        except Mismatch as error:
            raise error.at(name) from None
        is_uniform = len(columns) == len(parts) and all(_fits(one, first.field, first.stored) for one in columns)
        yield first.field if have_one_schema else field.with_nullable(True), first.stored if is_uniform else name


def _has_layout(part: Manifest, layout: _Layout) -> bool:
    schema, names = pa.schema([field for field, _ in layout]), [stored for _, stored in layout]
    return part.schema.equals(schema, check_metadata=True) and [one.stored for one in part.columns.values()] == names


def _laid_out(part: Manifest, layout: _Layout) -> Manifest:
    columns = []
    for field, stored in layout:
        column = part.columns.get(field.name)
        fits = column and _fits(column, field, stored)
        columns.append(column._replace(field=field) if column and fits else rewrite(part, field))
    return part.with_columns(columns)


def _is_padded(part: Manifest, field: pa.Field) -> bool:
    return (
        bool(part.length) and field.name in part.columns and lacks_keys(part.schema.field(field.name).type, field.type)
    )


def _fits(column: Column, field: pa.Field, stored: str) -> bool:
    is_alike = column.field.type == field.type and freeform.is_in(column.field) == freeform.is_in(field)
    return is_alike and column.stored == stored
