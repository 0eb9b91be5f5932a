"""Which of a scope's many segments may have some calls, found without opening them all.

A summary merges several segments into one sorted column: the top bits of each call's name, with its segment's number
beneath. Segments remain the truth. A summary that is lost is made again, and one that lists a lost segment is harmless.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache import segments
from oncemap.cache.segments import Segment
from oncemap.cache.store.objects import encode
from oncemap.cache.store.store import Store, checked
from oncemap.table import as_arrow, expand

Names = np.ndarray[Any, np.dtype[np.uint64]]
_NUMBER = np.uint64(2**20 - 1)
_LOOSE = 12  # this many segments are opened one by one
_MOST_CALLS = 2**25  # in a summary, which is sorted in memory
_FILE = re.compile(r"[0-9a-f]{32}\.arrow")


class _Summary(NamedTuple):
    segments: list[str]  # the names of their files
    names: Names
    file: str = ""

    def candidates(self, tops: Names) -> Iterator[str]:
        starts = self.names.searchsorted(tops)
        met = np.flatnonzero(self.names[starts.clip(max=len(self.names) - 1)] & ~_NUMBER == tops)
        starts = starts[met]
        follow = self.names[(starts + 1).clip(max=len(self.names) - 1)] & ~_NUMBER == tops[met]
        counts = np.ones(len(met), np.int64)
        counts[follow] = self.names.searchsorted(tops[met][follow] | _NUMBER, "right") - starts[follow]
        numbers = (self.names[expand(starts, counts)] & _NUMBER).astype(np.int64)
        return (self.segments[number] for number in np.flatnonzero(np.bincount(numbers)).tolist())


class _Loose(NamedTuple):
    segment: Segment
    calls: int


def may_have(store: Store, scope: str, files: set[str], wanted: Names) -> list[Segment]:
    """Those of some segments in which any of the sorted names may be, the newest first."""
    if len(files) <= _LOOSE:
        return segments.among(scope, files)
    summaries = list(_stored(store, scope))
    loose = files.difference(*(summary.segments for summary in summaries))
    if len(loose) > _LOOSE:
        summaries = _merged(store, scope, summaries, segments.among(scope, loose))
        loose = files.difference(*(summary.segments for summary in summaries))
    tops = wanted & ~_NUMBER
    candidates = {file for summary in summaries if len(summary.names) for file in summary.candidates(tops)}
    return segments.among(scope, loose | (candidates & files))


def _folder(scope: str) -> str:
    return f"summaries/{checked(scope)}"


def _stored(store: Store, scope: str) -> Iterator[_Summary]:
    for info in store.files.list(_folder(scope)):
        file = f"{_folder(scope)}/{info.name}"
        if _FILE.fullmatch(info.name) and (table := store.open(file, info.name[:32])) is not None:
            yield _Summary(json.loads(table.schema.metadata[b"segments"]), segments.column(table, "high"), file)


def _merged(store: Store, scope: str, summaries: list[_Summary], loose: list[Segment]) -> list[_Summary]:
    """A part is merged only with as much again, so a call is sorted a few times in all, and summaries stay few."""
    opened = (_opened(store, segment) for segment in loose)
    parts: list[_Summary | _Loose] = sorted([*summaries, *filter(None, opened)], key=_calls_in)
    total = sum(map(_calls_in, parts))
    left_alone = []
    while parts and _calls_in(parts[-1]) > total / 2:
        left_alone.append(parts.pop())
        total -= _calls_in(left_alone[-1])
    groups: list[list[_Summary | _Loose]] = []
    room = 0
    for part in parts:
        if _calls_in(part) > room:
            groups.append([])
            room = _MOST_CALLS
        groups[-1].append(part)
        room -= _calls_in(part)
    left_alone += [group[0] for group in groups if len(group) == 1]
    made = [_merge(store, scope, group) for group in groups if len(group) > 1]
    return made + [part for part in left_alone if isinstance(part, _Summary)]


def _opened(store: Store, segment: Segment) -> _Loose | None:
    table = store.open(segment.name, segment.digest)
    store.close([segment.name])
    return None if table is None else _Loose(segment, len(table))


def _calls_in(part: _Summary | _Loose) -> int:
    return len(part.names) if isinstance(part, _Summary) else part.calls


def _merge(store: Store, scope: str, parts: list[_Summary | _Loose]) -> _Summary:
    names, length = np.empty(sum(map(_calls_in, parts)), np.uint64), 0
    covered: list[str] = []
    for part in parts:
        its = part if isinstance(part, _Summary) else _of_segment(store, part.segment)
        if its and len(covered) + len(its.segments) <= _NUMBER:
            np.add(its.names, np.uint64(len(covered)), out=names[length : length + len(its.names)])
            length += len(its.names)
            covered += its.segments
    names = names[:length]
    names.sort()
    table = pa.Table.from_arrays([as_arrow(names)], ["high"], metadata={"segments": json.dumps(covered)})
    digest, _, data = encode(table)
    with suppress(CacheError):
        store.files.write(f"{_folder(scope)}/{digest}.arrow", data)
        for part in parts:
            if isinstance(part, _Summary) and not part.file.endswith(f"{digest}.arrow"):
                store.files.delete(part.file)
    return _Summary(covered, names)


def _of_segment(store: Store, segment: Segment) -> _Summary | None:
    if (table := store.open(segment.name, segment.digest)) is None:
        return None
    tops = segments.column(table, "high") & ~_NUMBER
    store.close([segment.name])
    is_first = np.ones(len(tops), bool)
    is_first[1:] = tops[1:] != tops[:-1]  # equal rows have names that differ only further down
    return _Summary([segment.file], tops[is_first])
