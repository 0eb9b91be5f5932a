"""Read each file with its reader, and apply the options that every format shares."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import (
    cells,
    columnar,
    delimited,
    jsonlimits,
    jsonrows,
    jsontypes,
    padding,
    parts,
    plaintext,
)
from oncemap.adapters.files.findings import Findings
from oncemap.adapters.files.formats import DELIMITED, JSON
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.table import Mismatch, conform, depth, family, freeform, to_lists

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parts(
    sources: Sequence[Source], options: Options, findings: Findings | None = None
) -> Iterator[tuple[Source, Part]]:
    """The rows of all sources in order, as at least one part."""
    findings = findings or Findings()
    csv = delimited.Reader([source for source in sources if source.format in DELIMITED], options)
    read_json = partial(jsonrows.read, findings=findings)
    readers: dict[str, Callable[[Source, Options], Iterator[Part]]]
    readers = {"csv": csv.read, "tsv": csv.read, "json": read_json, "jsonl": read_json}
    readers |= {"parquet": columnar.read, "arrow": columnar.read, "text": plaintext.read}
    partitions = _partitions(sources, options)
    present: dict[str, None] = {}
    rows = 0
    for index, source in enumerate(sources):
        for table, place, positions in readers[source.format](source, options):
            counts = Counter(table.column_names)
            if twice := [name for name, count in counts.items() if count > 1 and options.wants(name)]:
                raise InputError(f"{source.name}: has two columns named {twice[0]!r}. Leave them out with columns=.")
            for name in source.partitions if table.num_columns or table.num_rows else ():
                if name not in table.column_names:
                    table = table.append_column(name, pa.repeat(partitions[name][index], table.num_rows))
            present |= dict.fromkeys(table.column_names)
            rows += table.num_rows
            part = _as_asked(Part(table, place, positions), options)
            if depth(pa.struct(part.table.schema)) > parts.MAX_DEPTH + 1:
                raise InputError(f"{source.name}: its types are nested deeper than the limit of {parts.MAX_DEPTH}.")
            if source.format in JSON:
                findings.keys.update(jsonlimits.keys_in(pa.struct(part.table.schema)))
                if len(findings.keys) > parts.MAX_KEYS:
                    raise jsonlimits.past_limit(place(0), jsonlimits.TOO_MANY_KEYS)
                padding.compare_keys(source, part.table.schema, findings)
            yield source, part
    findings.warnings += csv.warnings()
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
    table = part.table
    found = {field.name: (field, column) for field, column in zip(table.schema, table.columns, strict=True)}
    fields, columns = [], []
    for name in options.columns or found:
        field, column = found.get(name) or (pa.field(name, pa.null()), pa.nulls(table.num_rows))
        type, json_field = options.type_of(name), options.json_field(name)
        if json_field is not None and freeform.is_in(json_field):
            column = column if column.type == type else _as_json(column, field, type, part)
            field = json_field
        elif type is not None and column.type != type:
            field, column = pa.field(name, type), _cast(column, name, type, part)
        fields.append(field)
        columns.append(column)
    return part._replace(table=pa.Table.from_arrays(columns, schema=pa.schema(fields, table.schema.metadata)))


def _as_json(column: pa.ChunkedArray, field: pa.Field, type: pa.DataType, part: Part) -> pa.ChunkedArray:
    """A column that came with a type of its own, such as one of a Parquet file."""
    try:
        if jsontypes.has_json(column.type) and not freeform.is_in(field):
            return conform(column, type)
        values = to_lists(pa.Table.from_arrays([column], schema=pa.schema([field])))[field.name]
        return jsontypes.encode(values, type)
    except Mismatch as error:
        place = part.place(error.row or 0)
        raise InputError(f"{place}: column {field.name!r}: {error}. Change dtype= or schema=.") from None


def _cast(column: pa.ChunkedArray, name: str, type: pa.DataType, part: Part) -> pa.ChunkedArray:
    if family(column.type) == "text" and not isinstance(type, pa.JsonType):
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
