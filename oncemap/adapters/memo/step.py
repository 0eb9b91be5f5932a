"""One call of a memoized function, from top to bottom."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from oncemap._errors import CacheError
from oncemap.adapters.memo import arguments, checks, packing, results, spies
from oncemap.adapters.memo.plain import Unstorable
from oncemap.adapters.memo.watching import Watch
from oncemap.cache.cache import CacheLike, as_cache, mode
from oncemap.cache.history import FIRST_RUN, History
from oncemap.cache.mapping.job import name_of
from oncemap.cache.mapping.report import Report
from oncemap.cache.store.locks import exclusive
from oncemap.cache.store.store import Record, digest_of
from oncemap.fingerprint import Recipe, key, recipe_key

_WAITING = "waiting for another call with the same arguments"
_held: ContextVar[frozenset[str]] = ContextVar("oncemap_steps", default=frozenset())


def call(recipe: Recipe, cache: CacheLike, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if mode() == "off":
        return recipe.function(*args, **kwargs)
    outer = spies.enclosing()
    with spies.reporting_to(()):
        step = Step(arguments.bound(recipe, args, kwargs), cache, outer)
        if not step.recall():
            with step.lock(lambda: step.say(_WAITING)):
                if not step.recall():
                    with step.running():
                        step.value = recipe.function(*args, **kwargs)
    return step.value


async def call_async(recipe: Recipe, cache: CacheLike, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The same. It polls for the lock, since the holder may be another task of this very loop."""
    import asyncio

    def refuse() -> None:
        raise _Busy

    if mode() == "off":
        return await recipe.function(*args, **kwargs)
    outer = spies.enclosing()
    with spies.reporting_to(()), ExitStack() as stack:
        step = Step(arguments.bound(recipe, args, kwargs), cache, outer)
        while not step.recall():
            try:
                stack.enter_context(step.lock(refuse))
            except _Busy:
                await asyncio.sleep(0.05)
                continue
            if not step.recall():
                with step.running():
                    step.value = await recipe.function(*args, **kwargs)
            break
    return step.value


class _Busy(Exception):
    pass


class Step:
    value: Any

    def __init__(self, recipe: Recipe, cache: CacheLike, outer: tuple[Watch, ...]) -> None:
        self._started = time.monotonic()
        self._recipe, self._outer, self._name = recipe, outer, name_of(recipe.function)
        self._cache = as_cache(cache)
        self._store = self._cache._open()
        with spies.reporting_to(outer):  # the files in this key are inputs of the steps around it
            self._key = recipe_key(recipe)
        self._entry = digest_of("memo", packing.VERSION, str(self._key))
        self._reason: str | None = None
        self.say = Report(self._name, shown=True).say

    def recall(self) -> bool:
        """Take the stored result, if there is one that holds."""
        if mode() in ("refresh", "verify"):
            self._reason = f"ONCEMAP_MODE is {mode()}"
            return False
        if (record := self._load()) is None:
            return False
        for watch in self._outer:
            for seen in results.inputs_of(record):
                watch.saw(seen.aspect, seen.path, known=seen)
        self._end(History(self._store, self._name, self._key), None, record["seconds"])
        return True

    def _load(self) -> Record | None:
        record = results.find(self._store, self._entry)
        if not isinstance(record, dict):
            self._reason = record or self._reason
            return None
        try:
            self.value = packing.load(self._cache, self._store, record["value"])
        except (CacheError, Unstorable):
            self._reason = results.DAMAGED
            return None
        return record

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
        """A step that calls itself with the same key, as a retry may, must not wait for itself."""
        return nullcontext() if self._entry in _held.get() else exclusive(self._store, self._entry, on_wait)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Watch the block that sets ``value``, and keep that if the block ends well."""
        history = History(self._store, self._name, self._key)
        reason = self._explain(history)
        history.begin(reason)
        watch = Watch(self._store.files.folder)
        given, folders = arguments.given_files(self._recipe)
        started, held = time.monotonic(), _held.set(_held.get() | {self._entry})
        try:
            with spies.opened(watch), spies.running(watch, self._outer):
                yield
        finally:
            _held.reset(held)
            for each in (*self._outer, watch):
                each.add_given(given, folders)
        kept = self._keep(watch, time.monotonic() - started)
        self._end(history, reason, 0.0, kept)

    def _explain(self, history: History) -> str:
        if self._reason is None and history.known is not None:
            self._reason = results.DAMAGED if history.known.get("finished") else "its last run was not kept"
        reason = self._reason or history.key_change()
        if reason != FIRST_RUN and not reason.startswith(("ONCEMAP_MODE", "its last run")):
            self.say(f"recomputing, since {reason}")
        return reason

    def _keep(self, watch: Watch, seconds: float) -> bool:
        watch.add_returned(arguments.paths_in(self.value, set()))
        inputs = watch.finish()
        keys = checks.keys_after(self._name, self._recipe, self._key, watch)
        if watch.problem:
            self.say(f"the result is not kept, since {watch.problem}")
        if watch.problem or not keys:
            return False
        if mode() == "verify":
            return self._verify()
        try:
            saved = packing.save(self._store, self.value)
            for each in keys:
                entry = digest_of("memo", packing.VERSION, str(each))
                detail = {"key": str(each), "seconds": seconds, "value": saved.value, "manifests": saved.manifests}
                results.remember(self._store, entry, "memo", self._name, saved.frame, saved.refs, inputs, **detail)
            self._cache._written()
        except Unstorable as error:
            checks.warn(f"{self._name} is not cached, since its result would not come back the same: result{error}.")
            return False
        except CacheError as error:  # the work is done, and must not be lost with the cache
            checks.warn(f"{self._name} is not cached: {error}")
            return False
        return True

    def _verify(self) -> bool:
        fresh, record = self.value, self._load()
        stored, self.value = self.value, fresh
        if record and (changes := key(stored).diff(key(fresh))):
            raise CacheError(
                f"{self._name} no longer gives its stored result: {changes[0]}.\n"
                "  It is random, or depends on something that its key does not see. Declare that with depends_on= or"
                " version=, or replace the stored result with ONCEMAP_MODE=refresh."
            )
        return record is not None

    def _end(self, history: History, reason: str | None, saved: float, kept: bool = True) -> None:
        counts = {"calls": int(reason is not None), "calls_saved": int(reason is None), "seconds_saved": saved}
        seconds = time.monotonic() - self._started
        if kept:
            history.end(reason, counts, entry=self._entry, seconds=seconds)
        if reason:
            self.say(f"computed, {seconds:.1f} s")
