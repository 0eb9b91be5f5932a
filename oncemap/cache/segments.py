"""The files that list stored calls: one for each shard, in a folder for each scope."""

import re
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache.store.objects import encode
from oncemap.cache.store.store import Ref, Store, checked

# When it was written, its own digest, and its shard's: clean-up reads no segment.
# One that lists inputs, or whose shard has side columns, has a mark, for which
# release 0.1.0 passes it over.
_NAME = re.compile(r"([0-9a-f]{16})-([0-9a-f]{32})-(?:watched-)?[0-9a-f]{32}\.arrow")


class Segment(NamedTuple):
    name: str
    time: int
    digest: str


def listed(store: Store, scope: str) -> list[Segment]:
    """The segments of a scope, newest first."""
    folder = f"calls/{checked(scope)}"
    matches = filter(None, (_NAME.fullmatch(info.name) for info in store.files.list(folder)))
    return sorted((Segment(f"{folder}/{name[0]}", int(name[1], 16), name[2]) for name in matches), reverse=True)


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
