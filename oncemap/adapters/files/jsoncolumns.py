"""Turn parsed JSON objects into columns."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import cells, jsonlimits, jsontypes, parts, sparsedicts
from oncemap.adapters.files.findings import Findings, Groups, NeedsGroups, NeedsJson, NotForJson
from oncemap.adapters.files.jsonlimits import PastLimit
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.table import Mismatch, first_failure, freeform, to_array
from oncemap.table.values import Notes

MAX_CELLS = 8_000_000  # In one table. With many keys that most rows lack, cells far outnumber bytes.

Row = tuple[int, Any]  # A line, and the value that starts on it.


def convert(source: Source, rows: list[Row], options: Options, findings: Findings) -> Iterator[Part]:
    rows = [(row[0], _prepared(source, row, options, findings)) for row in rows]
    if findings.groups is not None:
        _cell_count(source, rows)
        yield from _grouped_parts(source, rows, options, findings, findings.groups)
    elif findings.may_group and sparsedicts.are_sparse([value for _, value in rows]):
        raise NeedsGroups
    elif rows:
        yield from _parts(source, rows, options, findings)


def conflict(place: str, column: str, cause: str) -> InputError:
    as_text = "spell such a character as an escape" if "surrogate" in cause else "read the column as text"
    return InputError(
        f'{place}: column {column!r}: {cause}. Pass dtype={{{column!r}: "string"}} to {as_text}, '
        f'or dtype={{{column!r}: "json"}} to keep each value as it is, or leave it out with columns=.'
    )


def _grouped_parts(
    source: Source, rows: list[Row], options: Options, findings: Findings, groups: Groups
) -> Iterator[Part]:
    """For each group of columns, the rows that have a key in it."""
    divided: dict[int, dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for number, (_, value) in enumerate(rows):
        for key, item in value.items():
            divided[groups.of(key)][number][key] = item
    for objects in divided.values():
        positions = groups.rows + np.fromiter(objects, np.int64)
        for part in _parts(source, [(rows[number][0], value) for number, value in objects.items()], options, findings):
            yield part._replace(rows=positions[: len(part.table)])
            positions = positions[len(part.table) :]
    groups.rows += len(rows)


def _cell_count(source: Source, rows: list[Row]) -> int:
    """How many cells one table of these rows would have. Rows past a limit are refused."""
    objects = [value for _, value in rows]
    try:
        return jsonlimits.measure(objects, 0)[1]
    except PastLimit as limit:
        row, _ = first_failure(len(rows), lambda count: jsonlimits.measure(objects[:count], 0), PastLimit)
        raise jsonlimits.past_limit(f"{source.name}, line {rows[row][0]}", str(limit)) from None


def _parts(source: Source, rows: list[Row], options: Options, findings: Findings) -> Iterator[Part]:
    if _cell_count(source, rows) > MAX_CELLS and len(rows) > 1:
        yield from _parts(source, rows[: len(rows) // 2], options, findings)
        yield from _parts(source, rows[len(rows) // 2 :], options, findings)
        return
    lines, objects = [line for line, _ in rows], [value for _, value in rows]

    def place(row: int) -> str:
        return f"{source.name}, line {lines[row]}"

    present = sparsedicts.by_key(objects) if findings.groups is not None else {}
    columns, mixed = {}, []
    for name in dict.fromkeys(chain.from_iterable(objects)):
        if not _is_text(name):
            row = next(index for index, row in enumerate(objects) if name in row)
            problem = f"the key {name!a} holds half of a surrogate pair"
            raise InputError(f"{place(row)}: {problem}. List the other keys in columns=.")
        if items := present.get(name):
            with suppress(Mismatch):  # It is met again below, where the rows have their own numbers.
                array = _column(source, name, [None, *items.values()], options, findings)
                columns[name] = sparsedicts.spread(array, list(items), len(rows))
                continue
        values = [row.get(name) for row in objects]
        try:
            columns[name] = _column(source, name, values, options, findings)
        except Mismatch as error:
            if findings.may_restart and options.type_of(name) is None:
                mixed.append(name)
                continue
            error = _located(values, error)
            if row := error.row or 0:
                yield from _parts(source, rows[:row], options, findings)  # The odd one out may be among these.
            raise conflict(place(row), name, str(error)) from None
    if mixed:
        raise NeedsJson(mixed)
    yield Part(parts.table_of(columns, len(rows)), place)


def _is_text(name: str) -> bool:
    return name.isascii() or name.encode(errors="replace").decode() == name


def _located(values: list[Any], error: Mismatch) -> Mismatch:
    """The same error with its row, which takes long to find."""
    if error.row is None:
        try:
            to_array(values)
        except Mismatch as located:
            return located
    return error


def _column(source: Source, name: str, values: list[Any], options: Options, findings: Findings) -> pa.Array:
    if (field := options.json_field(name)) is not None:
        return jsontypes.encode([value and value.value for value in values], field.type)
    notes = Notes()
    try:
        array = sparsedicts.converted(values, notes)
    except (Mismatch, UnicodeError) as error:
        raise Mismatch(str(error)) from None
    if notes.are_padded:
        findings.padded.setdefault(name, source)
    return array


class _Whole(NamedTuple):
    """A value for a JSON column. It is one cell, so the limits on keys and nesting do not look into it."""

    value: Any


def _prepared(source: Source, row: Row, options: Options, findings: Findings) -> dict[str, Any]:
    """The wanted keys of a row, each as its column takes it."""
    line, value = row
    if not isinstance(value, dict):
        raise InputError(
            f'{source.name}, line {line}: a row must be an object such as {{"text": ...}}, not {excerpt(value)}. '
            'To read each line as it is, pass format="text".'
        )
    if options.columns is not None:
        value = {key: item for key, item in value.items() if key in options.columns}
    try:
        for name in findings.tried.keys() & value.keys() if findings.tried else ():
            _try_as_json(name, value[name], findings)
    except PastLimit as limit:
        raise jsonlimits.past_limit(f"{source.name}, line {line}", str(limit)) from None
    if options.dtype is not None:
        value = {key: _as_asked(item, options.type_of(key)) for key, item in value.items()}
    return value


def _try_as_json(name: str, value: Any, findings: Findings) -> None:
    """Hold a column that nobody asked for as JSON to the usual rules, whichever of them its rows break first."""
    examples = findings.tried[name]
    if type(value) not in examples:
        examples[type(value)] = value
        if not freeform.suits_values([{}, *examples.values()]):  # Not even if a dict is still to come.
            raise NotForJson(name)
    jsonlimits.add_keys(value, (name,), findings.keys)


def _as_asked(value: Any, type: pa.DataType | None) -> Any:
    """Where text was asked for, any other value becomes its JSON."""
    if value is None or type is None:
        return value
    if jsontypes.has_json(type):
        return _Whole(value)
    if not cells.is_text(type):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()  # for half of a surrogate pair
