"""Read each file with its reader, and apply the options that every format shares."""

from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import (
    cells,
    columnar,
    delimited,
    hive,
    jsonlimits,
    jsonrows,
    jsontypes,
    padding,
    parts,
    plaintext,
)
from oncemap.adapters.files.evidence import Evidence
from oncemap.adapters.files.findings import Findings
from oncemap.adapters.files.formats import COLUMNAR, DELIMITED, JSON
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.table import Mismatch, conform, depth, family, freeform, to_lists


def read_parts(
    sources: Sequence[Source], options: Options, findings: Findings | None = None
) -> Iterator[tuple[Source, Part]]:
    """The rows of all sources in order, as at least one part. It is for finding the place of an error."""
    findings = findings or Findings()
    csv, evidence = delimited.Reader(options), Evidence(options)
    for source in sources:
        if source.format in DELIMITED:
            evidence.add(csv.survey(source))
    readings = evidence.decide()
    for source, values in zip(sources, hive.values(sources, options), strict=True):
        if source.format in DELIMITED:
            found = csv.read(source, evidence, readings, {})
        else:
            found = parse(source, options, findings)
        for part in finished(source, found, values, options, findings):
            yield source, part
    check_names(sources, options, findings)


def parse(source: Source, options: Options, findings: Findings) -> Generator[Part, None, None]:
    """The rows of a file in any format but CSV, whose types depend on the other files."""
    if source.format in JSON:
        yield from jsonrows.read(source, options, findings)
    else:
        yield from (columnar.read if source.format in COLUMNAR else plaintext.read)(source, options)


def finished(
    source: Source, found: Iterable[Part], values: hive.Values, options: Options, findings: Findings
) -> Iterator[Part]:
    """A file's rows with the columns that its folders hold, and as the options ask."""
    for table, place, positions in found:
        counts = Counter(table.column_names)
        if twice := [name for name, count in counts.items() if count > 1 and options.wants(name)]:
            raise InputError(f"{source.name}: has two columns named {twice[0]!r}. Leave them out with columns=.")
        for name, value in values.items() if table.num_columns or table.num_rows else ():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(value, table.num_rows))
        findings.present |= dict.fromkeys(table.column_names)
        findings.rows += table.num_rows
        part = _as_asked(Part(table, place, positions), options)
        if depth(pa.struct(part.table.schema)) > parts.MAX_DEPTH + 1:
            raise InputError(f"{source.name}: its types are nested deeper than the limit of {parts.MAX_DEPTH}.")
        if source.format in JSON:
            findings.keys.update(jsonlimits.keys_in(pa.struct(part.table.schema)))
            if len(findings.keys) > parts.MAX_KEYS:
                raise jsonlimits.past_limit(place(0), jsonlimits.TOO_MANY_KEYS)
            padding.compare_keys(source, part.table.schema, findings)
        yield part


def check_names(sources: Sequence[Source], options: Options, findings: Findings) -> None:
    """Once all files are read, refuse an option that names a column which none of them has."""
    asked = {"columns": options.columns or (), "dtype": options.dtype if isinstance(options.dtype, Mapping) else ()}
    for option, names in asked.items() if findings.rows else ():
        if missing := [name for name in names if name not in findings.present and options.wants(name)]:
            found = list(findings.present) if option == "dtype" else _all_columns(sources[0], options)
            raise InputError(f"{sources[0].name}: {option}= names {missing[0]!r}, which is not among {found[:50]}.")


def with_json(options: Options, names: Collection[str]) -> Options:
    if not names:
        return options
    return replace(options, dtype={**(options.dtype or {}), **{name: freeform.field(name) for name in names}})


def _all_columns(source: Source, options: Options) -> list[str]:
    """For a message: the first columns that the file gives when none are left out."""
    try:
        every = read_parts([source], replace(options, columns=None, dtype=None))
        return next((part.table.column_names for _, part in every if part.table.num_columns), [])
    except InputError:
        return []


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
