"""Starting worker processes, for a map or for anything else."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

import loky
from loky.backend import get_context

from oncemap._errors import InputError
from oncemap.engine.options import Workers
from oncemap.engine.workers import boot

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "RAYON")
_THREAD_COUNTS = (
    *(f"{pool}_NUM_THREADS" for pool in _POOLS),
    *("VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS", "TF_NUM_INTRAOP_THREADS"),
)


def environment(workers: Workers, rank: int) -> dict[str, str]:
    """A worker's share of the cores, unless the user has said otherwise, and the user's own settings."""
    share = str(max(1, loky.cpu_count() // workers.count))
    env = {name: os.environ.get(name, share) for name in _THREAD_COUNTS}
    if workers.kind == "fork":
        env["TOKENIZERS_PARALLELISM"] = "false"  # its threads do not survive a fork
    own = workers.env(rank) if callable(workers.env) else workers.env or {}
    if not isinstance(own, Mapping):
        raise InputError(f"env({rank}) returned {type(own).__name__}, but must return a dict of variables.")
    return env | {name: str(value) for name, value in own.items()}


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
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # starting it later would undo the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
