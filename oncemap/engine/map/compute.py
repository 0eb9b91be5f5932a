"""Making the missing calls, so that the result is that of one loop even if the function keeps state."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from oncemap._errors import TransformError
from oncemap.cache.board import Board
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.map.collector import Collector
from oncemap.engine.map.front import Front
from oncemap.engine.map.schedule import Scheduler
from oncemap.engine.outside.draws import GLOBAL
from oncemap.engine.report import Report
from oncemap.engine.workers.lanes import open_lanes
from oncemap.inputs.watch.watch import Watch
from oncemap.table import Positions

_FREE_SECONDS, _LOOKING_SHARE = 0.01, 0.01  # looking at the state after every call may cost this much
_GAP_SECONDS = 0.25  # and looking before stored calls, this much
_GROWTH = 8
_USUAL_AGEING, _SLOW_AGEING = 10, 100  # the garbage collector's second threshold


def compute(collector: Collector, report: Report, board: Board | None = None) -> None:
    """With a ``board``, other processes may make some of the calls."""
    with calling(collector, report) as (watch, interrupts):
        _spread(collector, watch, report, interrupts, board, alone=collector.job.unit == "dataset")


@contextmanager
def calling(collector: Collector, report: Report) -> Iterator[tuple[Watch, Interrupts]]:
    """What has to be in place while calls are made."""
    interrupts = Interrupts()
    with interrupts.deferred(), _fewer_full_collections(), collector.watching() as watch:
        try:
            yield watch, interrupts
        finally:
            report.close()
            collector.withdraw()


@contextmanager
def _fewer_full_collections() -> Iterator[None]:
    """A batch's objects die with it, but live long enough to be taken for old, which sets off scans of the whole heap.

    Young garbage is collected as often as ever. A threshold that the program has chosen is left alone.
    """
    young, ageing, *_ = gc.get_threshold()
    if ageing != _USUAL_AGEING or sys.version_info >= (3, 14):  # where it may mean something else
        yield
        return
    gc.set_threshold(young, _SLOW_AGEING)
    try:
        yield
    finally:
        young, ageing, *_ = gc.get_threshold()
        if ageing == _SLOW_AGEING:
            gc.set_threshold(young, _USUAL_AGEING)


def _spread(
    collector: Collector, watch: Watch, report: Report, interrupts: Interrupts, board: Board | None, alone: bool
) -> None:
    job, state, todo = collector.job, collector.state, collector.missing()
    report.expect(job.count_rows(todo))
    with open_lanes(job, watch, job.count_invocations(todo), interrupts, alone, collector.crew) as lanes:
        front = Front(board, collector, len(lanes), interrupts)
        scheduler, on_copies = Scheduler(lanes, collector, interrupts, front), not lanes[0].shares_state
        if on_copies:
            state.consequence = ", and it starts again in this process, without workers"
        elif len(lanes) > 1:
            state.consequence = ", which may not be that of one loop as its calls overlap"
        try:
            while len(todo):
                if on_copies or len(lanes) > 1 or alone:
                    scheduler.run(todo)
                else:
                    _in_order(scheduler, collector, front, report, todo)
                todo = todo[:0] if scheduler.must_start_again else front.rest()
        finally:
            front.close()
            collector.flush()
    if scheduler.must_start_again:  # this process still has the state that the key describes
        _tell_of_new_start(collector, report)
        job.checker.draws.rewind()
        collector.withdraw()
        collector.usage.forget_slots()
        collector.found.forget(np.s_[:])
        collector.forget_failures()
        collector.usage.lacking, collector.has_started_again = None, True
        _still_missing(collector)
        _spread(collector, watch, report, interrupts, board=None, alone=True)


def _tell_of_new_start(collector: Collector, report: Report) -> None:
    job, usage = collector.job, collector.usage
    if usage.lacking:
        job.warn(
            f"{job.name} starts again in this process, since {usage.lacking.subject} are not the same in a worker."
            '\n  Threads share them:  workers=oncemap.Workers(count, kind="thread")'
        )
    elif usage.in_order and not collector.state.drift:
        advice = 'If any sample will do:  ignore=["random"]' if usage.in_order <= set(GLOBAL) else ""
        report.say(
            f"its calls draw from a seeded generator in turn, so it starts again without workers. {advice}".strip()
        )


def _still_missing(collector: Collector) -> Positions:
    """The calls to make after drift, which ``max_calls`` must allow too."""
    job, todo = collector.job, collector.missing()
    job.check_budget(
        collector.invocations + job.count_invocations(todo), str(collector.state.drift or "it starts again")
    )
    return todo


def _in_order(scheduler: Scheduler, collector: Collector, front: Front, report: Report, todo: Positions) -> None:
    """Once the state has changed, the stored calls after that point no longer stand, and are made too."""
    job = collector.job
    stretch = _until_drift(scheduler, collector, front, todo)
    if stretch is None:
        return
    front.close()
    are_independent = job.calls_per_invocation > 1  # packed rows were declared so
    passed_over_stored_calls = stretch[-1] - stretch[0] >= len(stretch)
    if passed_over_stored_calls and not are_independent:
        raise TransformError(f"{job.name} changed its own state between reused calls: {collector.state.advice()}")
    collector.flush()
    if not are_independent:
        collector.found.forget(np.s_[stretch[-1] + 1 :])
    missing = _still_missing(collector)
    if len(rest := missing[missing > stretch[-1]]):
        report.expect(job.count_rows(rest))
        scheduler.run(rest)


def _until_drift(scheduler: Scheduler, collector: Collector, front: Front, todo: Positions) -> Positions | None:
    """Make calls a stretch at a time, and give the stretch after which the state had changed, if any.

    A stored call stands only if the state is unchanged when its turn comes, so a stretch ends before one. Stretches are
    also as short as the cost of looking allows, to catch a state that comes back to where it was, such as a toggle.
    """
    job, state, began = collector.job, collector.state, time.monotonic()
    cutting_seconds = 0.0
    gaps = np.flatnonzero(np.diff(todo) > 1) + 1 if job.calls_per_invocation == 1 else todo[:0]
    free_seconds = 0 if job.options["batched"] else _FREE_SECONDS
    start, size = 0, job.calls_per_invocation
    while start < len(todo) and not front.has_met:
        end = start + size
        next_gap = gaps.searchsorted(start, "right")
        if next_gap < len(gaps) and state.total_seconds + cutting_seconds < _GAP_SECONDS:
            end = min(end, int(gaps[next_gap]))
        scheduler.run(todo[start:end])
        if collector.look():
            return front.before_end(todo[start:end])
        cutting_seconds += collector.seconds_to_convert
        if state.total_seconds + cutting_seconds > free_seconds + _LOOKING_SHARE * (time.monotonic() - began):
            size *= _GROWTH
        start = end
    return None
