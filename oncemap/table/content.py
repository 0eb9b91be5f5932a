"""What a function can learn of a column besides its values: its type, and the order of its dictionaries."""

from collections.abc import Iterator

import pyarrow as pa

from oncemap.table.features import MEANING
from oncemap.table.types import describe


def signature(schema: pa.Schema, *, exact: bool) -> dict[str, str]:
    """Each column's name, with all that a function can learn of it besides its values."""
    return {
        field.name: f"{describe(field.type, exact=exact)} {(field.metadata or {}).get(MEANING, b'').decode()}".strip()
        for field in schema
    }


def dictionaries(array: pa.Array) -> Iterator[pa.Array]:
    """The dictionaries in an array. Code that is handed Arrow or pandas data sees their order and unused values."""
    if pa.types.is_dictionary(array.type):
        yield array.dictionary
    elif pa.types.is_struct(array.type):
        for number in range(array.type.num_fields):
            yield from dictionaries(array.field(number))
    elif hasattr(array, "values"):
        yield from dictionaries(array.values)


def dictionary_digests(column: pa.ChunkedArray) -> list[str]:
    from oncemap.table.digests import column_digest

    return list(dict.fromkeys(column_digest([one]).hex() for chunk in column.chunks for one in dictionaries(chunk)))
