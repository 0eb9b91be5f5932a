"""Read each file with its reader, and apply the options that every format shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import cells, columnar, delimited, jsonrows, plaintext
from oncemap.adapters.files.options import Options, parse
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.adapters.files.widening import Widening
from oncemap.cache.types import Mismatch, conform, family

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read(sources: Sequence[Source], given: Mapping[str, Any]) -> Iterator[pa.Table]:
    return _tables(sources, parse(given, (source.format for source in sources)))


def _tables(sources: Sequence[Source], options: Options) -> Iterator[pa.Table]:
    read_delimited = delimited.reader([source for source in sources if source.format in ("csv", "tsv")], options)
    readers = {"csv": read_delimited, "tsv": read_delimited, "json": jsonrows.read, "jsonl": jsonrows.read}
    readers |= {"parquet": columnar.read, "arrow": columnar.read, "text": plaintext.read}
    partitions = _partitions(sources, options)
    widening = Widening()
    present: dict[str, None] = {}
    rows = 0
    for index, source in enumerate(sources):
        for table, place in readers[source.format](source, options):
            if twice := [
                name for name, count in Counter(table.column_names).items() if count > 1 and options.wants(name)
            ]:
                raise InputError(f"{source.name}: has two columns named {twice[0]!r}. Leave them out with columns=.")
            for name in source.partitions if table.num_columns or table.num_rows else ():
                if name not in table.column_names:
                    table = table.append_column(name, pa.repeat(partitions[name][index], table.num_rows))
            present |= dict.fromkeys(table.column_names)
            rows += table.num_rows
            part = _as_asked(Part(table, place), options)
            widening.add(part, source)
            yield part.table
    asked = {"columns": options.columns or (), "dtype": options.dtype if isinstance(options.dtype, Mapping) else ()}
    for option, names in asked.items() if rows else ():
        if missing := [name for name in names if name not in present and options.wants(name)]:
            found = list(present) if option == "dtype" else _all_columns(sources[0], options)
            raise InputError(f"{sources[0].name}: {option}= names {missing[0]!r}, which is not among {found[:50]}.")


def _all_columns(source: Source, options: Options) -> list[str]:
    """For a message: the first columns that the file gives when none are left out."""
    try:
        tables = _tables([source], replace(options, columns=None, dtype=None))
        return next((table.column_names for table in tables if table.num_columns), [])
    except InputError:
        return []


def _partitions(sources: Sequence[Source], options: Options) -> dict[str, pa.ChunkedArray]:
    """For each column that folders hold, its value in each source."""
    columns = {}
    for name in {name for source in sources for name in source.partitions}:
        texts = (source.partitions.get(name, _NULL_PARTITION) for source in sources)
        values = pa.chunked_array([[None if text == _NULL_PARTITION else unquote(text) for text in texts]], pa.string())
        integers = cells.Reading(pa.int64())
        whole = options.type_of(name) is None and values.null_count < len(values) and integers.fits(values.drop_null())
        columns[name] = integers.convert(values) if whole else values
    return columns


def _as_asked(part: Part, options: Options) -> Part:
    if options.columns is None and (options.dtype is None or not part.table.num_columns):
        return part
    table, place = part
    found = dict(zip(table.column_names, table.columns, strict=True))
    columns = {}
    for name in options.columns or found:
        column = found[name] if name in found else pa.nulls(table.num_rows)
        type = options.type_of(name)
        columns[name] = column if type is None or column.type == type else _cast(column, name, type, part)
    fields = {field.name: field for field in table.schema}
    schema = pa.schema(
        [
            fields[name] if name in fields and fields[name].type == column.type else (name, column.type)
            for name, column in columns.items()
        ],
        table.schema.metadata,
    )
    return Part(pa.Table.from_arrays(list(columns.values()), schema=schema), place)


def _cast(column: pa.ChunkedArray, name: str, type: pa.DataType, part: Part) -> pa.ChunkedArray:
    if family(column.type) == "text":
        return cells.convert(column, name, cells.Reading(type), part.place)
    try:
        if family(type) == "text" and pa.types.is_primitive(column.type):
            return column.cast(type)
        if pa.types.is_duration(type) and column.type == pa.int64():
            return column.cast(type)
        return conform(column, type)
    except Mismatch as error:
        row = error.row or 0
        value = excerpt(column[row].as_py())
        raise InputError(f"{part.place(row)}: {value} in column {name!r}: {error}. Change dtype= or schema=.") from None
