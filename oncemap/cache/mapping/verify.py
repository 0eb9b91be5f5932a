"""ONCEMAP_MODE=verify: comparing what was just computed with what the cache would have served."""

import copy

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache.frame import Frame
from oncemap.cache.mapping.assemble import Assembly
from oncemap.cache.mapping.failures import rows_of
from oncemap.cache.mapping.index import Found
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.made import merge
from oncemap.cache.types import Mismatch, common_type, conform
from oncemap.fingerprint.columnar import row_digests


def compare(job: Job, whole: Frame, stored: Found, fresh: Found) -> None:
    """Raise at the first call that both have and on which they differ."""
    if len(lost := np.flatnonzero((stored.shard >= 0) & (fresh.shard < 0))):
        raise _stale(job, lost[0], "it now fails")
    if len(resized := np.flatnonzero((stored.shard >= 0) & (stored.count != fresh.count))):
        raise _stale(job, resized[0], "it now gives another number of rows")
    shared = copy.copy(fresh)
    shared.shard = np.where(stored.shard >= 0, fresh.shard, -1)
    before, now = Assembly(job, whole, stored), Assembly(job, whole, shared)
    made = before.columns(), now.columns()
    old, new = (merge(job, whole, one) for one in made)
    for name in dict.fromkeys(made[0].returned + made[1].returned):
        if (name in old.columns) != (name in new.columns):
            raise _stale(job, now.origins[0] if len(now.origins) else 0, f"column {name!r} is in only one of them")
        if name in new.columns:
            step = min(old.block, new.block)
            for number, (a, b) in enumerate(zip(*(side.only([name]).tables(step) for side in (old, new)), strict=True)):
                if (row := _first_difference(a[name], b[name])) is not None:
                    raise _stale(job, now.origins[number * step + row], f"column {name!r} differs")


def _first_difference(a: pa.ChunkedArray, b: pa.ChunkedArray) -> int | None:
    try:
        kind = common_type(a.type, b.type)
        one, other = (row_digests([conform(side, kind).combine_chunks()], len(side)) for side in (a, b))
    except Mismatch:
        return 0
    return next(iter(np.flatnonzero((one != other).any(axis=1)).tolist()), None)


def _stale(job: Job, call: int, difference: str) -> CacheError:
    return CacheError(
        f"{job.name} no longer gives its stored result for {rows_of(job, [call])}: {difference}.\n"
        "  It is random, or depends on something that its key does not see. Declare that with depends_on= or version=,"
        " or replace the stored result with refresh=True."
    )
