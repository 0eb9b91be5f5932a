"""Where calls are, a stretch at a time, so that a large input whose parts lie in order is a short list."""

from typing import Any, NamedTuple

import numpy as np

from oncemap.table import Positions, expand


class Stretches(NamedTuple):
    """The ``length[i]`` calls from ``at[i]`` are those from ``start[i]`` in ``source[i]``. ``at`` rises."""

    at: Positions
    length: Positions
    source: Positions
    start: Positions

    @classmethod
    def of(cls, sources: Any, places: Any, are_apart: bool = False) -> "Stretches":
        """From a source and a place for each call. One whose source is negative is in no stretch."""
        is_first = np.ones(len(places), bool)
        if not are_apart:
            np.not_equal(places[1:] - places[:-1], 1, out=is_first[1:])
            is_first[1:] |= sources[1:] != sources[:-1]
        at = np.flatnonzero(is_first)
        every = cls(at, np.diff(at, append=len(places)), sources[at].astype(np.int64), places[at].astype(np.int64))
        return every.where(every.source >= 0)

    def where(self, chosen: Any) -> "Stretches":
        return Stretches(*(column[chosen] for column in self))

    def plus(self, others: "Stretches") -> "Stretches":
        both = Stretches(*map(np.concatenate, zip(self, others, strict=True)))
        return both.where(np.argsort(both.at, kind="stable"))

    @property
    def calls(self) -> Positions:
        return expand(self.at, self.length)

    def gaps(self, count: int) -> Positions:
        """Those of so many calls that are in no stretch."""
        starts = np.append(0, self.at + self.length)
        return expand(starts, np.append(self.at, count) - starts)

    def spread(self, values: Any, elsewhere: int, count: int, dtype: Any) -> Any:
        """For each of so many calls, the value of its stretch."""
        edges = np.stack([self.at, self.at + self.length], axis=1).ravel()
        filling = np.full(len(edges) + 1, elsewhere, dtype)
        filling[1::2] = values
        return np.repeat(filling, np.diff(edges, prepend=0, append=count))

    def locate(self, calls: Positions) -> tuple[Positions, Positions]:
        """The source and place of some calls, each of which is in a stretch."""
        which = self.at.searchsorted(calls, "right") - 1
        return self.source[which], self.start[which] + calls - self.at[which]

    def each_place_once(self) -> "Stretches":
        """Less the calls that are at a place which another has. They must have one source."""
        ordered = self.where(np.argsort(self.start, kind="stable"))
        taken_to = np.maximum.accumulate(np.append(0, ordered.start + ordered.length))[:-1]
        cut = np.maximum(0, taken_to - ordered.start)
        trimmed = Stretches(ordered.at + cut, ordered.length - cut, ordered.source, ordered.start + cut)
        trimmed = trimmed.where(trimmed.length > 0)
        return trimmed.where(np.argsort(trimmed.at))

    def through(self, further: "Stretches") -> "tuple[Stretches, Positions]":
        """Where these calls are, if their places are calls of ``further``; and which of its stretches each is in."""
        first = (further.at + further.length).searchsorted(self.start, "right")
        counts = np.maximum(0, further.at.searchsorted(self.start + self.length) - first)
        which = expand(first, counts)
        near, far = self.where(np.repeat(np.arange(len(counts)), counts)), further.where(which)
        begin, end = np.maximum(near.start, far.at), np.minimum(near.start + near.length, far.at + far.length)
        return Stretches(near.at + begin - near.start, end - begin, far.source, far.start + begin - far.at), which
