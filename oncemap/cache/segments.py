"""The files that list stored calls: one for each shard, in a folder for each scope."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache.store.objects import encode
from oncemap.cache.store.store import Ref, Store, checked

# When it was written, its own digest, and its shard's: clean-up reads no segment.
# One that lists inputs, or whose shard has side columns, has a mark, for which
# release 0.1.0 passes it over.
_NAME = re.compile(r"calls/[0-9a-f]{32}/([0-9a-f]{16})-([0-9a-f]{32})-(?:watched-)?[0-9a-f]{32}\.arrow")
BYTES_A_CALL = 24


class Segment(NamedTuple):
    name: str
    time: int
    digest: str
    size: int = 0


def listed(store: Store, scope: str) -> list[Segment]:
    """The segments of a scope, newest first."""
    folder = f"calls/{checked(scope)}"
    found = (named(f"{folder}/{info.name}", info.size) for info in store.files.list(folder))
    return sorted(filter(None, found), reverse=True)


def named(name: str, size: int = 0) -> Segment | None:
    match = _NAME.fullmatch(name)
    return match and Segment(name, int(match[1], 16), match[2], size)


def column(table: pa.Table, name: str) -> Any:
    """One of a segment's columns in NumPy."""
    return np.frombuffer(table[name].chunk(0).buffers()[1], "<u8" if name in ("high", "low") else "<u4", len(table))


def write(store: Store, scope: str, time: int, shard: Ref, table: pa.Table, is_marked: bool) -> str:
    digest, _, parts = encode(table)
    name = f"calls/{checked(scope)}/{time:016x}-{digest}-{'watched-' * is_marked}{shard.digest}.arrow"
    store.files.write(name, parts)
    return name


def clear(store: Store, scope: str) -> None:
    for segment in listed(store, scope):
        store.files.delete(segment.name)


def discard(store: Store, name: str) -> None:
    """Remove a segment that is of no more use, and does no harm if it stays."""
    with suppress(CacheError):
        store.files.delete(name)
