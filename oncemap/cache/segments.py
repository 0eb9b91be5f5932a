"""The files that list stored calls: one for each shard, in a folder for each scope."""

import re
from collections.abc import Iterable, Iterator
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
_WRITER_WATCHES = b"watches"  # in the metadata


class Segment(NamedTuple):
    name: str
    time: int
    digest: str

    @property
    def file(self) -> str:
        return self.name.rpartition("/")[2]


def listed(store: Store, scope: str) -> list[Segment]:
    """The segments of a scope, newest first."""
    return among(scope, files_of(store, scope))


def files_of(store: Store, scope: str) -> set[str]:
    """The names of the files in a scope's folder, unparsed, since there may be thousands."""
    return set(store.files.names(f"calls/{checked(scope)}"))


def among(scope: str, files: Iterable[str]) -> list[Segment]:
    return sorted(filter(None, (named(f"calls/{scope}/{file}") for file in files)), reverse=True)


def newest_time(scope: str, files: Iterable[str]) -> int:
    segments = (named(f"calls/{scope}/{file}") for file in sorted(files, reverse=True))
    return next((segment.time for segment in segments if segment), 0)


def named(name: str) -> Segment | None:
    match = _NAME.fullmatch(name)
    return match and Segment(name, int(match[1], 16), match[2])


def any_marked(segments: Iterable[Segment]) -> bool:
    return any("-watched-" in segment.file for segment in segments)


def opened(store: Store, newest_first: list[Segment]) -> Iterator[tuple[Segment, pa.Table | None]]:
    """In the order in which their calls win. What release 0.1.0 wrote comes last, if any call may have inputs."""
    any_is_marked = any_marked(newest_first)
    unwatched = []
    for segment in newest_first:
        table = store.open(segment.name, segment.digest)
        if any_is_marked and table is not None and _WRITER_WATCHES not in table.schema.metadata:
            unwatched.append((segment, table))
        else:
            yield segment, table
    yield from unwatched


def column(table: pa.Table, name: str) -> Any:
    """One of a segment's columns in NumPy."""
    return np.frombuffer(table[name].chunk(0).buffers()[1], "<u8" if name in ("high", "low") else "<u4", len(table))


def write(store: Store, scope: str, time: int, shard: Ref, table: pa.Table, is_marked: bool) -> str:
    digest, _, parts = encode(table.replace_schema_metadata(table.schema.metadata | {_WRITER_WATCHES: b""}))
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
