"""The names that a pass has given so far, at 8 bytes a call, so that its calls have those that a whole map gives."""

import numpy as np

from oncemap.engine.map.files import Digests
from oncemap.table import Positions, expand

_GROWTH = 4  # a name is sorted again about this often on each level, and looked for on every level


class Occurrences:
    """The names of equal inputs count up from their digest, so a level has an unbroken run of them, or none."""

    def __init__(self) -> None:
        self._levels: list[Digests] = []  # the oldest first. Each is sorted, and several times as long as the next.
        self._unsorted: list[Digests] = []  # a pass that follows a route to its end never asks about these
        self.has_repeats = False

    def add(self, names: Digests) -> None:
        """Take some names, in an array that nothing else uses."""
        self._unsorted += [names] if len(names) else []

    def occurrences(self, high: Digests, counts: Positions) -> Positions:
        self._sort()
        following = high.copy()
        for level in self._levels:
            starts = level.searchsorted(following)
            met = np.flatnonzero(level[starts.clip(max=len(level) - 1)] == following)
            following[met] += _run_lengths(level, starts[met])
        self.has_repeats |= bool((following != high).any() or (counts > 1).any())
        return expand((following - high).astype(np.int64), counts)

    def _sort(self) -> None:
        unsorted, self._unsorted = self._unsorted[::-1], []
        while unsorted:
            level = unsorted.pop()
            while self._levels and len(self._levels[-1]) < _GROWTH * len(level):
                level = _extended(self._levels.pop(), level)
            while unsorted:
                level = _extended(level, unsorted.pop())
            level.sort()
            self._levels.append(level)


def _extended(names: Digests, more: Digests) -> Digests:
    """In place, where a copy would double the memory."""
    length = len(names)
    names.resize(length + len(more), refcheck=False)
    names[length:] = more
    return names


def _run_lengths(level: Digests, starts: Positions) -> Digests:
    """How many names count up by one from each of some places. A bound shrinks until no stranger is within it."""
    lengths = np.full(len(starts), len(level), np.uint64)
    while True:
        within = (level.searchsorted(level[starts] + lengths) - starts).astype(np.uint64)
        if (within == lengths).all():
            return lengths
        lengths = within
