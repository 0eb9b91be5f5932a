"""A round's result, cut wherever its types widen.

A row then has the types that hold it and the rows before it, wherever rounds end. The next stage's calls are found by
those types, and rounds end elsewhere once calls are stored.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator

import pyarrow as pa

from oncemap.cache import Manifest
from oncemap.table import Mismatch, freeform
from oncemap.table.joining import wider_schema

_MOST_CUTS = 32  # each takes a search, and dicts may gain keys with every row


def cut_where_wider(
    whole: Manifest, calls: int, rows_before: Callable[[int], Manifest], schema: pa.Schema | None
) -> Iterator[pa.Table]:
    """``rows_before(call)`` is the result of just the earlier calls, and ``schema`` holds the earlier rounds."""
    call = row = 0
    for _ in range(_MOST_CUTS):
        if calls - call <= 1 or _holds(schema, whole):
            break
        try:
            schema = wider_schema(schema or pa.schema([]), rows_before(call + 1).schema)
        except Mismatch:  # whoever widens these rows says so
            break
        if _holds(schema, whole):
            break
        call = _first_to_widen(schema, range(call + 1, calls), rows_before)
        before = rows_before(call)
        yield before.slice(row, before.length)
        row = before.length
    yield whole.slice(row, whole.length)


def _first_to_widen(schema: pa.Schema, calls: range, rows_before: Callable[[int], Manifest]) -> int:
    return calls.start + bisect_left(calls, True, key=lambda call: not _holds(schema, rows_before(call + 1)))


def _holds(schema: pa.Schema | None, rows: Manifest) -> bool:
    try:
        return schema is not None and _types(wider_schema(schema, rows.schema)) == _types(schema)
    except Mismatch:
        return False


def _types(schema: pa.Schema) -> list[tuple[str, pa.DataType, bool]]:
    return [(field.name, field.type, freeform.is_in(field)) for field in schema]
