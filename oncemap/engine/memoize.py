"""One call of a memoized function."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from oncemap._errors import CacheError, warn
from oncemap.cache import Home, Manifest, Record
from oncemap.cache.claims import POLL_SECONDS
from oncemap.engine import arguments
from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import Unstorable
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

    def __init__(self, home: Home, recipe: Recipe, as_dataset: Callable[[Manifest], object]) -> None:
        super().__init__(home, name_of(recipe.function))
        self._recipe, self._as_dataset, self._may_wait = recipe, as_dataset, True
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
        try:
            self.value = Unpacker(self.store, self._as_dataset).load(record)
        except Unstorable as error:
            raise CacheError(str(error)) from error
        self.seconds = record["seconds"]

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
            self.watch.trail.add_returned(arguments.paths_in(self.value, set()))

    def compare(self) -> None:
        fresh = self.value
        if self.recall():
            require_same(self.name, self.value, fresh)
        self.value = fresh

    def keep(self) -> bool:
        packer = Packer(self.store)
        try:
            saved = packer.save(self.value)
            digests = [manifest.digest for manifest in packer.manifests]
            self.remember_result(next(iter(packer.manifests), None), packer.refs, manifests=digests, **saved)
        except Unstorable as error:
            warn(f"{self.name} is not cached, since its result would not come back the same: result{error}.")
            return False
        except CacheError as error:  # the work is done, and must not be lost with the cache
            warn(f"{self.name} is not cached: {error}")
            return False
        self.report.say(f"computed, {self.report.seconds:.1f} s")
        return True
