"""Whether the inputs of a stored result are still as they were."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from oncemap._digests import digest_of
from oncemap._lazy import lazy
from oncemap.engine.outside import caches
from oncemap.engine.outside.draws import ANY_START, Draws
from oncemap.engine.outside.slots import Slots
from oncemap.fingerprint import Key, Reach, Recipe, frozen, loose_key
from oncemap.fingerprint.lookup import MISSING
from oncemap.fingerprint.scope import package_entry
from oncemap.fingerprint.settings import assigned, known
from oncemap.inputs import variables
from oncemap.inputs.input import ABSENT, FILE_ASPECTS, UNKNOWN, Input, look
from oncemap.inputs.packages import importable_package
from oncemap.inputs.watch import listeners

if TYPE_CHECKING:  # a worker imports this module before its `init` has run
    from oncemap.cache import Store

AT_DEFAULTS = "default"


class Verdict(NamedTuple):
    change: str | None  # the first, in words
    inputs: list[Input]  # if there is none: the same inputs, with today's stamps


class Checker:
    """``environments`` gives those that the calls would run in, if not this process's."""

    def __init__(
        self, key: Key, recipe: Recipe, store: "Store", environments: Callable[[], Iterable[Mapping[str, str]]] = tuple
    ) -> None:
        self.reach, self.recipe, self._environments = key._reach, recipe, environments
        self._store = store
        self._ignored_packages = {package_entry(it[8:]) for it in recipe.ignore if it.startswith("package:")}
        self._now: dict[tuple[str, str], Input] = {}  # of files, until they are forgotten
        self._at_first: dict[tuple[str, str], Input] = {}  # of this process's memory, which the calls may change

    @lazy
    def draws(self) -> Draws:
        return Draws(self.reach, is_ignored="random" in self.recipe.ignore)

    @lazy
    def slots(self) -> Slots:
        return Slots(self.reach, self.recipe)

    @lazy
    def options(self) -> dict[str, Any]:
        return known.in_force()

    def forget_files(self) -> None:
        self._now.clear()

    def check(self, inputs: Iterable[Input]) -> Verdict:
        current = []
        token = listeners.context.set(())
        try:
            for seen in inputs:
                now = self._look_again(seen)
                if now is not seen and (change := seen.change(now) or _change_at_origin(seen)):
                    return Verdict(change, [])
                current.append(now)
        finally:
            listeners.context.reset(token)
        return Verdict(None, current)

    def _look_again(self, seen: Input) -> Input:
        """It gives the very input that it is given, if nothing more need be asked of that."""
        if self.recipe.ignore and self.is_ignored(seen):
            return seen
        if seen.state == UNKNOWN:
            return seen._replace()
        if seen.aspect in FILE_ASPECTS or seen.aspect in ("cwd", "program"):
            now = self._now.get(name := seen[:2]) or self._now.setdefault(name, look(seen.aspect, seen.path, seen))
            return now._replace(origin=seen.origin) if seen.origin or now.origin else now
        if seen.aspect == "variable":
            states = [variables.state(seen.path, each) for each in [*self._environments()] or [os.environ]]
            return seen if seen.state in states else seen._replace(state=states[0])
        if seen.aspect == "generator":
            return seen if seen.state == ANY_START else seen._replace(state=self.draws.start_of(seen.path))
        if seen.aspect == "accepted":
            from oncemap.cache import acceptances

            return seen._replace(state=acceptances.state_of(self._store, seen))
        if seen.aspect == "slot":
            return seen._replace(state=self.slots.expected(seen))
        if seen.aspect == "cached":
            return seen if seen.state in self._cached else seen._replace(state="other")
        return self.at_first(seen)

    def is_ignored(self, seen: Input) -> bool:
        """An entry may name a variable, a library, a file, or a folder or glob of them."""
        entries = self.recipe.ignore
        if seen.aspect in ("package", "settings"):
            package = importable_package(seen.path) if self._ignored_packages else None
            names = (seen.path.partition(".")[0], *([package.name] if package else []))
            return not self._ignored_packages.isdisjoint(map(package_entry, names))
        if seen.aspect in FILE_ASPECTS:
            return bool(seen.path) and any(_covers(entry, seen.path) for entry in entries)
        return ("random" if seen.aspect == "generator" else seen.path) in entries

    def at_first(self, seen: Input) -> Input:
        """A package, some settings or some code, as it was when this was first asked."""
        if seen[:2] not in self._at_first:
            if seen.aspect == "package":
                now = look("package", seen.path)
            else:
                state = self._settings_of(seen.path) if seen.aspect == "settings" else self.key_of_code(seen.path)[0]
                now = Input(seen.aspect, seen.path, state)
            self._at_first[seen[:2]] = now
        return self._at_first[seen[:2]]

    def _settings_of(self, owner: str) -> str:
        values = {name: value for name, value in self.options.items() if known.OPTIONS[name].owner == owner}
        for place in self._places if owner.partition(".")[0] not in sys.stdlib_module_names else ():
            if place.owner == owner and not place.is_credential and not self._ignores_setting(place.path):
                values[place.path] = assigned.value_at(place.path)
        # One that is in the key counts by what the key has of it.
        states = {name: self.reach.settings.get(name) or frozen(value) for name, value in sorted(values.items())}
        return digest_of(states) if states else AT_DEFAULTS

    def _ignores_setting(self, path: str) -> bool:
        return any(f".{path.removesuffix('.__self__')}".endswith(f".{entry}") for entry in self.recipe.ignore)

    @lazy
    def _places(self) -> list[assigned.Place]:
        return assigned.places(self.reach.codes)

    def key_of_code(self, path: str) -> tuple[str, Reach]:
        """The key of a function or class of the user's, such as "features.TextStats". Its module is imported."""
        module, _, name = path.rpartition(".")
        if module not in sys.modules and importable_package(module) is None:
            with suppress(Exception):  # the function will meet the same error
                import_module(module)
        found = getattr(sys.modules.get(module), "__dict__", {}).get(name, MISSING)
        return (ABSENT, Reach()) if found is MISSING else loose_key(Recipe(found, ignore=self.recipe.ignore))

    @lazy
    def _cached(self) -> set[str]:
        return {digest for cache in self.whole_reach.caches for digest in caches.digests(cache)}

    @lazy
    def survey(self) -> tuple[str, Reach]:
        """Of all that the function holds, whether or not its key does."""
        return loose_key(self.recipe, survey=True)

    @property
    def whole_reach(self) -> Reach:
        return self.survey[1] if self.reach.hides_state else self.reach


def _change_at_origin(seen: Input) -> str | None:
    """A file that has moved with its project may also be where it was, and the step may still be reading that one."""
    if not seen.origin:
        return None
    there = look(seen.aspect, seen.origin, seen)
    return None if there.state == ABSENT else seen._replace(path=seen.origin).change(there)


def _covers(entry: str, path: str) -> bool:
    entry = os.path.expanduser(entry).replace(os.sep, "/")
    if "://" not in path and ("/" in entry or "." in entry):
        entry, path = os.path.abspath(entry), os.path.abspath(path)
    return "/" in entry.replace(os.sep, "/") and (fnmatch(path, entry) or path.startswith(entry.rstrip("/") + os.sep))
