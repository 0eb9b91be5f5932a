"""Frames made from other frames, by reference wherever the stored names allow."""

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache.frame import Column, Frame
from oncemap.cache.ingest import ingest
from oncemap.cache.rows import Rows
from oncemap.cache.types import Mismatch, common_schema, conform_table


def rename(frame: Frame, old: str, new: str) -> Frame:
    frame.require([old], "rename_column")
    if new in frame.columns:
        raise InputError(f"rename_column: there is already a column {new!r}. Remove it, or choose another name.")
    renamed = frame.columns[old]._replace(field=frame.schema.field(old).with_name(new))
    return frame.with_columns((frame.columns | {old: renamed}).values())


def rewrite(frame: Frame, field: pa.Field) -> Column:
    """A column stored afresh under its own name and as a given type. If the frame lacks it, it is null."""
    source, schema, start = frame.only({field.name} & set(frame.columns)), pa.schema([field]), 0

    def conformed(table: pa.Table) -> pa.Table:
        nonlocal start
        try:
            return conform_table(table, schema)
        except Mismatch as error:
            raise Mismatch(str(error), field.name, start + (error.row or 0)) from None
        finally:
            start += len(table)

    stored = ingest(frame.store, map(conformed, source.tables()), field.name)
    return Column(field, field.name, stored.columns[field.name].rows if frame.length else Rows([]))


def concat(first: Frame, second: Frame) -> Frame:
    joined: dict[tuple[Rows, Rows], Rows] = {}
    columns = []
    try:
        for field in common_schema(first.schema, second.schema):
            a, b = first.columns.get(field.name), second.columns.get(field.name)
            if not (a and b and a.stored == b.stored and a.field.type == b.field.type):
                a, b = _aligned(first, field), _aligned(second, field)
            if (a.rows, b.rows) not in joined:
                joined[a.rows, b.rows] = a.rows.concat(first.store, b.rows)
            columns.append(Column(field, a.stored, joined[a.rows, b.rows]))
    except Mismatch as error:
        raise InputError(f"concat: column {error.column!r}: {error}. Give it one type in both datasets.") from None
    return Frame(first.store, columns, first.length + second.length)


def _aligned(frame: Frame, field: pa.Field) -> Column:
    column = frame.columns.get(field.name)
    return (
        column if column and column.stored == field.name and column.field.type == field.type else rewrite(frame, field)
    )
