"""Where each call of a finished map is stored. Its entry keeps that, for the next input that has some of its rows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache import Manifest, Record, Ref, Store, entries
from oncemap.engine.call.job import Job
from oncemap.engine.map.found import Found
from oncemap.engine.map.stretches import Stretches
from oncemap.table import Positions, as_arrow
from oncemap.table.arrays import as_numpy

_RECENT = 8
_LEAST_BYTES = 2**17  # a smaller input is digested sooner than an entry is read
_BYTES_A_DIGEST = 64  # what naming a row costs beside reading it
_COLUMNS = [*Stretches._fields, "count"]


class Placed(NamedTuple):
    """Published calls that gave rows. Each batch is a stretch of its own."""

    calls: Stretches  # with segments as their sources, and rows of those segments' shards as their places
    counts: Positions  # for each stretch, how many rows each of its calls gave
    segments: list[str]

    @classmethod
    def of(cls, job: Job, found: Found) -> "Placed":
        calls = Stretches.of(found.shard, found.row, are_apart=True) if job.unit == "batch" else found.stretches()
        calls = calls.where((found.count[calls.at] > 0) & np.isin(calls.source, list(found.segments)))
        used, sources = np.unique(calls.source, return_inverse=True)
        segments = [found.segments[number][0] for number in used.tolist()]
        return cls(calls._replace(source=sources), found.count[calls.at].astype(np.int64), segments)

    @classmethod
    def joined(cls, parts: Sequence["Placed"]) -> "Placed":
        numbers: dict[str, int] = {}
        columns = []
        for calls, counts, segments in parts:
            renumbered = np.array([numbers.setdefault(name, len(numbers)) for name in segments], np.int64)
            columns.append((*calls._replace(source=renumbered[calls.source]), counts))
        *stretches, counts = map(np.concatenate, zip(*columns, strict=True))
        return cls(Stretches(*stretches), counts, list(numbers))

    def under(self, others: Stretches) -> "Placed":
        """Some other calls, whose places are these."""
        calls, which = others.through(self.calls)
        return Placed(calls, self.counts[which], self.segments)

    def between(self, start: int, stop: int) -> "Placed":
        """A range of the calls, counted from its start."""
        return self.under(Stretches(*np.array([[0], [stop - start], [0], [start]])))

    def moved(self, by: int) -> "Placed":
        return self._replace(calls=self.calls._replace(at=self.calls.at + by))

    def save(self, store: Store) -> tuple[list[str], Ref]:
        kind = np.uint32 if self.calls.at.max(initial=0) < 2**32 else np.int64
        columns = [as_arrow(column.astype(kind)) for column in (*self.calls, self.counts)]
        return self.segments, store.put(pa.Table.from_arrays(columns, _COLUMNS))

    @classmethod
    def load(cls, store: Store, saved: Any) -> "Placed":
        table = store.get(Ref(*saved[1]))
        *columns, counts = (as_numpy(table[name]).astype(np.int64) for name in _COLUMNS)
        return cls(Stretches(*columns), counts, saved[0])


def is_possible(job: Job) -> bool:
    """Whether a call is known by its own rows alone."""
    options = job.options
    is_plain = job.unit == "row" or (job.unit == "batch" and options["batched"] and options["batch_size"])
    return bool(is_plain and job.input.columns) and not options["file_columns"] and not options["distinct"]


def is_worthwhile(job: Job) -> bool:
    return is_possible(job) and job.input.length * (job.input.width + _BYTES_A_DIGEST) >= _LEAST_BYTES


def describe(job: Job, found: Found, era: str | None) -> tuple[Record, list[Ref]]:
    """The fields for a map's entry, if it gets them, and the objects that they need."""
    if found.hold_together or not is_worthwhile(job):
        return {}, []
    saved = Placed.of(job, found).save(job.store)
    choices = [column.rows.positions for column in job.input.columns.values() if column.rows.positions]
    return {"given": job.input.record, "placed": saved, "era": era}, [saved[1], *choices]


def era_of(job: Job) -> str | None:
    """It changes whenever a refresh replaces calls of the key. Calls that were placed in another era are not used."""
    return (job.store.recent.read(str(job.key)) or {}).get("era")


def new_era(job: Job) -> str:
    job.store.recent.write(str(job.key), {"era": (era := os.urandom(8).hex())})
    return era


def announce(job: Job, scope: str, entry: str) -> None:
    """Let the next miss in a scope find an entry whose calls are placed."""
    with suppress(CacheError):
        names = [entry, *(name for name in _recent(job, scope) if name != entry)]
        job.store.recent.write(scope, {"entries": names[:_RECENT]})


def recent_entries(job: Job, scope: str) -> Iterator[tuple[str, Record]]:
    """The latest first. A run that overlapped a refresh may have written one afterwards."""
    names = _recent(job, scope)
    era = era_of(job) if names else None
    for name in names:
        name, entry = entries.newest(job.store, name)
        if entry and entry.get("scope") == scope and entry.get("era") == era:
            yield name, entry


def recent_inputs(job: Job, scope: str) -> Iterator[tuple[Manifest, Any]]:
    """What recent maps were given, each with what ``Placed.load`` takes."""
    for _, entry in recent_entries(job, scope):
        if "given" in entry:
            yield Manifest.from_record(job.store, entry["given"]), entry["placed"]


def _recent(job: Job, scope: str) -> list[str]:
    return list((job.store.recent.read(scope) or {}).get("entries", ()))
