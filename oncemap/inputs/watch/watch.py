"""All that a running step uses in this process: what counts for every call, and a trail for each."""

import sys
from collections.abc import Callable, Mapping, Sized
from types import CodeType
from typing import Protocol

from oncemap.inputs import variables
from oncemap.inputs.input import FILE_ASPECTS, Input, unfollowed
from oncemap.inputs.names import is_url
from oncemap.inputs.watch import loaders
from oncemap.inputs.watch.folders import Folders
from oncemap.inputs.watch.loaders import Keepers
from oncemap.inputs.watch.shortcut import Shortcuts, small_file
from oncemap.inputs.watch.trail import Trail


class Knowledge(Protocol):
    """What a watch needs to know from its step's key."""

    @property
    def uses_libraries(self) -> bool: ...

    @property
    def hides_state(self) -> bool:
        """Whether the key leaves something out, which may then keep what a call has read."""

    @property
    def keepers_of_all(self) -> Keepers:
        """Caches that are filled by no code of the user's, so that the stack does not show their use."""

    @property
    def names_native_reader(self) -> bool:
        """Whether the key reaches native code that, by its name, reads files."""

    def has_drawn(self, generator: str) -> bool:
        """Whether a global generator has moved since the step began."""

    def caches_of(self, code: CodeType) -> Keepers | None:
        """The caches around a function that the key reaches, or None if it does not reach it."""

    def answers_for(self, seen: Input) -> bool:
        """Whether an input is in the key already."""

    def inputs_of_code(self, module: str, name: str, code: CodeType | None) -> list[Input]:
        """What stands for a function or class of the user's that the key lacks."""

    def inputs_of_module(self, module: str) -> list[Input]:
        """What stands for a library's module: its version, and the settings that it goes by."""


