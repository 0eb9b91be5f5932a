"""Starting and ending one worker process. Each has an executor to itself, so it can be replaced alone."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from multiprocessing import resource_tracker
from typing import Any, TypeVar

import loky
from loky.backend import get_context

from oncemap.engine.workers import boot

_EXIT_SECONDS = 0.5
_Result = TypeVar("_Result")


def launch(count: int, kind: str, env: Mapping[str, str], prepare: Callable[[Any], None], argument: object) -> Any:
    """An executor whose processes end with this one. Its first task starts them, so submit that within ``starting``.

    Each runs ``prepare(argument)``, which must set a handler for Ctrl-C.
    """
    return loky.ProcessPoolExecutor(
        max_workers=count,
        context=get_context("loky") if kind == "spawn" else multiprocessing.get_context("fork"),
        initializer=boot.boot,
        initargs=(os.getpid(), prepare, argument),
        env=env if kind == "spawn" else None,
    )


@contextmanager
def starting() -> Iterator[None]:
    """Start a process without settling the user's start method, and deaf to Ctrl-C until it has its own handler."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=DeprecationWarning))  # fork with threads
        if multiprocessing.get_start_method(allow_none=True) is None:
            stack.callback(multiprocessing.set_start_method, None, force=True)
        if (this := multiprocessing.current_process()).daemon:  # it may have no children, lest they outlive it
            stack.callback(setattr, this, "daemon", True)
            this.daemon = False
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # starting it later would undo the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


class Child:
    """The process starts with its first task."""

    def __init__(self, assignment: boot.Assignment) -> None:
        self._executor = launch(1, "fork" if assignment.inherited else "spawn", assignment.env, boot.assign, assignment)
        self._has_own_group = sys.platform != "win32" and bool(assignment.timeout)
        self._process: Any = None
        self._starter = threading.current_thread()
        self._latest: Future[Any] = Future()
        self._manager: threading.Thread | None = None  # loky's, which ends once the process has
        self._deadline: float | None = None  # for its exit

    def submit(self, function: Callable[..., _Result], *arguments: object) -> Future[_Result]:
        try:
            with nullcontext() if self._process else starting():
                self._latest = self._executor.submit(function, *arguments)
        except loky.BrokenProcessPool as error:  # it died while idle
            self._latest = Future()
            self._latest.set_exception(error)
        self._process = self._process or next(iter(self._executor._processes.values()), None)
        return self._latest

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode if self._process else None

    @property
    def is_alive(self) -> bool:
        return bool(self._process) and self.exit_code is None

    @property
    def is_idle(self) -> bool:
        return self._latest.done() and self._latest.exception() is None

    @property
    def outlasts_this_thread(self) -> bool:
        """On Linux it ends with the thread that started it."""
        return self._starter in (threading.main_thread(), threading.current_thread())

    def disown(self) -> None:
        """Hide it from ``multiprocessing``, or code that joins all its children would wait for this one."""
        multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]

    def signal(self, number: int) -> None:
        if self.is_alive:
            with suppress(OSError):
                os.kill(self._process.pid, number)

    def dismiss(self) -> None:
        """Begin to end it. An idle worker gets a moment to close its files, and any other is killed."""
        if self._deadline is not None:
            return
        self._deadline = time.monotonic() + _EXIT_SECONDS
        if sys.platform != "win32" and self._has_own_group and self._process and not self.is_idle:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._manager = self._executor._executor_manager_thread
        self._executor.shutdown(wait=False, kill_workers=not self.is_idle)  # waiting takes a lock that a fork inherits

    def close(self) -> None:
        self.dismiss()
        if self._manager and self._deadline:
            self._manager.join(max(0, self._deadline - time.monotonic()))
            if self._manager.is_alive():
                self.signal(getattr(signal, "SIGKILL", signal.SIGTERM))
                self._manager.join()
