"""A helper's side of a map that processes share: while it waits for the lead, it makes calls from the end.

All that it gives the lead is stored calls that hold alone. At anything else it stops, and leaves that to the lead.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oncemap.cache.board import Board, Post, chance, is_open
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.map.collector import Collector
from oncemap.engine.map.compute import calling
from oncemap.engine.map.ranges import Sizer, are_claimed
from oncemap.engine.map.schedule import Scheduler
from oncemap.engine.report import Report
from oncemap.engine.workers.lanes import open_lanes
from oncemap.table import Positions


class Help(NamedTuple):
    """What a process has done for another's run."""

    rows: int = 0
    invocations: int = 0
    seconds: float = 0.0  # that its calls took
    has_given_up: bool = False


def help_lead(board: Board, collector: Collector, report: Report) -> Help:
    """Make calls for as long as the lead wants any."""
    job, todo = collector.job, collector.missing()
    most = job.options["max_calls"]
    if most is not None and job.count_invocations(todo) > most:
        return Help(has_given_up=True)
    report.say("helping the process that is doing the same work")
    report.expect(job.count_rows(todo))
    collector.is_shared = True
    try:
        has_given_up = not _make_calls(board, collector, report)
    except Exception as error:  # if it comes of a row, the lead will raise it in its turn
        report.say(f"stopped helping, and waiting for the other process: {_first_line(error)}")
        has_given_up = True
    finally:
        board.withdraw("back")
    if has_given_up:
        job.checker.draws.rewind()
    made = np.flatnonzero(collector.computed)
    rows, seconds = job.count_rows(made), collector.found.seconds(made)
    return Help(rows, collector.invocations, seconds, has_given_up)


def _first_line(error: Exception) -> str:
    return (str(error) or repr(error)).splitlines()[0]


def _make_calls(board: Board, collector: Collector, report: Report) -> bool:
    """It gives whether its calls were of use to the end."""
    job, changes = collector.job, len(collector.found.inputs.changes)
    invocations = job.count_invocations(collector.missing())
    with (
        calling(collector, report) as (watch, interrupts),
        open_lanes(job, watch, max(1, invocations), interrupts, alone=False) as lanes,
    ):
        scheduler = Scheduler(lanes, collector, interrupts)
        for calls in _Claimer(board, collector, len(lanes), interrupts).ranges():
            if len(collector.found.inputs.changes) > changes:  # the others' calls do not hold here, nor its own there
                return False
            with collector.limited_to(calls):
                scheduler.run(calls)
            if not collector.can_be_shared:
                return False
            board.withdraw("back")
    return True


class _Claimer:
    def __init__(self, board: Board, collector: Collector, lanes: int, interrupts: Interrupts) -> None:
        self._board, self._collector, self._interrupts = board, collector, interrupts
        self._sizer = Sizer(collector, lanes)
        self._claiming_seconds = 0.0
        self._has_collided = False

    def ranges(self) -> Iterator[Positions]:
        """Each is posted when it is given."""
        began = time.monotonic()
        while is_open(posts := self._board.read()):
            self._collector.catch_up()
            calls = self._claim(self._choose(posts))
            if len(calls):
                self._claiming_seconds = time.monotonic() - began
                self._sizer.start_timing()
                yield calls
                self._sizer.measure()
            else:
                with self._interrupts.allowed():
                    self._board.pause()
            began = time.monotonic()

    def _choose(self, posts: list[Post]) -> Positions:
        """The last free calls that no post divides."""
        untried = self._collector.untried()
        free = untried[~are_claimed(untried, posts)]
        size = self._sizer.size(len(free), posts, self._claiming_seconds + self._collector.state.last_seconds)
        if self._has_collided and len(free):  # the others may be about to choose the same again
            places = min(len(posts), -(-len(free) // size))
            free = free[: len(free) - size * chance.randrange(places)]
        chosen = free[-size:]
        dividers = [post.stop for post in posts if len(chosen) and post.stop <= chosen[-1]]
        return chosen[chosen >= max(dividers, default=0)]

    def _claim(self, chosen: Positions) -> Positions:
        """Those that are still missing once they are this process's, or none if another wants any of them."""
        if not len(chosen):
            return chosen
        start, stop = int(chosen[0]), int(chosen[-1]) + 1
        self._board.post("back", start, stop)
        posts = self._board.read()
        self._has_collided = any(post.start < stop and start < post.stop for post in posts)
        self._collector.catch_up()
        is_mine = is_open(posts) and not self._has_collided
        missing = chosen[self._collector.found.shard[chosen] < 0] if is_mine else chosen[:0]
        if not len(missing):
            self._board.withdraw("back")
        return missing