class Watch:
    def __init__(
        self, cache_folder: str, knowledge: Knowledge, environment: Mapping[str, str], *, by_call: bool
    ) -> None:
        self.knowledge, self.by_call = knowledge, by_call
        self.folders = Folders(cache_folder)
        self.trail = Trail(self.folders)  # of the uses that are no single call's
        self.uses_network = self.has_listed_variables = False
        self.uses_scratch = False  # whether a call has read back a file that another, running beside it, could write
        self.seeded: set[str] = set()  # the global generators that the calls seed themselves
        self.code_seen: set[CodeType] = set()
        self.modules_seen: set[str] = set()
        self.keepers: list[object] = []  # what these hold, whoever read it, counts for every call
        self.call_trails: list[CallTrails] = []
        self._environment = environment  # as it was at first: what the calls set themselves is no input
        self._unshared: list[Input] = []  # for `share_all`
        self._shared: dict[tuple[str, str, str], Input] = {}
        self._unreported: list[Input] = []
        self._variables_seen: set[tuple[str, Keepers]] = set()

    def add(self, seen: Input, keepers: Keepers = ()) -> None:
        """Count an input for every call, and for later steps that use one of its keepers."""
        if keepers:
            is_file = seen.aspect in FILE_ASPECTS and not is_url(seen.path)
            loaders.remember(keepers, seen, self.folders.full(seen.path) if is_file else seen.path)
        if seen[:3] not in self._shared and not self.knowledge.answers_for(seen):
            self._shared[seen[:3]] = seen
            self._unreported.append(seen)
            self._unshared.append(seen)

    def cannot_follow(self, why: str) -> None:
        self.add(unfollowed(why))

    def read_variable(self, name: str, keepers: Keepers) -> None:
        self.has_listed_variables |= name == variables.ALL
        if (name, keepers) not in self._variables_seen:
            self._variables_seen.add((name, keepers))
            self.add(Input("variable", name, variables.state(name, self._environment)), keepers)

    def used_module(self, name: str, keepers: Keepers) -> None:
        if name not in self.modules_seen:
            self.modules_seen.add(name)
            for seen in self.knowledge.inputs_of_module(name):
                self.add(seen, keepers)
            if module := sys.modules.get(name):
                self.keepers.append(module)

    def used_code(self, module: str, name: str, code: CodeType | None, keepers: Keepers) -> None:
        for seen in self.knowledge.inputs_of_code(module, name, code):
            self.add(seen, keepers)

    def own_inputs(self, trail: Trail) -> list[Input]:
        """End a trail. What may outlast its call counts for every call, and the rest is given back."""
        own = []
        for seen in trail.finish():
            if trail.keepers and (keepers := trail.keepers.get(seen[:2])):
                self.add(seen, keepers)
            elif self.is_own(seen):
                own.append(seen)
        self.uses_scratch |= trail.has_read_scratch
        return own

    def is_own(self, seen: Input) -> bool:
        """Whether an input that nothing is seen to keep is to be listed for its call."""
        if self.knowledge.answers_for(seen):
            return False
        self._unshared.append(seen)
        return True

    def has_seen_more(self) -> bool:
        """Whether ``share_all`` would have anything to do."""
        return bool(self._unshared or self.trail.has_any() or any(each.under_way for each in self.call_trails))

    def forget_unshared(self, may_be_kept: Callable[[], bool]) -> None:
        """Settle that what finished calls have read is their own, unless something may be keeping it."""
        count = len(self._unshared)  # another thread may be adding to them
        if count and not self.knowledge.hides_state and not may_be_kept():
            del self._unshared[:count]

    def share_all(self, keepers: Keepers) -> None:
        """Count all that calls have read so far for every call, since something has been keeping it."""
        self._end_trail()
        under_way = [trail for each in list(self.call_trails) if (trail := each.under_way)]
        count = len(self._unshared)
        for seen in (*self._unshared[:count], *(seen for trail in under_way for seen in trail.read_so_far())):
            if seen.aspect not in ("left", "cached"):
                self.add(seen, keepers)
        del self._unshared[:count]

    def _end_trail(self) -> None:
        for aspect, path in self.folders.spool.take() if self.folders.spool else ():
            self.trail.saw(aspect, path, certain=False)
        trail, self.trail = self.trail, Trail(self.folders)
        for seen in self.own_inputs(trail):
            self.add(seen)

    def new_shared_inputs(self) -> list[Input]:
        """Those that count for every call, and that nobody has been given yet."""
        self._end_trail()
        for keeper in list(self.keepers):
            for seen in loaders.kept_by(keeper, self._shared):
                self.add(seen)
        count = len(self._unreported)  # another thread may be adding to them
        new, self._unreported[:count] = self._unreported[:count], []
        return new


class CallTrails:
    """The trails of the calls that one thread makes. Only a call that uses something gets one."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.finished: Sized = ()  # its length is the place of the call under way, which spares each call a report
        self._call = -1
        self.under_way: Trail | None = None
        self.shortcuts = Shortcuts()
        watch.call_trails.append(self)
        self._inputs: dict[int, list[Input]] = {}

    def current(self) -> Trail:
        if (call := len(self.finished)) != self._call or self.under_way is None:
            self._end_trail()
            self._call, self.under_way = call, Trail(self._watch.folders)
        return self.under_way

    def read_by_shortcut(self, path: str) -> bool:
        """Record a file that is being opened by a known route. It gives False if the call's trail has to be asked."""
        call, watch = len(self.finished), self._watch
        if (self.under_way and call == self._call) or not watch.folders.is_plain(path):
            return False
        if (seen := small_file(path)) is None:
            return False
        if watch.is_own(seen):
            self._inputs.setdefault(call, []).append(seen)
        return True

    def _end_trail(self) -> None:
        trail, self.under_way = self.under_way, None
        if trail and (inputs := self._watch.own_inputs(trail)):
            self._inputs.setdefault(self._call, []).extend(inputs)

    def take(self) -> dict[int, list[Input]]:
        """The inputs of each call since this was last asked."""
        self._end_trail()
        inputs, self._inputs = self._inputs, {}
        return inputs
