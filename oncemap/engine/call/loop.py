"""Async functions as plain ones. They run on one loop in a thread of its own, so a notebook's loop is not disturbed.

The loop lasts as long as the process: clients and semaphores bind to the first loop that uses them.
"""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from oncemap._errors import TransformError
from oncemap.fingerprint.settings import known
from oncemap.inputs.watch import tracing

_THREAD = "oncemap-loop"
_starting = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_starting._at_fork_reinit)  # type: ignore[attr-defined]


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


class _OnLoop:
    calls = 0
    options = ExitStack()


@contextmanager
def _while_any_call_runs(options: dict[str, Any]) -> Iterator[None]:
    """Put the caller's options in force on the loop's thread. Calls there end in any order."""
    if not _OnLoop.calls:
        _OnLoop.options.enter_context(known.applied(options))
    _OnLoop.calls += 1
    try:
        yield
    finally:
        _OnLoop.calls -= 1
        if not _OnLoop.calls:
            _OnLoop.options.close()


class Blocking:
    """Calls an async function and waits for it. One thread uses one of these."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._options = known.of_this_thread(known.in_force())
        self._current: Future[tuple[Any, BaseException | None]] = Future()
        self._cancelled = False
        if threading.current_thread().name == _THREAD:
            raise TransformError(
                "an async function cannot map another one directly. Use asyncio.to_thread for that map."
            )
        with _starting:
            self._loop = _loop(os.getpid())

    async def _run(self, awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
        try:
            with tracing.this_thread(), _while_any_call_runs(self._options):
                return await awaitable, None
        except (SystemExit, KeyboardInterrupt) as stop:  # these would end the loop for good
            return None, stop

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not inspect.isawaitable(result := self._function(*args, **kwargs)):  # a plain wrapper around an async one
            return result
        self._current = asyncio.run_coroutine_threadsafe(self._run(result), self._loop)
        try:
            result, stop = self._current.result()
        except CancelledError:
            if self._cancelled:
                raise KeyboardInterrupt from None
            raise
        finally:
            self._current.cancel()
        if stop:
            raise stop
        return result

    def cancel(self) -> None:
        self._cancelled = True
        self._current.cancel()
