"""The lead's side of a map that processes share.

    calls   0 ........................................................ n
            [ the lead, in order --> )   free   [ helper )[ helper )[ stored )
                                                <-- helpers claim from the end

The lead is the loop. It passes over a call only once that is stored, which is what any reuse does. So its result and
its first failure are a loop's whatever the helpers meet. If calls turn out to depend on each other, it goes on alone.
"""

import time

import numpy as np

from oncemap._wording import counted
from oncemap.cache.board import Board, Post
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.map.collector import Collector
from oncemap.engine.map.ranges import Sizer, are_claimed
from oncemap.table import Positions

_WORTH_SHARING = 5  # polls of the board, that the rest must take
_PATIENCE_SECONDS, _PATIENCE_SHARE = 60.0, 4  # for a helper: this long, and this many times what the lead would take


class Front:
    """How far the lead may go. Without a ``board``, and until it opens the work to helpers, that is all the way."""

    def __init__(self, board: Board | None, collector: Collector, lanes: int, interrupts: Interrupts) -> None:
        self._board, self._collector, self._interrupts = board, collector, interrupts
        self._sizer = Sizer(collector, lanes)
        self._wanted = collector.missing() if board else np.empty(0, np.int64)
        self._given_up_on: set[str] = set()
        self._claiming_seconds = 0.0
        self._may_have_left_calls = False  # in this pass over them
        self._start_at(0)

    def _start_at(self, call: int) -> None:
        self._next = call  # the first that has not been admitted
        self._end = call if self._collector.is_shared else self._collector.job.calls  # of its claim
        self.has_met = False  # whether it has stopped at a call that a helper has taken

    @property
    def _ahead(self) -> Positions:
        return self._wanted[self._wanted.searchsorted(self._next) :]

    def admit(self, calls: Positions) -> Positions:
        """Those of the next calls that the lead may make."""
        collector = self._collector
        if collector.first_failure.horizon is not None:  # it needs every call before that, whoever has claimed it
            self.close()
        if self._board is None or not len(calls):
            return calls
        self._sizer.measure()
        if not collector.is_shared and self._board.has_company() and self._is_worth_sharing(self._board):
            self._open(self._board)
        if collector.may_have_clashed:
            self.has_met = True
            return calls[:0]
        if self._board and calls[-1] >= self._end and not self.has_met:
            self._claim_up_to(self._board, int(calls[-1]))
        admitted = self.before_end(calls)
        self.has_met |= len(admitted) < len(calls)
        if len(admitted):
            self._next = max(self._next, int(admitted[-1]) + 1)
        return admitted

    def before_end(self, calls: Positions) -> Positions:
        return calls[: calls.searchsorted(self._end)]

    def _is_worth_sharing(self, board: Board) -> bool:
        """A helper is as slow to start as the lead was, which may have had to load a model."""
        if self._sizer.startup_seconds is None:
            return False
        seconds_left = len(self._ahead) / self._sizer.rate
        return seconds_left > max(self._sizer.startup_seconds, _WORTH_SHARING * board.poll_seconds)

    def _open(self, board: Board) -> None:
        collector, job = self._collector, self._collector.job
        collector.flush()  # which shows whether the calls so far hold alone
        if not collector.can_be_shared:
            self.close()
            return
        collector.is_shared = self._may_have_left_calls = True
        self._end = self._next
        if collector.usage.self_seeded and self._wanted[-1] == job.calls - 1:  # that call leaves the generator
            board.post("back", job.calls - 1, job.calls)
            collector.is_last_call_last = True

    def _claim_up_to(self, board: Board, last_wanted: int) -> None:
        """Move the end of its claim on, but not past a call that a helper has claimed or made."""
        collector, ahead, began = self._collector, self._ahead, time.monotonic()
        if not collector.publishes_each_call:
            self.close()
            return
        self._end = max(self._end_of_range(board.read()), last_wanted + 1)
        board.post("front", 0, self._end)
        is_claimed = are_claimed(ahead, self._heeded(board.read()))
        collector.catch_up()
        if (is_taken := is_claimed | (collector.found.shard[ahead] >= 0)).any():
            self._end = min(self._end, int(ahead[is_taken.argmax()]))
        self._claiming_seconds = time.monotonic() - began

    def _end_of_range(self, posts: list[Post]) -> int:
        ahead = self._ahead
        missing = ahead[self._collector.found.shard[ahead] < 0]
        free = len(missing) - int(are_claimed(missing, posts).sum())
        size = self._sizer.size(free, posts, self._claiming_seconds)
        return int(ahead[size]) if size < len(ahead) else self._collector.job.calls

    def _heeded(self, posts: list[Post]) -> list[Post]:
        return [post for post in posts if post.role == "back" and post.name not in self._given_up_on]

    def rest(self) -> Positions:
        """After a pass over the calls: those that are still to be made, once the first of them is free."""
        collector = self._collector
        if not self._may_have_left_calls:
            return self._wanted[:0]
        collector.flush()
        if self._board and collector.publishes_each_call:
            self._wait(self._board)
        if not collector.can_be_shared:
            self.close()
        self._may_have_left_calls = collector.is_shared
        todo = collector.untried()
        self._start_at(int(todo[0]) if len(todo) else 0)
        self._sizer.start_timing()
        return todo

    def _wait(self, board: Board) -> None:
        """For the helper that has the next call. If calls may clash, for every helper."""
        collector, awaited, since = self._collector, None, 0.0
        if collector.may_have_clashed:
            board.withdraw("front")
        while True:
            posts = self._heeded(board.read())
            collector.catch_up()
            todo = collector.untried()
            holders = [post for post in posts if collector.may_have_clashed or are_claimed(todo[:1], [post]).any()]
            if not holders:
                return
            if holders[0] != awaited:
                awaited, since = holders[0], time.monotonic()
            self._give_up_if_late(awaited, int(are_claimed(todo, [awaited]).sum()), time.monotonic() - since)
            with self._interrupts.allowed():
                board.pause()

    def _give_up_if_late(self, holder: Post, calls: int, waited: float) -> None:
        """A helper may be alive and yet stopped, as under a debugger."""
        own_seconds = calls / self._sizer.rate if self._sizer.rate else 0
        if waited > _PATIENCE_SECONDS + _PATIENCE_SHARE * own_seconds:
            self._given_up_on.add(holder.name)
            self._collector.say(f"making {counted(calls, 'call')} that another process has had for {waited:.0f} s")

    def close(self) -> None:
        """Go on alone. The helpers stop at the end of their ranges."""
        if self._board:
            self._board.withdraw("front")
        self._board, self._collector.is_shared = None, False
        self._start_at(self._next)
