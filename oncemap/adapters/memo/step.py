"""One call of a memoized function, from top to bottom."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from oncemap._errors import CacheError
from oncemap.adapters.memo import arguments, checks, packing
from oncemap.adapters.memo.account import Account
from oncemap.adapters.memo.plain import Unstorable
from oncemap.adapters.memo.results import DAMAGED, Found, Results
from oncemap.cache.cache import CacheLike, as_cache, mode
from oncemap.cache.mapping.job import name_of
from oncemap.cache.store.locks import exclusive
from oncemap.fingerprint import Key, Recipe, recipe_key
from oncemap.inputs import spies
from oncemap.inputs.input import Input
from oncemap.inputs.watch import Watch

_WAITING = "waiting for another call with the same arguments"
_held: ContextVar[frozenset[str]] = ContextVar("oncemap_steps", default=frozenset())


def call(recipe: Recipe, cache: CacheLike, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if mode() == "off":
        return recipe.function(*args, **kwargs)
    outer = spies.enclosing()
    with spies.reporting_to(()):
        step = Step(arguments.bound(recipe, args, kwargs), cache, outer)
        if not step.recall():
            with step.lock(lambda: step.account.say(_WAITING)):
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
        self._recipe, self._outer, self._name = recipe, outer, name_of(recipe.function)
        self._cache = as_cache(cache)
        self._store = self._cache._open()
        with spies.reporting_to(outer):  # the files in this key are inputs of the steps around it
            key = recipe_key(recipe, warn=not arguments.takes_any_name(recipe))
        self._results = Results(self._store, "memo", self._name, key)
        self.account = Account(self._results)

    def recall(self) -> bool:
        """Take the stored result, if there is one that holds."""
        if mode() in ("refresh", "verify"):
            self.account.reason = f"ONCEMAP_MODE is {mode()}"
            return False
        if (stored := self._load()) is None:
            return False
        found, self.value = stored
        for watch in self._outer:
            watch.add_known(found.inputs)
        self.account.hit(found.record["seconds"])
        return True

    def _load(self) -> tuple[Found, Any] | None:
        found = self._results.find()
        if not isinstance(found, Found):
            self.account.reason = found or self.account.reason
            return None
        try:
            return found, packing.load(self._cache, self._store, found.record["value"])
        except (CacheError, Unstorable):
            self.account.reason = DAMAGED
            return None

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
        """A step that calls itself with the same key, as a retry may, must not wait for itself."""
        entry = self._results.entry
        return nullcontext() if entry in _held.get() else exclusive(self._store, entry, on_wait)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Watch the block that sets ``value``, and keep that if the block ends well."""
        self.account.begin()
        watch = Watch(self._store.files.folder)
        given, folders = arguments.given_files(self._recipe)
        started, held = time.monotonic(), _held.set(_held.get() | {self._results.entry})
        try:
            with spies.opened(watch), spies.running(watch, self._outer):
                yield
        finally:
            _held.reset(held)
            for each in (*self._outer, watch):
                each.add_given(given, folders)
        seconds = time.monotonic() - started
        watch.add_returned(arguments.paths_in(self.value, set()))
        inputs = watch.finish()
        keys = checks.keys_after(self._name, self._results.key, lambda: self._recipe, watch)
        if watch.problem:
            self.account.say(f"the result is not kept, since {watch.problem}")
        elif keys and mode() == "verify":
            if stored := self._load():
                checks.verify(self._name, stored[1], self.value)
        elif keys:
            self._keep(keys, inputs, seconds)

    def _keep(self, keys: list[Key], inputs: list[Input], seconds: float) -> None:
        try:
            saved = packing.save(self._store, self.value)
            detail = {"seconds": seconds, "value": saved.value, "manifests": saved.manifests}
            for key in keys:
                self._results.remember(key, inputs, saved.frame, saved.refs, **detail)
        except Unstorable as error:
            checks.warn(f"{self._name} is not cached, since its result would not come back the same: result{error}.")
        except CacheError as error:  # the work is done, and must not be lost with the cache
            checks.warn(f"{self._name} is not cached: {error}")
        else:
            self.account.computed()
            self._cache._written()
