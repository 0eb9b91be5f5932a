"""Making the missing calls, so that the result is that of one loop even if the function keeps state."""

import time

import numpy as np

from oncemap._errors import TransformError
from oncemap.cache.mapping.collector import Collector
from oncemap.cache.mapping.interrupts import Interrupts
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.report import Report
from oncemap.cache.mapping.schedule import Scheduler
from oncemap.cache.rows import Positions
from oncemap.cache.workers.lanes import open_lanes

_FREE_SECONDS, _LOOKING_SHARE = 0.01, 0.01  # looking at the state after every call may cost this much
_GAP_SECONDS = 0.25  # and looking before stored calls, this much
_GROWTH = 8
_RESTARTED = ", and it starts again in this process, without workers"
_OVERLAPPED = ", which may not be that of one loop as its calls overlap"


def invocations(job: Job, calls: Positions) -> int:
    return -(-len(calls) // job.pack)


def check_budget(job: Job, needed: int, reason: str) -> None:
    if job.options.max_calls is not None and needed > job.options.max_calls:
        raise TransformError(
            f"{job.name} needs {needed:,} calls, but max_calls is {job.options.max_calls:,}."
            f" They are needed since {reason}.\n  If that is expected, raise max_calls."
        )


def compute(collector: Collector, report: Report) -> None:
    """Make every missing call."""
    interrupts = Interrupts()
    with interrupts.deferred():
        try:
            _spread(collector, report, interrupts, alone=collector.job.options.unit == "dataset")
        finally:
            report.close()


def _spread(collector: Collector, report: Report, interrupts: Interrupts, alone: bool) -> None:
    job, state, todo = collector.job, collector.state, collector.found.missing()
    report.expect(job.count_rows(todo))
    with open_lanes(job, invocations(job, todo), interrupts, alone) as lanes:
        scheduler, distant = Scheduler(lanes, collector, interrupts), not lanes[0].shares_state
        state.consequence = _RESTARTED if distant else _OVERLAPPED if len(lanes) > 1 else ""
        try:
            if distant or len(lanes) > 1 or alone:
                scheduler.run(todo)
            else:
                _in_order(scheduler, collector, report, todo)
        finally:
            collector.flush()
    if state.changes and distant:  # this process still has the state that the key describes
        collector.found.shard[:], collector.failures = -1, []
        _replanned(collector)
        _spread(collector, report, interrupts, alone=True)


def _replanned(collector: Collector) -> Positions:
    job, todo = collector.job, collector.found.missing()
    check_budget(job, collector.invocations + invocations(job, todo), str(collector.state.changes[0]))
    return todo


def _in_order(scheduler: Scheduler, collector: Collector, report: Report, todo: Positions) -> None:
    """Make calls a stretch at a time, and look at the state after each.

    A stored call stands only if the state is unchanged when its turn comes, so a stretch ends before one. Stretches are
    also as short as the cost of looking allows, to catch a state that comes back to where it was, such as a toggle.
    """
    job, state, began = collector.job, collector.state, time.monotonic()
    gaps = np.flatnonzero(np.diff(todo) > 1) + 1 if job.pack == 1 else todo[:0]  # packed rows were declared independent
    start, size = 0, job.pack
    while start < len(todo):
        end, gap = min(len(todo), start + size), gaps.searchsorted(start, "right")
        if gap < len(gaps) and state.spent < _GAP_SECONDS:
            end = min(end, int(gaps[gap]))
        scheduler.run(todo[start:end])
        if state.changed():
            break
        start, elapsed = end, time.monotonic() - began
        if state.spent > (0 if job.options.batched else _FREE_SECONDS) + _LOOKING_SHARE * elapsed:
            size *= _GROWTH
    else:
        return
    if job.pack == 1 and todo[end - 1] - todo[start] >= end - start:
        raise TransformError(f"{job.name} changed its own state between reused calls: {state.advice()}")
    collector.flush()
    if job.pack == 1:
        collector.found.shard[todo[end - 1] + 1 :] = -1
    rest = _replanned(collector)
    if len(rest := rest[rest > todo[end - 1]]):
        report.expect(job.count_rows(rest))
        scheduler.run(rest)
