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

_READING_SHARE = 100  # a lead without company spends one part in this many on reading the board
_WORTH_SHARING = 5  # polls of the board, that the rest must take
_PATIENCE_SECONDS, _PATIENCE_SHARE = 60.0, 4  # for a helper: this long, and this many times what the lead would take


class Front:
    """How far the lead may go. Without a ``board`` that is all the way."""

    def __init__(self, board: Board | None, collector: Collector, lanes: int, interrupts: Interrupts) -> None:
        self._board, self._collector, self._interrupts = board, collector, interrupts
        self._sizer = Sizer(collector, lanes)
        self._has_company = self._is_open = False
        self._given_up_on: set[str] = set()
        self._read_after = self._claiming_seconds = 0.0
        self.begin(np.empty(0, np.int64))

    def begin(self, todo: Positions) -> None:
        """Start on some calls, in order."""
        self._ahead = todo  # those that have not been admitted
        self._end = 0 if self._has_company else self._collector.job.calls
        self.has_met = False  # whether it has stopped at a call that a helper has taken

    def admit(self, calls: Positions) -> Positions:
        """Those of the next calls that the lead may make."""
        if self._board is None or not len(calls):
            return calls
        if not self.has_met and (calls[-1] >= self._end or time.monotonic() > self._read_after):
            self._advance(self._board, int(calls[-1]))
        admitted = self.before_end(calls)
        self.has_met |= len(admitted) < len(calls)
        if len(admitted):
            self._ahead = self._ahead[self._ahead.searchsorted(admitted[-1], "right") :]
        return admitted

    def before_end(self, calls: Positions) -> Positions:
        return calls[: calls.searchsorted(self._end)]

    def _advance(self, board: Board, last_wanted: int) -> None:
        began = time.monotonic()
        posts = [] if self._is_open else board.read()
        self._has_company |= bool(posts)
        if not self._has_company:
            self._read_after = began + max(board.poll_seconds, _READING_SHARE * (time.monotonic() - began))
            return
        self._sizer.measure()
        if not self._is_open and 0 < self._sizer.rate * _WORTH_SHARING * board.poll_seconds < len(self._ahead):
            self._collector.flush()  # which shows whether the calls so far hold alone
            self._is_open, self._read_after = True, np.inf
        if not self._collector.publishes_each_call:
            self.close()
            return
        self._end = self._collector.job.calls
        if self._is_open:
            self._end = self._end_of_range(board.read(), last_wanted)
            board.post("front", 0, self._end)
            posts = board.read()
        self._collector.catch_up()
        taken = are_claimed(self._ahead, self._heeded(posts)) | (self._collector.found.shard[self._ahead] >= 0)
        if taken.any():
            self._end = min(self._end, int(self._ahead[taken.argmax()]))
        self._claiming_seconds = time.monotonic() - began

    def _end_of_range(self, posts: list[Post], last_wanted: int) -> int:
        missing = self._ahead[self._collector.found.shard[self._ahead] < 0]
        free = len(missing) - int(are_claimed(missing, posts).sum())
        size = self._sizer.size(free, posts, self._claiming_seconds)
        end = int(self._ahead[size]) if size < len(self._ahead) else self._collector.job.calls
        return max(end, last_wanted + 1)

    def _heeded(self, posts: list[Post]) -> list[Post]:
        return [post for post in posts if post.role == "back" and post.name not in self._given_up_on]

    def wait(self) -> Positions:
        """After it has met the helpers: the calls that are still to be made, once the first of them is free."""
        collector, awaited, since = self._collector, None, 0.0
        collector.flush()
        if not collector.publishes_each_call:
            self.close()
        while self._board:
            posts = self._heeded(self._board.read())
            collector.catch_up()
            todo = collector.untried()
            holder = next((post for post in posts if are_claimed(todo[:1], [post]).any()), None)
            if holder is None:
                break
            if holder != awaited:
                awaited, since = holder, time.monotonic()
            self._give_up_if_late(holder, int(are_claimed(todo, [holder]).sum()), time.monotonic() - since)
            with self._interrupts.allowed():
                self._board.pause()
        self._sizer.start_timing()
        return collector.untried()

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
        self._board, self._has_company = None, False
        self.begin(self._ahead)
