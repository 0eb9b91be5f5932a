"""Find the rows of a JSON or JSON Lines file.

Python's parser is the reference. pyarrow's retypes dates and large integers when it infers, so it is used only
with a schema that earlier rows have shown, and any block that it cannot take exactly goes to Python's.
"""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from oncemap._errors import InputError
from oncemap.adapters.files import jsoncolumns, jsonlimits, jsontypes, padding, parts, scanner, streams
from oncemap.adapters.files.findings import Findings
from oncemap.adapters.files.jsoncolumns import Row
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.scanner import Scanner
from oncemap.adapters.files.sources import Source
from oncemap.adapters.files.streams import Block
from oncemap.table import Mismatch, common_schema

_SAMPLE_BYTES = 1 << 16
_INTEGER_ZERO = re.compile(rb"-0(?![.\deE])")  # Among floats it is 0.0 to Python, and -0.0 to pyarrow.


def read(source: Source, options: Options, findings: Findings) -> Iterator[Part]:
    yield Part(pa.table({}), lambda row: source.name)
    if _is_lines(source, options):
        yield from _line_parts(source, options, findings)
        return
    text = Scanner(source, options.encoding)
    rows: list[Row] = []
    flushed = 0
    for row in _document_rows(text, options):
        rows.append(row)
        if text.consumed - flushed > parts.BLOCK_BYTES // 4:  # Python objects take several times their text.
            yield from jsoncolumns.convert(source, rows, options, findings)
            rows, flushed = [], text.consumed
    yield from jsoncolumns.convert(source, rows, options, findings)


def _is_lines(source: Source, options: Options) -> bool:
    """Whether the file has an object on each line, whatever its extension says."""
    if options.field is not None or options.orient in ("columns", "index"):
        return False
    text = Scanner(source, options.encoding)
    if text.peek() != "{":
        return source.format == "jsonl" and text.peek() != "["
    if source.format == "jsonl":
        return True
    start = text.line
    text.value()
    return text.line == start and text.peek() == "{" and text.line > start


def _document_rows(text: Scanner, options: Options) -> Iterator[Row]:
    if not text.peek():
        raise InputError(f"{text.place}: the file is empty, which is not JSON. An empty table is [].")
    first = True
    while text.peek():
        if options.field is not None:
            yield from _field_rows(text, options.field, options)
        elif text.peek() == "[" or options.orient:
            yield from _rows_here(text, options)
        else:
            row = text.line, text.value()
            if first and not text.peek():
                _check_is_row(text.name, row)
            yield row
        first = False


def _field_rows(text: Scanner, field: str, options: Options) -> Iterator[Row]:
    """The rows under a key, or under a dotted path of keys."""
    place, keys, found = text.place, [], False
    for key in text.members() if text.peek() == "{" else ():
        keys.append(key)
        if key == field:
            found = True
            if text.peek() == "[" or options.orient:
                yield from _rows_here(text, options)
            else:
                row = text.line, text.value()
                _check_is_row(text.name, row)
                yield row
        elif field.startswith(f"{key}.") and text.peek() == "{":
            found = True
            yield from _field_rows(text, field.removeprefix(f"{key}."), options)
        else:
            text.value()
    if not found:
        raise InputError(f"{place}: field={field!r} is not a key here. The keys: {excerpt(keys)}.")


def _rows_here(text: Scanner, options: Options) -> Iterator[Row]:
    if text.peek() == "[":
        yield from text.items()
    elif options.orient == "index":
        for key in text.members():
            line, value = text.line, text.value()
            if isinstance(value, dict) and "index" in value:
                raise InputError(f'{text.place}: orient="index" adds a column "index", and the row already has one.')
            yield line, {"index": key, **value} if isinstance(value, dict) else value
    elif options.orient == "columns":
        yield from _transposed(text.place, text.line, text.value())
    else:
        yield text.line, text.value()


def _transposed(place: str, line: int, columns: Any) -> Iterator[Row]:
    values: list[Any] = list(columns.values()) if isinstance(columns, dict) else [None]
    if all(isinstance(column, dict) for column in values):
        labels = dict.fromkeys(label for column in values for label in column)
        values = [[column.get(label) for label in labels] for column in values]
    if not all(isinstance(column, list) and len(column) == len(values[0]) for column in values):
        raise InputError(f'{place}: orient="columns" needs an object whose values are all lists of one length.')
    for cells in zip(*values, strict=True):
        yield line, dict(zip(columns, cells, strict=True))


