"""Making the missing calls, so that the result is that of one loop even if the function keeps state."""

import re
import time

import numpy as np

from oncemap._errors import TransformError
from oncemap.cache.mapping.collector import Collector
from oncemap.cache.mapping.interrupts import Interrupts
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.report import Report, warn
from oncemap.cache.mapping.schedule import Scheduler
from oncemap.cache.rows import Positions
from oncemap.cache.workers.lanes import open_lanes

_CHECKING_SECONDS = 0.25


def invocations(job: Job, calls: Positions) -> int:
    return -(-len(calls) // job.pack)


def check_budget(job: Job, calls: Positions, reason: str) -> None:
    if job.options.max_calls is not None and invocations(job, calls) > job.options.max_calls:
        raise TransformError(
            f"{job.name} needs {invocations(job, calls):,} calls, but max_calls is {job.options.max_calls:,}."
            f" They are needed since {reason}.\n  If that is expected, raise max_calls."
        )


def compute(collector: Collector, report: Report) -> bool:
    """Make every missing call, and say whether they ran at the same time as each other in this process."""
    job, interrupts = collector.job, Interrupts()
    with interrupts.deferred():
        try:
            concurrent = _spread(collector, report, interrupts, job.options.unit == "dataset")
        finally:
            report.close()
    if collector.changes:
        _warn(collector, concurrent)
    return concurrent


def _spread(collector: Collector, report: Report, interrupts: Interrupts, alone: bool) -> bool:
    job, todo = collector.job, collector.found.missing()
    report.expect(job.count_rows(todo))
    with open_lanes(job, invocations(job, todo), interrupts, alone) as lanes:
        scheduler, in_order = Scheduler(lanes, collector, interrupts), len(lanes) == 1 and lanes[0].shares_state
        try:
            _in_order(scheduler, collector, report, todo) if in_order else scheduler.run(todo)
        finally:
            collector.flush()
    if collector.changes and not lanes[0].shares_state:  # this process still has the state that the key describes
        collector.found.shard[:], collector.failures = -1, []
        check_budget(job, collector.found.missing(), str(collector.changes[0]))
        return _spread(collector, report, interrupts, alone=True)
    return lanes[0].shares_state and not in_order


def _in_order(scheduler: Scheduler, collector: Collector, report: Report, todo: Positions) -> None:
    """A stored call stands only if the state is unchanged when its turn comes, so look before passing over any."""
    job, found = collector.job, collector.found
    # The look after the first call catches a state that comes back to where it was, such as a toggle.
    gaps = np.flatnonzero(np.diff(todo) > 1) + 1 if job.pack == 1 else todo[:0]
    ends, start, spent = iter(np.union1d([min(job.pack, len(todo)), len(todo)], gaps)), 0, 0.0
    while start < len(todo):
        end = int(next(ends)) if spent < _CHECKING_SECONDS else len(todo)
        scheduler.run(todo[start:end])
        started = time.monotonic()
        changed, last = collector.changed(), int(todo[end - 1])
        spent += time.monotonic() - started + 0.001
        if changed and job.pack > 1:  # its rows were declared independent
            return scheduler.run(todo[end:]) if end < len(todo) else None
        if changed and last - todo[start] >= end - start:
            raise TransformError(f"{job.name} changed its own state between reused calls: {_advice(collector)}")
        if changed:
            found.shard[last + 1 :] = -1
            check_budget(job, np.concatenate([todo[:end], rest := np.arange(last + 1, job.calls)]), "it keeps state")
            report.expect(job.count_rows(rest))
            return scheduler.run(rest) if len(rest) else None
        start = end
    return None


def _advice(collector: Collector) -> str:
    change = collector.changes[0]
    step = change.path.rpartition(" -> ")[2].removeprefix("global ").removeprefix("closure ")
    name = re.split(r"\[|\.\(", step)[0]  # the variable or attribute, not the item or the pickled part within it
    return (
        f'{change}.\n  If that cannot change the result:  ignore=["{name}"]'
        '\n  If rows depend on earlier rows:    reuse="dataset"'
    )


def _warn(collector: Collector, concurrent: bool) -> None:
    name = collector.job.name
    if moved := collector.moved_files():
        warn(f"a file changed while {name} ran, so the result is not kept: {moved[0]}.")
    else:
        overlap = ", which may not be that of one loop as its calls overlapped" if concurrent else ""
        warn(f"{name} changed its own state, so only its whole result is kept{overlap}: {_advice(collector)}")
