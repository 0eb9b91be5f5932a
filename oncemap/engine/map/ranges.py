"""The ranges of calls that processes claim while they share a map: whose a call is, and how many to claim."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncemap.cache.board import Post
from oncemap.engine.map.collector import Collector
from oncemap.table import Positions

_RANGE_SECONDS, _LEAST_SECONDS = 2.0, 0.05
_CLAIMING_SHARE, _LEAST_SHARE = 20, 3  # a range lasts this many times as long as it takes to claim one
_TURNS_PER_LANE = 8  # a helper's lanes idle at the end of each range
_GROWTH = 16


def are_claimed(calls: Positions, posts: Iterable[Post]) -> np.ndarray[Any, np.dtype[np.bool_]]:
    """For each of some calls in order, whether a post covers it."""
    claimed = np.zeros(len(calls), bool)
    for post in posts:
        claimed[calls.searchsorted(post.start) : calls.searchsorted(post.stop)] = True
    return claimed


@dataclass
class _Work:
    calls: int = 0
    seconds: float = 0.0


class Sizer:
    """A range takes a few seconds at this process's own pace. Near the end they shrink, so that all finish together."""

    def __init__(self, collector: Collector, lanes: int) -> None:
        self._collector, self._together = collector, collector.job.calls_per_invocation
        self._lanes, self._one_each = lanes, lanes * self._together
        self._first, self._later = _Work(), _Work()  # the first calls may have had to start workers, or load a model
        self._most = self._one_each
        self.start_timing()

    def start_timing(self) -> None:
        self._since, self._tried = time.monotonic(), self._collector.tried

    def measure(self) -> None:
        """Take the pace of the calls that have been made since the timing started, if any have."""
        if made := self._collector.tried - self._tried:
            work = self._later if self._first.calls else self._first
            work.calls += made
            work.seconds += time.monotonic() - self._since
            self._most = max(self._most, _GROWTH * made)
            self.start_timing()

    @property
    def rate(self) -> float:
        """In calls a second."""
        work = self._later if self._later.calls else self._first
        return work.calls / max(work.seconds, 1e-6)

    @property
    def startup_seconds(self) -> float | None:
        """What the first calls took beyond the pace of the later ones, once there are such."""
        return self._first.seconds - self._first.calls / self.rate if self._later.calls else None

    def size(self, free: int, posts: list[Post], claiming_seconds: float) -> int:
        processes = 1 + sum(post.role in ("front", "helper") for post in posts)
        longest = max(_RANGE_SECONDS, _CLAIMING_SHARE * claiming_seconds) * self.rate
        if self._lanes > 1:
            longest = max(longest, _TURNS_PER_LANE * self._one_each)
        shortest = max(_LEAST_SECONDS, _LEAST_SHARE * claiming_seconds) * self.rate
        fair = max(free / (2 * processes), shortest)
        size = min(fair, longest, self._most)
        return max(self._one_each, int(size) // self._together * self._together)
