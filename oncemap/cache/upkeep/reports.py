"""What the methods of a Cache return. Sizes are in bytes, and times in seconds since the epoch."""

from typing import NamedTuple


class Entry(NamedTuple):
    """Something that can be pinned or removed."""

    id: str
    kind: str  # source, map, filter, stream, memo or snapshot; a view that only its digest names; calls of no result
    name: str
    digest: str | None  # what oncemap.load takes
    key: str | None
    rows: int | None
    size: int  # of all the files that it needs, some of which other entries may share
    created: float
    used: float
    pinned: bool


class Stats(NamedTuple):
    entries: int
    size: int
    runs: int
    hits: int
    rows_computed: int
    rows_reused: int
    calls_saved: int
    seconds_saved: float


class Damage(NamedTuple):
    file: str
    problem: str


class Removal(NamedTuple):
    entries: list[Entry]
    size: int  # what was freed
