"""Read each file with its reader, and apply the options that every format shares."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import cells, columnar, delimited, jsoncolumns, jsonrows, parts, plaintext
from oncemap.adapters.files.formats import COLUMNAR, DELIMITED, JSON
from oncemap.adapters.files.options import Options, parse
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.cache import Manifest, Store, storable, store_tables
from oncemap.table import Mismatch, common_type, conform, depth, family, first_failure, to_array

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def store_rows(store: Store, sources: Sequence[Source], given: Mapping[str, Any]) -> Manifest:
    options = parse(given, (source.format for source in sources))
    try:
        return store_tables(store, (part.table for _, part in read_parts(sources, options))).held()
    except Mismatch as error:
        raise _conflict(sources, options, error) from None


def _conflict(sources: Sequence[Source], options: Options, error: Mismatch) -> InputError:
    """Say which line a row came from. That is found by reading again, since it may lie far behind."""
    name, row = error.column or "", error.row or 0
    earlier, origin = pa.null(), sources[0]
    for source, (table, place) in read_parts(sources, options):
        column = table[name] if name in table.column_names else pa.nulls(len(table))
        origin = source if earlier == pa.null() else origin
        try:
            earlier = common_type(earlier, storable(column.type))
        except Mismatch:
            where = source.name
            if len(column) and source.format not in COLUMNAR:
                where = place(_first_of_another_type(column, earlier))
            other = "earlier rows" if origin is source else origin.name
            return jsoncolumns.conflict(where, name, f"{error} in {other}")
        if 0 <= row < len(table):
            value = excerpt(column[row].as_py())
            return jsoncolumns.conflict(place(row), name, f"other rows give it a type that cannot hold {value}")
        row -= len(table)
    return jsoncolumns.conflict(sources[0].name, name, str(error))


def _first_of_another_type(column: pa.ChunkedArray, earlier: pa.DataType) -> int:
    def attempt(count: int) -> None:
        common_type(earlier, to_array(column[:count].to_pylist()).type)

    return first_failure(len(column), attempt, Mismatch)[0]


def read_parts(sources: Sequence[Source], options: Options) -> Iterator[tuple[Source, Part]]:
    """The rows of all sources in order, as at least one part."""
    read_delimited = delimited.reader([source for source in sources if source.format in DELIMITED], options)
    readers = {"csv": read_delimited, "tsv": read_delimited, "json": jsonrows.read, "jsonl": jsonrows.read}
    readers |= {"parquet": columnar.read, "arrow": columnar.read, "text": plaintext.read}
    partitions = _partitions(sources, options)
    json_keys: set[tuple[str, ...]] = set()
    present: dict[str, None] = {}
    rows = 0
    for index, source in enumerate(sources):
        for table, place in readers[source.format](source, options):
            counts = Counter(table.column_names)
            if twice := [name for name, count in counts.items() if count > 1 and options.wants(name)]:
                raise InputError(f"{source.name}: has two columns named {twice[0]!r}. Leave them out with columns=.")
            for name in source.partitions if table.num_columns or table.num_rows else ():
                if name not in table.column_names:
                    table = table.append_column(name, pa.repeat(partitions[name][index], table.num_rows))
            present |= dict.fromkeys(table.column_names)
            rows += table.num_rows
            part = _as_asked(Part(table, place), options)
            if depth(pa.struct(part.table.schema)) > parts.MAX_DEPTH + 1:
                raise InputError(f"{source.name}: its types are nested deeper than the limit of {parts.MAX_DEPTH}.")
            if source.format in JSON:
                json_keys.update(jsoncolumns.keys_in(pa.struct(part.table.schema)))
                if len(json_keys) > parts.MAX_KEYS:
                    raise jsoncolumns.past_limit(place(0), jsoncolumns.TOO_MANY_KEYS)
            yield source, part
    asked = {"columns": options.columns or (), "dtype": options.dtype if isinstance(options.dtype, Mapping) else ()}
    for option, names in asked.items() if rows else ():
        if missing := [name for name in names if name not in present and options.wants(name)]:
            found = list(present) if option == "dtype" else _all_columns(sources[0], options)
            raise InputError(f"{sources[0].name}: {option}= names {missing[0]!r}, which is not among {found[:50]}.")


def _all_columns(source: Source, options: Options) -> list[str]:
    """For a message: the first columns that the file gives when none are left out."""
    try:
        every = read_parts([source], replace(options, columns=None, dtype=None))
        return next((part.table.column_names for _, part in every if part.table.num_columns), [])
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
    before = {field.name: field for field in table.schema}
    fields = [
        before[name] if name in before and before[name].type == column.type else (name, column.type)
        for name, column in columns.items()
    ]
    return Part(pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields, table.schema.metadata)), place)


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
