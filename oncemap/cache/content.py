"""What stored data is, as against how it is stored: the digests and descriptions by which equal rows are known."""

from collections.abc import Iterator
from functools import lru_cache

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap.cache.frame import Frame
from oncemap.cache.types import describe

MEANING = b"oncemap:meaning"  # field metadata that changes what a cell is read as, such as an image
FILES = b"oncemap:files"  # field metadata of cells that may name a file, which reading them then opens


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
    from oncemap.fingerprint.columnar import column_digest

    return list(dict.fromkeys(column_digest([one]).hex() for chunk in column.chunks for one in dictionaries(chunk)))


def content_digest(frame: Frame) -> str:
    """The digest of a frame's names, types and values. It reads them once in a process."""
    known = _known(frame.digest)
    if not known:
        known.append(digest_of(frame.length, signature(frame.schema, exact=True), *_column_digests(frame)))
    return known[0]


@lru_cache(maxsize=4096)
def _known(digest: str) -> list[str]:
    return []


def _column_digests(frame: Frame) -> Iterator[object]:
    from oncemap.fingerprint.columnar import column_digest

    for name, column in frame.columns.items():
        alone = frame.only([name])
        yield column_digest(chunk for table in alone.tables() for chunk in table[name].chunks).hex()
        if "dictionary" in str(column.field.type):
            yield list(dict.fromkeys(one for table in alone.tables() for one in dictionary_digests(table[name])))
