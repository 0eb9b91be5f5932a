"""Where each call of a finished map is stored. Its entry keeps that, for the next input that has some of its rows."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache import Manifest, Record, Ref, entries
from oncemap.engine.call.job import Job
from oncemap.engine.map.found import Found
from oncemap.engine.map.stretches import Stretches
from oncemap.table import Positions, as_arrow

_RECENT = 8
_LEAST_BYTES = 2**17  # a smaller input is digested sooner than an entry is read
_BYTES_A_DIGEST = 64  # what naming a row costs beside reading it
_COLUMNS = [*Stretches._fields, "count"]


class Placement(NamedTuple):
    input: Manifest  # the columns that the function read
    segments: list[str]
    saved: Ref

    def load(self) -> tuple[Stretches, Positions]:
        """Its calls, with segments as their sources, and how many rows each call of a stretch gave."""
        self.input.store.hold(self.input, [self.saved])
        table = self.input.store.get(self.saved)
        *columns, counts = (np.asarray(table[name], np.int64) for name in _COLUMNS)
        return Stretches(*columns), counts


def is_worthwhile(job: Job) -> bool:
    """A call must be known by its own rows alone, and those must be dear enough to digest."""
    options, rows = job.options, job.input
    is_plain = job.unit == "row" or (job.unit == "batch" and options["batched"] and options["batch_size"])
    if not is_plain or options["file_columns"] or options["distinct"] or not rows.columns:
        return False
    return rows.length * (rows.width + _BYTES_A_DIGEST) >= _LEAST_BYTES


def save(job: Job, found: Found) -> tuple[Record, list[Ref]]:
    """The field for its entry, if it gets one, and the objects that this needs."""
    if found.hold_together or not is_worthwhile(job):
        return {}, []
    calls = Stretches.of(found.shard, found.row, are_apart=True) if job.unit == "batch" else found.stretches()
    calls = calls.where((found.count[calls.at] > 0) & np.isin(calls.source, list(found.segments)))
    used, sources = np.unique(calls.source, return_inverse=True)
    kind = np.uint32 if job.calls < 2**32 else np.int64
    columns = [as_arrow(column.astype(kind)) for column in (*calls._replace(source=sources), found.count[calls.at])]
    saved = job.store.put(pa.Table.from_arrays(columns, _COLUMNS))
    segments = [found.segments[number][0] for number in used.tolist()]
    choices = [column.rows.positions for column in job.input.columns.values() if column.rows.positions]
    return {"placement": [job.input.record, segments, saved]}, [saved, *choices]


def announce(job: Job, scope: str, entry: str) -> None:
    """Let the next miss in a scope find an entry that has a placement."""
    with suppress(CacheError):
        names = [entry, *(name for name in _recent(job, scope) if name != entry)]
        job.store.recent.write(scope, {"entries": names[:_RECENT]})


def recent(job: Job, scope: str) -> Iterator[Placement]:
    """The latest first. A refresh or a removal drops the entry, and so these too."""
    for name in _recent(job, scope):
        _, entry = entries.newest(job.store, name)
        if entry and entry.get("scope") == scope and "placement" in entry:
            rows, segments, saved = entry["placement"]
            yield Placement(Manifest.from_record(job.store, rows), segments, Ref(*saved))


def _recent(job: Job, scope: str) -> list[str]:
    return list((job.store.recent.read(scope) or {}).get("entries", ()))
