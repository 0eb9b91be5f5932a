"""Spell Arrow values as JSON and as delimited text."""

import base64
import json
import math
from collections.abc import Callable
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oncemap.adapters.files.jsontypes import has_json
from oncemap.adapters.files.layout import DELIMITERS, needs_quotes

_TEXT = pa.large_string()
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def json_rows(batch: pa.RecordBatch, nonfinite: str) -> list[str]:
    rows = batch.to_struct_array()
    return list(map(_encoder(rows.type), _values(rows, nonfinite)))


def _encoder(type: pa.DataType) -> Callable[[Any], str]:
    """Only JSON values can hold half of a surrogate pair, which must be written as an escape."""
    return (lambda value: _dumps(value).encode(errors="backslashreplace").decode()) if has_json(type) else _dumps


def _parsed(array: pa.Array, nonfinite: str) -> list[Any]:
    """The values of an array of JSON text."""
    parse = json.loads if nonfinite == "keep" else json.JSONDecoder(parse_float=_finite, parse_constant=_finite).decode
    try:
        return [None if text is None else parse(text) for text in array.storage.to_pylist()]
    except (ValueError, RecursionError) as error:
        raise pa.ArrowInvalid(f"a cell of a JSON column is not JSON ({error})") from None


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _plain(array: pa.Array) -> pa.Array:
    """The array without its encoding, and with times, decimals and bytes as text."""
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        if type.extension_name == "arrow.uuid":
            return pa.array([value and str(value) for value in array.to_pylist()], _TEXT)
        return _plain(array.storage)
    if pa.types.is_dictionary(type):
        return _plain(array.dictionary_decode())
    if pa.types.is_run_end_encoded(type):
        return _plain(pc.run_end_decode(array))
    if pa.types.is_map(type):
        return array.cast(pa.list_(pa.struct([("key", type.key_type), ("value", type.item_type)])))
    if pa.types.is_timestamp(type):
        text = pc.replace_substring(array.view(pa.timestamp(type.unit)).cast(_TEXT), " ", "T")
        return _joined(text, "Z") if type.tz else text
    if pa.types.is_duration(type):
        return array.cast(pa.int64())
    if pa.types.is_temporal(type) or pa.types.is_decimal(type) or type in (pa.string(), pa.string_view()):
        return array.cast(_TEXT)
    if type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(type):
        return pa.array([value and base64.b64encode(value) for value in array.to_pylist()], _TEXT)
    return array.cast(pa.float64()) if pa.types.is_floating(type) else array


def _values(array: pa.Array, nonfinite: str) -> list[Any]:
    if isinstance(array.type, pa.JsonType):
        return _parsed(array, nonfinite)
    array = _plain(array)
    if pa.types.is_union(array.type):
        raise pa.ArrowNotImplementedError(f"{array.type} has no spelling as text")
    if pa.types.is_struct(array.type):
        names = [field.name for field in array.type]
        children = [_values(child, nonfinite) for child in array.flatten()]
        rows = zip(array.is_valid().to_pylist(), *children, strict=True)
        return [dict(zip(names, row, strict=True)) if valid else None for valid, *row in rows]
    if array.type.num_fields:
        items = iter(_values(array.flatten(), nonfinite))
        return [None if size is None else list(islice(items, size)) for size in pc.list_value_length(array).to_pylist()]
    if nonfinite == "null" and pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_finite(array), array, None)
    values: list[Any] = array.to_pylist()
    return values


def delimited_rows(batch: pa.RecordBatch, delimiter: str, escape_formulas: bool) -> list[str]:
    columns = [_cells(column, delimiter, escape_formulas, batch.num_columns == 1) for column in batch.columns]
    rows = pc.binary_join_element_wise(*columns, pa.scalar(delimiter, _TEXT), null_handling="replace")
    # A row of nulls would read as a blank line. "" keeps it, and outside text still means null.
    marked = next((i for i, field in enumerate(batch.schema) if field.type not in (pa.string(), _TEXT)), 0)
    blank = delimiter * (batch.num_columns - 1)
    kept = pa.scalar(f'{blank[:marked]}""{blank[marked:]}', _TEXT)
    lines: list[str] = pc.if_else(pc.equal(rows, blank), kept, rows).to_pylist()
    return lines


def delimited_header(names: list[str], delimiter: str, escape_formulas: bool) -> str:
    cells = _cells(pa.array(names, _TEXT), delimiter, escape_formulas, alone=True).to_pylist()
    quoted = (f'"{cell}"' if needs_quotes(cell, len(cells)) and not cell.startswith('"') else cell for cell in cells)
    return delimiter.join(quoted)


def as_text(array: pa.Array) -> pa.Array:
    """Each value as one text. A float always looks like one."""
    array = _plain(array)
    if array.type.num_fields or pa.types.is_struct(array.type):
        encode = _encoder(array.type)
        return pa.array([None if value is None else encode(value) for value in _values(array, "keep")], _TEXT)
    text = array.cast(_TEXT)
    if pa.types.is_floating(array.type):
        return pc.if_else(pc.match_substring_regex(text, r"^-?\d+$"), _joined(text, ".0"), text)
    return text


def _cells(array: pa.Array, delimiter: str, escape_formulas: bool, alone: bool) -> pa.Array:
    is_figure = pa.types.is_decimal(array.type) or isinstance(array.type, pa.JsonType)  # JSON starts no formula.
    array = _plain(array)
    text = as_text(array)
    if escape_formulas and array.type == _TEXT and not is_figure:
        risky = pc.match_substring_regex(text, "^(?:[\t\r\n]|[\\s\\pZ]*[-=+@\uff1d\uff0b\uff0d\uff20])")
        text = pc.if_else(risky, _joined("'", text), text)
    if array.type != _TEXT and pa.types.is_primitive(array.type) and delimiter in DELIMITERS:
        return text
    # Quoting the other delimiters too keeps a reader from mistaking which one is in use.
    marks = delimiter + (DELIMITERS if alone or delimiter != "\t" else "")
    special = "".join(f"\\x{ord(mark):02x}" for mark in marks)
    to_quote = pc.match_substring_regex(text, f'["\r\n{special}]|^$|^[\\s\\x0b\ufeff]|\\s$')
    if not pc.any(to_quote).as_py():
        return text
    return pc.if_else(to_quote, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _joined(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.scalar(p, _TEXT) if isinstance(p, str) else p for p in (*pieces, "")))
