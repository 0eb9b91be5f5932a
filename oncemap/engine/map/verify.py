"""ONCEMAP_MODE=verify and ``verify=N``: comparing what was just computed with what the cache would have served."""

import copy
import random

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache import Manifest
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import rows_in_words
from oncemap.engine.map.assemble import Assembly
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.collector import Collector
from oncemap.engine.map.compute import compute
from oncemap.engine.map.found import Found
from oncemap.engine.map.results import merge
from oncemap.engine.report import Report
from oncemap.engine.step import stale_error
from oncemap.table import Mismatch, common_type, conform
from oncemap.table.digests import row_digests


def spot_check(job: Job, original: Manifest, calls: Calls, stored: Found, report: Report) -> int:
    """Make some of the stored calls again, and say how often that called the function.

    Of calls that depend on each other, only the first can be made without the rest.
    """
    reused = np.flatnonzero(stored.shard >= 0)
    count = min(job.options["verify"], len(reused))
    places = random.SystemRandom().sample(range(len(reused)), count) if not stored.hold_together else range(count)
    chosen = reused[sorted(places)]
    unbounded = job._replace(options=job.options | {"max_calls": None, "limit": None})
    collector = Collector(unbounded, original, calls, Found(calls), report, False, chosen)
    compute(collector, report)
    job.checker.draws.rewind()
    sample = copy.copy(stored)
    sample.shard = np.full_like(stored.shard, -1)
    sample.shard[chosen] = stored.shard[chosen]
    compare(job, original, sample, collector.found)
    return collector.invocations


def compare(job: Job, original: Manifest, stored: Found, fresh: Found) -> None:
    """Raise at the first call that both have and on which they differ."""
    if len(lost := np.flatnonzero((stored.shard >= 0) & (fresh.shard < 0))):
        raise _stale(job, lost[0], "it now fails")
    if len(resized := np.flatnonzero((stored.shard >= 0) & (stored.count != fresh.count))):
        raise _stale(job, resized[0], "it now gives another number of rows")
    shared = copy.copy(fresh)
    shared.shard = np.where(stored.shard >= 0, fresh.shard, -1)
    before, now = Assembly(job, original, stored), Assembly(job, original, shared)
    returned = before.returned_columns(), now.returned_columns()
    old, new = (merge(job, original, one) for one in returned)
    for name in dict.fromkeys(returned[0].returned + returned[1].returned):
        if (name in old.columns) != (name in new.columns):
            raise _stale(
                job, now.call_of_row[0] if len(now.call_of_row) else 0, f"column {name!r} is in only one of them"
            )
        if name in new.columns:
            step = min(old.block, new.block)
            for number, (a, b) in enumerate(zip(*(side.only([name]).tables(step) for side in (old, new)), strict=True)):
                if (row := _first_difference(a[name], b[name])) is not None:
                    raise _stale(job, now.call_of_row[number * step + row], f"column {name!r} differs")


def _first_difference(a: pa.ChunkedArray, b: pa.ChunkedArray) -> int | None:
    try:
        kind = common_type(a.type, b.type)
        one, other = (row_digests([conform(side, kind).combine_chunks()], len(side)) for side in (a, b))
    except Mismatch:
        return 0
    return next(iter(np.flatnonzero((one != other).any(axis=1)).tolist()), None)


def _stale(job: Job, call: int, difference: str) -> CacheError:
    return stale_error(job.name, f" for {rows_in_words(job, [call])}: {difference}", "refresh=True")
