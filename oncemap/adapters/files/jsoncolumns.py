"""Turn parsed JSON objects into columns, within the limits on nesting and keys."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import cells, parts
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.table import Mismatch, first_failure, to_array

MAX_CELLS = 8_000_000  # In one table. With many keys that most rows lack, cells far outnumber bytes.
TOO_MANY_KEYS = f"the objects have more than the limit of {parts.MAX_KEYS:,} different keys"


Row = tuple[int, Any]  # A line, and the value that starts on it.


class _PastLimit(Exception):
    pass


def convert(source: Source, rows: list[Row], options: Options) -> Iterator[Part]:
    lines = [line for line, _ in rows]

    def place(row: int) -> str:
        return f"{source.name}, line {lines[row]}"

    objects = [_prepared(source, row, options) for row in rows]
    try:
        _, size = _measure(objects, 0)
    except _PastLimit as limit:
        row, _ = first_failure(len(rows), lambda count: _measure(objects[:count], 0), _PastLimit)
        raise past_limit(place(row), str(limit)) from None
    if size > MAX_CELLS and len(rows) > 1:
        yield from convert(source, rows[: len(rows) // 2], options)
        yield from convert(source, rows[len(rows) // 2 :], options)
        return
    columns = {}
    for name in dict.fromkeys(chain.from_iterable(objects)):
        try:
            name.encode()
            columns[name] = to_array([row.get(name) for row in objects])
        except Mismatch as error:
            row = error.row or 0
            yield from convert(source, rows[:row], options)  # The odd one out may be among these.
            raise conflict(place(row), name, str(error)) from None
        except UnicodeError:
            row = next(index for index, row in enumerate(objects) if name in row)
            raise InputError(f"{place(row)}: the key {name!a} holds half of a surrogate pair.") from None
    if rows:
        yield Part(parts.table_of(columns, len(rows)), place)


def conflict(place: str, column: str, cause: str) -> InputError:
    return InputError(
        f"{place}: column {column!r}: {cause}. "
        f'Pass dtype={{{column!r}: "string"}} to read the column as text, or leave it out with columns=.'
    )


def past_limit(place: str, cause: str) -> InputError:
    return InputError(f'{place}: {cause}. Pass dtype={{column: "string"}} to keep that column as JSON text.')


def keys_in(type: pa.DataType, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The path of each key, at all levels."""
    for field in map(type.field, range(type.num_fields)):
        if pa.types.is_struct(type):
            yield (*above, field.name)
        yield from keys_in(field.type, (*above, field.name) if pa.types.is_struct(type) else above)


def _prepared(source: Source, row: Row, options: Options) -> dict[str, Any]:
    """The wanted keys of a row. Where text was asked for, any other value becomes its JSON."""
    line, value = row
    if not isinstance(value, dict):
        raise InputError(
            f'{source.name}, line {line}: a row must be an object such as {{"text": ...}}, not {excerpt(value)}. '
            'To read each line as it is, pass format="text".'
        )
    if options.columns is not None:
        value = {key: item for key, item in value.items() if key in options.columns}
    if options.dtype is not None:
        value = {key: _as_text(item) if cells.is_text(options.type_of(key)) else item for key, item in value.items()}
    return value


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _measure(values: list[Any], depth: int) -> tuple[int, int]:
    """The keys and the cells that these values, as one column, would have."""
    kinds = set(map(type, values))
    keys, size = 0, len(values)
    if dict not in kinds and list not in kinds:
        return keys, size
    if depth > parts.MAX_DEPTH:
        raise _PastLimit(f"values are nested deeper than the limit of {parts.MAX_DEPTH} levels")
    if list in kinds:
        keys, size = _measure([item for value in values if type(value) is list for item in value], depth + 1)
    objects = [value for value in values if type(value) is dict]
    if {dict, list}.isdisjoint(map(type, chain.from_iterable(map(dict.values, objects)))):
        count = len(set(chain.from_iterable(objects)))
        keys, size = keys + count, size + count * len(values)
    else:
        children = defaultdict(list)
        for key, item in chain.from_iterable(map(dict.items, objects)):
            children[key].append(item)
        for child in children.values():
            child_keys, child_size = _measure(child, depth + 1)
            keys += 1 + child_keys
            size += (1 + child_keys) * len(values) + child_size - len(child)
    if keys > parts.MAX_KEYS:
        raise _PastLimit(TOO_MANY_KEYS)
    return keys, size
