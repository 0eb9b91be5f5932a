"""Which calls a map must make, and why."""

from collections.abc import Callable

import numpy as np

from oncemap._errors import TransformError
from oncemap._wording import counted
from oncemap.cache import segments
from oncemap.cache.history import History, Reason
from oncemap.cache.manifest import Manifest
from oncemap.cache.rows import get_positions
from oncemap.engine.call.job import Job
from oncemap.engine.map import index
from oncemap.engine.map.assemble import Assembly
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.columns import merge
from oncemap.engine.map.index import Found
from oncemap.engine.modes import Mode


def stored_calls(job: Job, calls: Calls) -> Found:
    """Calls that hold only together are of use only if all of them are there."""
    for scope in (calls.joint_scope, calls.overlapped_scope) if job.overlaps else (calls.joint_scope,):
        found = index.look_up(job.store, scope, calls)
        if not len(found.missing()):
            return found
    return Found(job.calls) if job.unit == "dataset" else index.look_up(job.store, calls.scope, calls)


def make_plan(job: Job, original: Manifest, calls: Calls, mode: Mode, history: History) -> tuple[Found, Reason | None]:
    """The stored calls that will be reused, and why there are others, if there are."""
    if not job.calls:
        return Found(0), None
    if not mode.reuses:
        found = Found(job.calls)
        found.newest = max((segment.time for segment in segments.listed(job.store, calls.scope)), default=0)
        return found, Reason(mode.reason, is_news=False)
    found = stored_calls(job, calls)
    if callable(test := job.options["refresh"]) and (chosen := _refresh(job, original, calls, found, test)):
        return found, Reason(f"the refresh test chose {counted(chosen, 'row')}", is_news=False)
    return found, _reason(job, calls, history, found) if len(found.missing()) else None


def _refresh(job: Job, original: Manifest, calls: Calls, found: Found, test: Callable[..., object]) -> int:
    """Forget the calls with an output row that passes the test, and count those rows."""
    if not found.shards:
        return 0
    assembly = Assembly(job, original, found)
    new = assembly.new_columns()
    chosen = []
    for number, row in enumerate(merge(job, original, new).python_rows()):
        try:
            if test(row):
                chosen.append(number)
        except Exception as error:
            raise TransformError(f"{job.name}: the refresh test raised {error!r} on stored row {number}.") from error
    if chosen and found.scope != calls.scope:  # they depend on each other
        found.forget(np.s_[:])
    elif job.kind == "filter" and new.input_rows:
        found.forget(get_positions(job.store, new.input_rows)[chosen] // job.rows_per_call)
    else:
        found.forget(assembly.call_of_row[chosen])
    return len(chosen)


def _reason(job: Job, calls: Calls, history: History, found: Found) -> Reason:
    known = history.known
    if (known is None and not found.shards) or (known and known.get("whole") == calls.joint_scope):
        return history.reason()
    if known and known.get("columns") != calls.columns and not found.shards:
        before, now = known.get("columns", {}), calls.columns
        changes = [
            f"input column {name!r} changed: {before.get(name, 'absent')} -> {now.get(name, 'absent')}"
            for name in before | now
            if before.get(name) != now.get(name)
        ]
        return Reason("; ".join(changes))
    rows = counted(job.count_rows(found.missing()), "row")
    files = " or the files that they name" if calls.files is not None else ""
    where = {"row": rows, "batch": f"the batches of {rows}", "dataset": "some rows"}[job.unit]
    return Reason(f"input columns {list(calls.columns)}{files} are new or changed in {where}", is_news=False)
