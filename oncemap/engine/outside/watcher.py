"""Watching a step's calls, in whichever process they run."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType
from typing import NamedTuple

from oncemap._lazy import lazy
from oncemap.engine.outside.caches import Filling
from oncemap.engine.outside.checker import Checker
from oncemap.fingerprint import loose_key
from oncemap.fingerprint.settings import known
from oncemap.inputs import variables
from oncemap.inputs.input import FILE_ASPECTS, Input, look
from oncemap.inputs.packages import ONCEMAP, PYTHON, importable_package, named_package
from oncemap.inputs.watch import listeners, session
from oncemap.inputs.watch.loaders import Keepers
from oncemap.inputs.watch.origins import role_of
from oncemap.inputs.watch.watch import Watch


class News(NamedTuple):
    """What is known of the calls so far, beside each one's own inputs."""

    shared: list[Input]  # those that count for all of them, and have not been given before
    drawn: set[str]  # the generators that have moved on
    self_seeded: set[str]
    uses_network: bool
    uses_scratch: bool = False


class Watcher:
    """It has what a watch needs to know from the key. Make it before the first call."""

    def __init__(self, checker: Checker, cache_folder: str, environment: Mapping[str, str] | None = None) -> None:
        self.checker, self._cache_folder = checker, cache_folder
        self._environment = variables.snapshot() if environment is None else environment
        self._reach = checker.whole_reach
        self._keyed = {seen[:3] for seen in checker.reach.inputs if seen.aspect != "kind"}
        self._codes = set(self._reach.codes)
        self._has_hidden_carrier = False
        self._caches: dict[CodeType | None, Keepers] = {}
        for cache, code in self._reach.caches.items():
            self._caches[code] = (*self._caches.get(code, ()), cache)
        self.draws, self.options = checker.draws, checker.options  # as they are before any call
        checker.slots.begin()

    @contextmanager
    def opened(self, *, by_call: bool) -> Iterator[Watch]:
        watch = Watch(self._cache_folder, self, self._environment, by_call=by_call)
        fillings = [Filling(cache) for cache in self._reach.caches]
        for seen in (seen for filling in fillings for seen in filling.inputs()):
            watch.add(seen)
        watch.keepers += [*self._reach.caches, *self._reach.codes]
        try:
            with session.opened(watch):
                yield watch
        finally:
            watch.call_trails.clear()
            for filling in fillings:
                filling.finish()

    def news(self, watch: Watch) -> News:
        with listeners.reporting_to(()):
            if self.checker.reach.hides_state and watch.has_seen_more() and self._has_hidden_state_moved():
                watch.share_all(tuple(self._reach.codes))
            shared = self.checker.slots.shared_inputs(watch)
            return News(shared, self.draws.drawn(), set(watch.seeded), watch.uses_network, watch.uses_scratch)

    def may_use_random(self, watch: Watch) -> bool:
        """Whether any code that was seen to run, or that the key reaches, refers to Python's ``random``."""
        return "random" in watch.modules_seen or "random" in self._reach.modules

    def _has_hidden_state_moved(self) -> bool:
        """State in the key is drift. What is left out of it, such as an ignored dict, may keep what a call read."""
        if not self._has_hidden_carrier:
            self._has_hidden_carrier = loose_key(self.checker.recipe, survey=True)[0] != self.checker.survey[0]
        return self._has_hidden_carrier

    @property
    def uses_libraries(self) -> bool:
        return bool(self._reach.libraries)

    @property
    def hides_state(self) -> bool:
        return self.checker.reach.hides_state

    @property
    def names_native_reader(self) -> bool:
        return self._reach.names_native_reader

    def has_drawn(self, generator: str) -> bool:
        return generator in self.draws.drawn()

    @lazy
    def keepers_of_all(self) -> Keepers:
        return self._caches.get(None, ())

    def caches_of(self, code: CodeType) -> Keepers | None:
        return self._caches.get(code, ()) if code in self._reach.codes else None

    def answers_for(self, seen: Input) -> bool:
        if seen.aspect == "variable":
            return self.checker.reach.only_numbers_device(seen.path)
        return bool(self._keyed) and seen[:3] in self._keyed

    def inputs_of_code(self, module: str, name: str, code: CodeType | None) -> list[Input]:
        """A method counts with its class. What cannot be found again by name counts by its source file."""
        if code in self._codes or (code is None and importable_package(module)):
            return []
        path = f"{module}.{name.partition('.')[0]}"
        state, reach = self.checker.key_of_code(path)
        if code is None or code in reach.codes:
            return [self.checker.at_first(Input("code", path, state))]
        return [look("content", code.co_filename)] if os.path.isfile(code.co_filename) else []

    def inputs_of_module(self, module: str) -> list[Input]:
        package = named_package(module) if module in sys.modules else importable_package(module)
        names = getattr(sys.modules.get(module), "__dict__", None)
        inputs = [("settings", module)] if module in known.OWNERS else []
        if package and package not in (PYTHON, ONCEMAP) and (names is None or role_of(names) == "library"):
            inputs += [("settings", module), ("settings", package.top)]
            if package.top not in self.checker.reach.libraries:
                inputs.append(("package", package.top if importable_package(package.top) == package else module))
        return [self.checker.at_first(Input(aspect, path, "")) for aspect, path in inputs]  # type: ignore[arg-type]


class _NoKey:
    uses_libraries = hides_state = names_native_reader = False
    keepers_of_all: Keepers = ()

    def has_drawn(self, generator: str) -> bool:
        return False

    def caches_of(self, code: CodeType) -> Keepers | None:
        return ()

    def answers_for(self, seen: Input) -> bool:
        return False

    def inputs_of_code(self, module: str, name: str, code: CodeType | None) -> list[Input]:
        return []

    def inputs_of_module(self, module: str) -> list[Input]:
        return []


def files_read_by(init: Callable[[], object]) -> list[Input]:
    """Run a worker's ``init``. What it loads, the calls use."""
    return run_init(init)[0]


def run_init(init: Callable[[], object]) -> tuple[list[Input], bool]:
    """The files that it read, and whether it used the network."""
    watch = Watch(os.devnull, _NoKey(), os.environ, by_call=False)
    with session.opened(watch), session.Running(watch, ()):
        init()
    with listeners.reporting_to(()):
        files = [seen for seen in watch.new_shared_inputs() if seen.aspect in FILE_ASPECTS - {"left"}]
    return files, watch.uses_network
