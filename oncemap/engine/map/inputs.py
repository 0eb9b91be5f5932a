"""The inputs of a map's calls: those that all the calls in a shard share, and each call's own."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from oncemap.cache import Record, Store, inputs
from oncemap.engine.outside.checker import Checker
from oncemap.inputs.input import FILE_ASPECTS, Input
from oncemap.table import Positions

_LEAST_IN_OBJECT = 2048  # clean-up keeps such an object for a finished map alone, so most segments have none
_READS = FILE_ASPECTS - {"left"} | {"slot"}
Groups = np.ndarray[Any, np.dtype[np.uint32]]


class CallInputs:
    def __init__(self) -> None:
        self.shared: dict[int, list[Input]] = {}  # by shard
        self.own: dict[int, list[Input]] = {}  # by call. Rows that were packed together have the very same list.
        self.changes: dict[str, None] = {}  # why stored calls were passed over
        self._writers: dict[str, list[Input]] = {}  # by a file that calls leave behind: the list that answers for it

    def add_own(self, own: dict[int, list[Input]]) -> None:
        """Of several calls that write one file, the last answers for it."""
        self.own |= own
        for listed in own.values():
            for seen in listed:
                if seen.aspect == "left" and (earlier := self._writers.get(seen.path, listed)) is not listed:
                    earlier[:] = [each for each in earlier if each[:2] != seen[:2]]
                if seen.aspect == "left":
                    self._writers[seen.path] = listed

    def take_own(self, checked: "CallInputs") -> None:
        """Start from the calls that another has checked."""
        self.own, self.changes, self._writers = dict(checked.own), dict(checked.changes), dict(checked._writers)

    def forget(self, calls: Positions) -> None:
        for call in calls.tolist() if self.own else ():
            self.own.pop(call, None)

    def of(self, shards: Iterable[int]) -> list[Input]:
        """Of all the calls, if they are in these shards."""
        lists = {
            id(listed): listed for listed in (*(self.shared.get(shard, ()) for shard in shards), *self.own.values())
        }
        return list({seen[:3]: seen for listed in lists.values() for seen in listed}.values())

    def read_what_changed(self, checker: Checker, calls: Positions, shards: Positions) -> Positions:
        """Those of some calls, each in its shard, whose reads no longer hold."""

        def has_changed(listed: Iterable[Input]) -> bool:
            return bool(checker.check(seen for seen in listed if seen.aspect in _READS).change)

        changed_shards = [shard for shard in set(shards.tolist()) if has_changed(self.shared.get(shard, ()))]
        by_own = np.array([has_changed(self.own.get(call, ())) for call in calls.tolist()], bool)
        return calls[by_own | np.isin(shards, changed_shards)]  # type: ignore[no-any-return]

    def to_segment(self, store: Store, shard: int, calls: Positions) -> tuple[Record, Groups] | None:
        """The inputs of some calls, and for each call its group in them. Group 0 has none of its own."""
        shared = list(self.shared.get(shard, ()))
        lists = [self.own.get(call) for call in calls.tolist()] if self.own else []
        groups = list({id(listed): listed for listed in lists if listed}.values())
        if not shared and not groups:
            return None
        numbers = {id(listed): number for number, listed in enumerate(groups, 1)}
        group_of_call = np.array([numbers.get(id(listed), 0) for listed in lists] or np.zeros(len(calls)), np.uint32)
        own = [seen for listed in groups for seen in listed]
        record = {"shared": inputs.save(store, shared, _LEAST_IN_OBJECT), "own": inputs.save(store, own, len(own) + 1)}
        return record | {"sizes": list(map(len, groups))}, group_of_call

    def from_segment(
        self, store: Store, checker: Checker, record: Record, calls: Positions, groups: Groups
    ) -> tuple[list[Input] | None, Positions]:
        """Check stored calls. It gives what they share, if that holds, and which of them do, by place in ``calls``."""
        change, shared = checker.check(inputs.load(store, record["shared"]))
        if change:
            self.changes[change] = None
            return None, calls[:0]
        verdicts = dict(self._check_groups(checker, inputs.load(store, record["own"]), record["sizes"], groups))
        if verdicts:
            pairs = zip(calls.tolist(), groups.tolist(), strict=True)
            self.own |= {call: listed for call, group in pairs if (listed := verdicts.get(group))}
        failed = [group for group, listed in verdicts.items() if listed is None]
        return shared, np.flatnonzero(~np.isin(groups, failed))

    def _check_groups(
        self, checker: Checker, own: list[Input], sizes: list[int], wanted: Groups
    ) -> Iterator[tuple[int, list[Input] | None]]:
        ends = [0, *np.cumsum(sizes).tolist()]
        for group in np.unique(wanted[wanted > 0]).tolist():
            listed = own[ends[group - 1] : ends[group]]
            if self._writers:  # segments come newest first, so a later call has answered for these
                listed = [seen for seen in listed if seen.aspect != "left" or seen.path not in self._writers]
            change, current = checker.check(listed)
            if change:
                self.changes[change] = None
            self._writers.update((seen.path, current) for seen in current if seen.aspect == "left")
            yield group, None if change else current
