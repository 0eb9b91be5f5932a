"""Naming each call of a map by what it is given, and by which occurrence of that input it is."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from xxhash import xxh3_128_hexdigest

from oncemap._digests import digest_of
from oncemap.engine.call.job import Job
from oncemap.engine.map.digesting import digests_of, sees_arrow
from oncemap.engine.map.files import Digests
from oncemap.table import Positions, signature


class Scopes(NamedTuple):
    """Where the calls of one key on one input may be."""

    single: str  # those that each hold alone
    joint: str  # those that hold only for this very input, because they depend on each other
    overlapped: str  # the same, for calls that also ran at once, whose results a plain loop must not reuse


class Others(Protocol):
    """The calls of an input that are not being digested now."""

    def occurrences(self, high: Digests, counts: Positions) -> Positions:
        """For each of some distinct digests in order, its first ``counts[i]`` numbers that these calls do not have."""


def single_scope(job: Job, key: str) -> str:
    return digest_of(job.kind, key, signature(job.input.schema, exact=sees_arrow(job)))


class Calls:
    """Call ``i`` has the 128-bit name ``(high[i], low[i])``, which means something only within a scope.

    A name is a digest of the call's input, with the number of its occurrence added, so that equal rows are calls of
    their own. With ``distinct``, call ``first[i]`` stands for it, and ``order`` has only those that do so.

    Beside ``others`` these are not all the calls of the input, so the joint scopes mean nothing. With ``which``, only
    those are named, and only they are in ``order``. That never comes with ``distinct``.
    """

    def __init__(
        self, job: Job, files: Digests | None, others: Others | None = None, which: Positions | None = None
    ) -> None:
        self.files, self._kind, self.are_all = files, job.kind, others is None
        self.are_rows = job.unit == "row"  # then each gives one row
        self.columns = signature(job.input.schema, exact=sees_arrow(job))
        self.name_others: Callable[[Positions], tuple[Digests, Digests]] | None = None  # those not in ``which``
        digests = digests_of(job, files, which)
        self._whole = xxh3_128_hexdigest(digests.data) if which is None else job.input.digest
        self.high, self.low = np.ascontiguousarray(digests.T)
        del digests
        self.order = stable_order(self.high)  # numbering the repeats keeps it
        self.first: Positions | None = None
        self._number_repeats(job.options["distinct"], others)
        if which is not None:
            self._spread(which, job.calls)
        self._whole += "" if self.first is None else " distinct"
        self.scopes = self.scopes_of(str(job.key))

    def scopes_of(self, key: str) -> Scopes:
        single = digest_of(self._kind, key, self.columns)
        joint = digest_of(single, self._whole)
        return Scopes(single, joint, digest_of(joint, "overlapped"))

    def _number_repeats(self, are_shared: bool, others: Others | None) -> None:
        order, high = self.order, self.high.take(self.order)
        is_first = np.ones(len(order), bool)
        np.not_equal(high[1:], high[:-1], out=is_first[1:])
        has_repeats = not is_first.all()
        if not has_repeats and (others is None or are_shared):
            return
        starts = np.flatnonzero(is_first)
        counts = np.diff(starts, append=len(order))
        if others is None or are_shared:
            numbers = np.arange(len(order)) - np.repeat(starts, counts)
        else:
            numbers = others.occurrences(high[starts], counts)
        if numbers.any():
            self.high[order] = high + numbers.astype(np.uint64)
        if are_shared:
            firsts = order[np.repeat(starts, counts)]
            self.first = np.empty_like(order)
            self.first[order] = np.where(self.low[order] == self.low[firsts], firsts, order)
            self.order = order[self.first[order] == order]

    def _spread(self, which: Positions, count: int) -> None:
        """Put the named calls in their places among all."""
        high, low = np.zeros(count, np.uint64), np.zeros(count, np.uint64)
        high[which], low[which] = self.high, self.low
        self.high, self.low, self.order = high, low, which[self.order]

    def in_order(self, which: Positions) -> Positions:
        """Some calls, sorted by their names, which they are given now if they had none."""
        if self.name_others:
            unnamed = which[self.low[which] == 0]
            self.high[unnamed], self.low[unnamed] = self.name_others(unnamed)
        elif len(which) == len(self.order):
            return self.order
        return which[stable_order(self.high[which])]

    def only(self, which: Positions, files: Digests | None) -> "Calls":
        """Some of them, under the same names, as the calls of an input that has just their rows."""
        some = copy.copy(self)
        some.high, some.low, some.files = self.high[which], self.low[which], files
        some.order = stable_order(some.high)
        return some


def stable_order(values: Digests) -> Positions:
    """``argsort(kind="stable")``, several times as quick: a plain sort of the top bits with each position beneath."""
    low_bits = np.uint64(2 ** len(values).bit_length() - 1)
    packed = values & ~low_bits
    packed |= np.arange(len(values), dtype=np.uint64)
    packed.sort()
    packed &= low_bits
    order = packed.view(np.int64)
    nearly = values.take(order)
    return order[np.argsort(nearly, kind="stable")] if (nearly[1:] < nearly[:-1]).any() else order
