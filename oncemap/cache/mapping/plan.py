"""Which calls a map must make, and why."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oncemap._digests import digest_of
from oncemap._errors import TransformError
from oncemap.cache.cache import mode
from oncemap.cache.formats import to_lists, to_rows
from oncemap.cache.frame import Frame
from oncemap.cache.history import FIRST_RUN, History
from oncemap.cache.mapping import index
from oncemap.cache.mapping.assemble import Assembly
from oncemap.cache.mapping.calls import Calls
from oncemap.cache.mapping.index import Found
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.made import merge
from oncemap.cache.rows import get_positions
from oncemap.cache.run import counted


class Plan(NamedTuple):
    found: Found  # the stored calls that will be reused
    reason: str | None  # why there are others, if there are
    expected: bool = True  # whether the user can be trusted to know that already


def overlapped(calls: Calls) -> str:
    """The scope of a whole result from calls that shared a state and ran at once, which a plain loop must not reuse."""
    return digest_of(calls.whole, "overlapped")


def stored_calls(job: Job, calls: Calls) -> Found:
    wholes = [calls.whole, *([overlapped(calls)] if job.overlaps else ())]
    for scope in wholes:
        if not len((found := index.look_up(job.store, scope, calls)).missing()):
            return found
    return Found(job.calls) if job.options.unit == "dataset" else index.look_up(job.store, calls.scope, calls)


def make_plan(job: Job, whole: Frame, calls: Calls, history: History) -> Plan:
    if not job.calls:
        return Plan(Found(0), None)
    if mode() == "off":
        return Plan(Found(job.calls), "ONCEMAP_MODE is off")
    if job.options.refresh is True or mode() in ("refresh", "verify"):
        found = Found(job.calls)
        found.newest = max((int(one["time"], 16) for one in index.segments(job.store, calls.scope)), default=0)
        return Plan(found, "refresh was asked for" if job.options.refresh is True else f"ONCEMAP_MODE is {mode()}")
    found = stored_calls(job, calls)
    if chosen := _refreshed(job, whole, calls, found):
        return Plan(found, f"the refresh test chose {counted(chosen)}")
    return _explained(job, calls, history, found) if len(found.missing()) else Plan(found, None)


def _refreshed(job: Job, whole: Frame, calls: Calls, found: Found) -> int:
    """Forget the calls with an output row that passes the refresh test, and count those rows."""
    if not callable(test := job.options.refresh) or not found.shards:
        return 0
    assembly = Assembly(job, whole, found)
    result = merge(job, whole, made := assembly.made())
    rows = (row for table in result.tables(1024) for row in to_rows(to_lists(table, job.codec), len(table)))
    chosen = np.flatnonzero(np.fromiter((_passes(job, test, *row) for row in enumerate(rows)), bool, result.length))
    origins = (
        get_positions(job.store, made.kept) // job.span if job.kind == "filter" and made.kept else assembly.origins
    )
    found.shard[slice(None) if found.scope != calls.scope and len(chosen) else origins[chosen]] = -1
    return len(chosen)


def _passes(job: Job, test: Callable[..., object], number: int, row: object) -> bool:
    try:
        return bool(test(row))
    except Exception as error:
        raise TransformError(f"{job.name}: the refresh test raised {error!r} on stored row {number}.") from error


def _explained(job: Job, calls: Calls, history: History, found: Found) -> Plan:
    known = history.known
    if known is None and not found.shards:
        reason = history.key_change()
        return Plan(found, reason, expected=reason == FIRST_RUN)
    if known and known["columns"] != calls.columns and not found.shards:
        before, now = known["columns"], calls.columns
        changes = [
            f"input column {name!r} changed: {before.get(name, 'absent')} -> {now.get(name, 'absent')}"
            for name in before | now
            if before.get(name) != now.get(name)
        ]
        return Plan(found, "; ".join(changes), expected=False)
    if known and known["whole"] == calls.whole:
        gone = "stored results were removed or damaged"
        return Plan(found, gone if known.get("finished") else "an earlier run left calls unfinished or failed", False)
    rows = counted(job.count_rows(found.missing()))
    files = " or the files that they name" if calls.files is not None else ""
    unit = {"row": rows, "batch": f"the batches of {rows}", "dataset": "some rows"}[job.options.unit]
    return Plan(found, f"input columns {list(calls.columns)}{files} are new or changed in {unit}")
