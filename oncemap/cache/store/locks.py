"""Locks between the processes of one machine. They only save duplicate work: results are right without them."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from oncemap.cache.store.store import Store, checked


@contextmanager
def exclusive(store: Store, digest: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the lock named ``digest``, after waiting for a living holder. Where locks do not work, go on without."""
    import filelock

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            lock = filelock.FileLock(os.path.join(store.files.folder, "locks", checked(digest)))
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except filelock.Timeout:
                on_wait()
                stack.enter_context(lock.acquire())
        yield
