"""One call of a memoized function."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from oncemap._errors import CacheError, warn
from oncemap.cache import History, Home, Manifest, Reason, Record
from oncemap.cache.claims import POLL_SECONDS
from oncemap.engine import arguments, owners
from oncemap.engine.checked import Unusable
from oncemap.engine.drift import Drift
from oncemap.engine.options import MemoOptions
from oncemap.engine.packing.definitions import Definitions
from oncemap.engine.packing.packer import TABLE_TAGS, Packer, Unpacker
from oncemap.engine.packing.plain import Unloadable, Unstorable
from oncemap.engine.report import Report
from oncemap.engine.step import Busy
from oncemap.engine.watched import WatchedStep, require_same
from oncemap.engine.wrapper import R, name_of
from oncemap.fingerprint import Recipe
from oncemap.inputs.watch import listeners

_running: ContextVar[frozenset[str]] = ContextVar("oncemap_running", default=frozenset())


class MemoizedCall(WatchedStep):
    """``as_dataset`` gives the public handle on a stored table, since a result may hold some."""

    kind = "memo"
    is_frequent = True
    value: Any
    _changed_arguments = False

    def __init__(
        self, home: Home, recipe: Recipe, options: MemoOptions, as_dataset: Callable[[Manifest], object]
    ) -> None:
        name = name_of(recipe.function)
        super().__init__(home, name, Report(name, options.progress))
        self._recipe, self._options, self._as_dataset, self._may_wait = recipe, options, as_dataset, True
        self.warns_of_needless_ignore = not arguments.takes_any_name(recipe)

    def run(self, call: Callable[[], R]) -> R:
        with self.cycle() as missed:
            if missed:
                with self._calling(), self.running():
                    self.value = call()
        return cast(R, self.value)

    async def run_async(self, call: Callable[[], Any]) -> Any:
        """It must not block while it waits, since the claim may be another task's on this very loop."""
        import asyncio

        self._may_wait = False
        while True:
            try:
                with self.cycle() as missed:
                    if missed:
                        with self._calling(), self.running():
                            self.value = await call()
                return self.value
            except Busy:
                while not self.claim.take():
                    await asyncio.sleep(POLL_SECONDS)
                self.claim.release()

    def recipe(self) -> Recipe:
        return self._recipe

    def load(self, record: Record) -> None:
        if "changed_arguments" in record and not self._options.may_change_arguments:
            raise Unusable("its stored result is of a call that changed its arguments, which only Cache.cache reuses")
        try:
            self.value = Unpacker(self.store, self._as_dataset, self._definitions, self._options.pickle).load(record)
        except Unloadable as error:
            raise Unusable(f"its stored result {error}") from error
        self.seconds = record["seconds"]

    def _definitions(self) -> Definitions:
        return Definitions(self.key._reach, self._recipe.ignore)

    def with_offer(self, reason: Reason, history: History) -> Reason:
        """If only the arguments are new, no earlier key has this call."""
        return reason if reason.origin == "input" else super().with_offer(reason, history)

    def take_claim(self) -> None:
        if self.entry in _running.get():  # it calls itself with the same key, as a retry may
            return
        if self._may_wait:
            super().take_claim()
        elif not self.claim.take():
            raise Busy

    @contextmanager
    def _calling(self) -> Iterator[None]:
        given, folders = arguments.given_files(self._recipe)
        started, token = time.monotonic(), _running.set(_running.get() | {self.entry})
        try:
            with self.watched():
                yield
        except Exception:
            self.inputs = given
            self.pass_on(only_to_enclosing=True)  # a step that catches this may go on to a result
            raise
        finally:
            self.seconds = time.monotonic() - started
            _running.reset(token)
        with listeners.reporting_to(()):
            self.watch.trail.add_given(given, folders)
            self.watch.trail.add_returned(arguments.paths_returned(self.value))

    def drift(self) -> Drift | None:
        drift = super().drift()
        if drift is None or not self._options.may_change_arguments:
            return drift
        own_state = [change for change in drift.state if not change.is_in_argument]
        self._changed_arguments = len(own_state) < len(drift.state)
        if own_state or not self._changed_arguments:
            return drift._replace(state=own_state)
        # Its later key is that of other arguments, and must not be given this result.
        return Drift(self.key, drift.files) if drift.files else None

    def compare(self) -> None:
        fresh = self.value
        if self.recall():
            require_same(self.name, self.value, fresh)
        self.value = fresh

    def keep(self) -> bool:
        packer = Packer(self.store, definitions=self._definitions, pickles=self._options.pickle)
        try:
            saved = packer.save(self.value) | {"owner": owners.of(self._recipe.function)}
            if self._changed_arguments:
                saved["changed_arguments"] = True
            if packer.tag in TABLE_TAGS:
                saved["rows"] = len(self.value)
            self.is_for_later_releases = packer.has_new_kinds or self._changed_arguments
            digests = [manifest.digest for manifest in packer.manifests]
            self.remember_result(next(iter(packer.manifests), None), packer.refs, manifests=digests, **saved)
        except Unstorable as error:
            advice = "" if self._options.pickle else "\n  If a pickle of it would, use memoize(pickle=True)."
            warn(f"{self.name} is not cached, since its result would not come back the same: result{error}.{advice}")
            return False
        except CacheError as error:  # the work is done, and must not be lost with the cache
            warn(f"{self.name} is not cached: {error}")
            return False
        self.report.say(f"computed, {self.report.seconds:.1f} s")
        return True
