"""Dealing calls out to lanes in units, whatever the lanes are.

queue of calls --unit--> lane.submit --> Future --> finished queue --> collector
     ^                                                   |
     +---- what a unit did not reach, or a lost worker's unit in smaller parts
"""

import queue
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from oncemap._errors import TransformError
from oncemap.engine.call.caller import Outcome
from oncemap.engine.call.outputs import Failed, rows_in_words
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.map.collector import KEY_SHARE, Collector
from oncemap.engine.map.front import Front
from oncemap.engine.workers.lane import Fate, Lane
from oncemap.table import Positions

_POLL = 0.05
_SILENCE = 60.0  # after this long without an answer, the run says what it waits for
_GRACE = 1.0  # how long a stopped run waits for the calls that its workers have finished
_GROWTH = 16
_RETRY_PARTS = 32


class Unit(NamedTuple):
    calls: Positions  # none, to start a lane
    losses: int = 0  # how often a worker was lost on it before


class Scheduler:
    """With a ``front``, it leaves out the calls that lie beyond that."""

    def __init__(
        self, lanes: list[Lane], collector: Collector, interrupts: Interrupts, front: Front | None = None
    ) -> None:
        self._front = front
        self._lanes, self._collector, self._interrupts, self._job = lanes, collector, interrupts, collector.job
        self._queue: deque[Unit] = deque()
        self._idle: list[Lane] = []
        self._halted: list[Lane] = []  # whose calls are all beyond a failure
        self._busy: dict[Future[Outcome], tuple[Lane, Unit]] = {}
        self._finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
        self._stop: BaseException | None = None
        self._most_calls = lanes[0].unit_calls  # in a unit: as many as fill its time
        self._least_calls = 1  # and as few as are worth sending
        self._unit_seconds = lanes[0].unit_seconds
        self._heard_at, self._patience = time.monotonic(), _SILENCE
        for lane in lanes:
            self._submit(lane, Unit(np.empty(0, np.int64)))

    def run(self, calls: Positions) -> None:
        """Make these calls. If anything ends the run, what is finished reaches the collector before it is raised."""
        self._queue.append(Unit(calls))
        try:
            while self._has_more_to_do() and not self._over():
                while self._idle and self._queue:
                    if len((unit := self._next()).calls):
                        self._submit(self._idle.pop(), unit)
                if self._busy:
                    self._receive()
                self._collector.tick()
                self._tell_if_stuck()
        finally:
            if self._queue or self._over() or self._has_calls_out():
                self._wind_down()
        if self._stop:
            raise self._stop
        if self._collector.first_failure.horizon is not None and not self.must_start_again:
            if not self._halted and len(earlier := self._collector.untried_before_failure()):
                self.run(earlier)
            raise self._collector.error()

    def _tell_if_stuck(self) -> None:
        if (silence := time.monotonic() - self._heard_at) < self._patience or not self._busy:
            return
        self._patience *= 4  # calls may simply be slow
        units = [unit for _, unit in self._busy.values()]
        calls = next((unit.calls for unit in units if len(unit.calls)), None)
        what = "to start" if calls is None else f"to finish {rows_in_words(self._job, calls)}"
        others = f", and for {len(units) - 1:,} more" if len(units) > 1 else ""
        self._collector.say(f"still waiting after {silence:.0f} s for a worker {what}{others}")

    def _has_more_to_do(self) -> bool:
        """After a failure, only the calls before it are wanted: one of those may fail too, and is then the first."""
        horizon = self._collector.first_failure.horizon
        if horizon is None:
            return bool(self._queue) or self._has_calls_out()
        earlier = (unit._replace(calls=unit.calls[unit.calls < horizon]) for unit in self._queue)
        self._queue = deque(unit for unit in earlier if len(unit.calls))
        for lane, unit in self._busy.values():
            if len(unit.calls) and unit.calls[0] > horizon and lane not in self._halted:
                self._halted.append(lane)
                lane.halt()
        return bool(self._queue) or any(len(it.calls) and it.calls[0] < horizon for _, it in self._busy.values())

    def _has_calls_out(self) -> bool:
        return any(len(unit.calls) for _, unit in self._busy.values())

    def _over(self) -> bool:
        if self._interrupts.pending:
            self._stop = KeyboardInterrupt()
        return bool(self._stop) or self.must_start_again

    @property
    def must_start_again(self) -> bool:
        """Whether these lanes cannot give what one loop would."""
        usage, on_copies = self._collector.usage, not self._lanes[0].shares_state
        return bool(usage.in_order and (on_copies or len(self._lanes) > 1)) or (
            on_copies and bool(self._collector.state.drift or usage.lacking)
        )

    def _next(self) -> Unit:
        calls, losses = self._queue.popleft()
        lanes, together = len(self._lanes), self._job.calls_per_invocation
        share = len(calls) if lanes == 1 else max(self._least_calls, len(calls) // (2 * lanes))
        size = together * max(1, min(self._most_calls, share) // together)
        admitted = self._front.admit(calls[:size]) if self._front else calls[:size]
        has_met_helper = len(admitted) < min(size, len(calls))  # then the front says later which calls are left
        if size < len(calls) and not has_met_helper:
            self._queue.appendleft(Unit(calls[size:], losses))
        return Unit(admitted, losses)

    def _submit(self, lane: Lane, unit: Unit) -> None:
        future = lane.submit(unit.calls, 2 * self._unit_seconds)
        self._busy[future] = lane, unit
        future.add_done_callback(self._finished.put)

    def _receive(self) -> None:
        with suppress(queue.Empty):
            future = self._finished.get(timeout=_POLL)
            self._heard_at = time.monotonic()
            if future in self._busy:
                self._settle(future, *self._busy.pop(future))
        for future, (lane, unit) in list(self._busy.items()):
            if lane.overdue():
                del self._busy[future]
                unfinished = self._unfinished(lane, unit)
                self._lost(lane, unfinished, lane.replace(None))

    def _unfinished(self, lane: Lane, unit: Unit) -> Unit:
        """What is left of an overdue unit, once the calls before the stuck one have been taken in."""
        outcome = lane.salvage()
        self._stop = self._stop or self._collector.add(outcome)
        done = [output.calls for output in outcome.outputs] + [failed.calls for failed in outcome.failures]
        return unit._replace(calls=np.setdiff1d(unit.calls, np.concatenate(done))) if done else unit

    def _settle(self, future: Future[Outcome], lane: Lane, unit: Unit) -> None:
        try:
            outcome = future.result()
        except Exception as error:
            if lane in self._halted:
                return None
            return self._lost(lane, unit, Fate("") if self._over() else lane.replace(error))
        if lane in self._halted:
            outcome.stop = None  # being halted is no news
            self._collector.add(outcome)
            return None
        self._idle.append(lane)
        if outcome.taken < len(unit.calls):
            self._queue.appendleft(unit._replace(calls=unit.calls[outcome.taken :]))
        stop = self._collector.add(outcome)
        if outcome.taken:
            rate = outcome.taken / max(outcome.seconds, 1e-6)
            overhead = outcome.overhead + self._collector.seconds_to_convert
            self._unit_seconds = max(lane.unit_seconds, KEY_SHARE * overhead)
            fitting = lane.unit_bytes * outcome.taken / max(1, outcome.output_bytes)
            grown = _GROWTH * max(outcome.taken, self._most_calls)
            self._most_calls = lane.unit_calls = int(min(rate * self._unit_seconds, fitting, grown))
            self._least_calls = int(rate * self._unit_seconds / KEY_SHARE)
        self._stop = self._stop or stop
        return None

    def _lost(self, lane: Lane, unit: Unit, fate: Fate) -> None:
        """Try a lost worker's calls again, in parts small enough to show which rows are at fault."""
        if self._over():
            return
        calls, options = unit.calls, self._job.options
        can_skip = fate.is_timeout and len(calls) and options["on_error"] == "skip"
        if unit.losses >= max(1, options["retries"] if fate.is_timeout else 0) and not can_skip:
            place = f"on {rows_in_words(self._job, calls)}" if len(calls) else "while starting"
            self._stop = TransformError(
                f"{self._job.name}: a worker {fate.text} {place}, after another was lost on the same work.\n"
                "  Finished calls are kept. Run without workers to see the failure in this process."
                + ('\n  on_error="skip" leaves out a call that keeps timing out.' if fate.is_timeout else "")
            )
            return
        self._submit(lane, Unit(calls[:0], losses=int(not len(calls))))
        timeout = Outcome(invocations=int(fate.is_timeout))
        if can_skip and len(calls) == 1 and unit.losses >= max(1, options["retries"]):
            timeout.failures.append(Failed(calls, TimeoutError(f"it {fate.text}")))
            calls = calls[:0]
        self._stop = self._collector.add(timeout)
        self._queue.extendleft(Unit(part, unit.losses + 1) for part in reversed(self._parts(calls)))

    def _parts(self, calls: Positions) -> list[Positions]:
        together = self._job.calls_per_invocation
        if len(calls) <= together:  # rows that were packed into one invocation are halved
            size = max(1, -(-len(calls) // 2)) if self._job.options["on_error"] == "skip" else together
        else:
            size = together * -(-len(calls) // (together * _RETRY_PARTS))
        return [calls[start : start + size] for start in range(0, len(calls), size)]

    def _wind_down(self) -> None:
        for lane, unit in self._busy.values():
            # A part that is being tried again is short, and was done once, so it may finish.
            if lane not in self._halted and (not unit.losses or self._interrupts.pending):
                lane.halt()
        stop = self._stop
        self._stop = stop or KeyboardInterrupt()  # what the halted lanes say is not the cause
        deadline = time.monotonic() + _GRACE
        while self._has_calls_out() and time.monotonic() < deadline:
            self._receive()
        for lane, unit in self._busy.values():
            if len(unit.calls):
                self._collector.add(lane.salvage())
        self._stop = stop
