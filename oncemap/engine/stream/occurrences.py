"""How often a pass has met each input, at 8 bytes a call, so that its calls have the names that a whole map gives."""

import numpy as np

from oncemap.engine.map.files import Digests
from oncemap.table import Positions, expand

_GROWTH = 4  # a digest is sorted again about this often on each level, and looked for on every level


class Occurrences:
    def __init__(self) -> None:
        self._levels: list[Digests] = []  # each sorted, and several times as long as the next

    def occurrences(self, high: Digests, low: Digests, counts: Positions) -> Positions:
        before = np.zeros(len(high), np.int64)
        for level in self._levels:
            starts = level.searchsorted(high)
            met = np.flatnonzero(level[starts.clip(max=len(level) - 1)] == high)
            before[met] += level.searchsorted(high[met], "right") - starts[met]
        return expand(before, counts)

    def add(self, high: Digests) -> None:
        """Count some digests, which are sorted."""
        level = high.copy()
        while self._levels and len(self._levels[-1]) < _GROWTH * len(level):
            longer = self._levels.pop()
            length = len(longer)
            longer.resize(length + len(level), refcheck=False)  # in place, where a copy would double the memory
            longer[length:] = level
            level = longer
        if len(level):
            level.sort()
            self._levels.append(level)