def _check_is_row(name: str, row: Row) -> None:
    """Refuse to guess whether a lone object is one row or holds the rows."""
    line, lone = row
    items = lone.items() if isinstance(lone, dict) else ()
    ways = [
        f"field={key!r} if the rows are under that key"
        for key, value in items
        for inner in [[value], value.values() if isinstance(value, dict) else []]
        if any(isinstance(rows, list) and rows and isinstance(rows[0], dict) for rows in inner)
    ][:3]
    if items and all(isinstance(value, list | dict) for _, value in items):
        ways += ['orient="columns" if each key is a column', 'orient="index" if each key is a row']
    if ways:
        raise InputError(
            f"{name}, line {line}: one object, which could be a row or hold the rows. "
            f'Pass {", ".join(ways)}, or orient="records" if it is one row.'
        )


def _line_parts(source: Source, options: Options, findings: Findings) -> Iterator[Part]:
    schema = pa.schema([])  # It stays empty if the rows come in groups, which pyarrow cannot give.
    for block in streams.lines(source, options.encoding):
        # Python reads a little, which may be all that pyarrow needs to learn; failing that, the rest.
        for size in (_SAMPLE_BYTES, *[parts.BLOCK_BYTES // 4] * 4, len(block.data)):
            if not block.data:
                break
            if len(schema) and (part := _quick_part(source, block, schema, options, findings)):
                yield part
                break
            end = block.data.find(b"\n", size) + 1 or len(block.data)
            rows = list(_line_rows(source, Block(block.data[:end], block.line)))
            for part in jsoncolumns.convert(source, rows, options, findings):
                yield part
                if part.rows is not None:
                    continue
                try:
                    schema = common_schema(schema, part.table.schema)
                except Mismatch:  # The caller reports it, unless dtype= settles it.
                    schema = part.table.schema
            block = block.after(end)


def _filled_lines(block: Block) -> list[tuple[int, bytes]]:
    lines = (line.removeprefix(b"\xef\xbb\xbf").strip() for line in block.data.splitlines())
    return [(number, line) for number, line in enumerate(lines, block.line) if line]


def _line_rows(source: Source, block: Block) -> Iterator[Row]:
    for number, line in _filled_lines(block):
        try:
            yield number, scanner.DECODER.decode(line.decode())
        except (ValueError, RecursionError) as error:
            hint = "" if line.endswith(b"}") else ' If an object may span lines, pass format="json".'
            raise scanner.malformed(f"{source.name}, line {number}", error, hint) from None


def _quick_part(source: Source, block: Block, schema: pa.Schema, options: Options, findings: Findings) -> Part | None:
    """The block as pyarrow reads it, or None unless that is surely what Python would give."""
    if jsontypes.has_json(pa.struct(schema)):
        return None
    data = block.data.strip()
    count = streams.count_lines(data) + 1
    joins = data.count(b"}\n{") or data.count(b"}\r\n{")
    if not (data.startswith(b"{") and data.endswith(b"}") and joins == count - 1):
        lines = [line for _, line in _filled_lines(block)]
        if not all(line.startswith(b"{") and line.endswith(b"}") for line in lines):
            return None
        data, count = b"\n".join(lines), len(lines)
    if not count or count * len(set(jsonlimits.keys_in(pa.struct(schema)))) > jsoncolumns.MAX_CELLS:
        return None
    try:
        table = pa.json.read_json(
            pa.BufferReader(data),
            pa.json.ReadOptions(block_size=len(data) + 1, use_threads=False),
            pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    floats = [array for column in table.columns for chunk in column.chunks for array in _floats_in(chunk)]
    if table.num_rows != count or any(map(_may_be_rounded, floats)):
        return None
    if any(map(_has_negative_zero, floats)) and _INTEGER_ZERO.search(data):
        return None
    settled = {name for name in schema.names if name in findings.padded or options.type_of(name) is not None}
    if padding.may_be_hidden(data, table, settled):
        return None
    return Part(table, lambda row: f"{source.name}, line {_filled_lines(block)[row][0]}")


def _floats_in(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _floats_in(child)
    elif pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        yield from _floats_in(array.values)
    elif array.type == pa.float64():
        yield array


def _may_be_rounded(floats: pa.Array) -> bool:
    return bool((pc.max(pc.abs(floats)).as_py() or 0) >= 2**53)


def _has_negative_zero(floats: pa.Array) -> bool:
    return bool(pc.min(floats.view(pa.int64())).as_py() == -(2**63))
