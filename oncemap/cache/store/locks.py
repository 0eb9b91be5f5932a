"""Locks between the processes of one machine. They only save duplicate work: results are right without them."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from oncemap.cache.store import beacons
from oncemap.cache.store.store import Store, checked


@contextmanager
def exclusive(store: Store, digest: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the lock named ``digest``, after waiting for a living holder. Where locks do not work, go on without."""
    path = os.path.join(store.files.folder, "locks", checked(digest))
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            store.files.make_folder()
            os.makedirs(os.path.dirname(path), exist_ok=True)
            stack.enter_context(_locked(path, cache(on_wait)))
        yield


def clear_free(folder: str) -> None:
    """Remove the lock files that dead processes left."""

    def give_up() -> None:
        raise BlockingIOError

    with suppress(OSError):
        for path in beacons.paths(os.path.join(folder, "locks")):
            with suppress(OSError, NotImplementedError), _locked(path, give_up):
                pass


if sys.platform == "win32":

    @contextmanager
    def _locked(path: str, on_wait: Callable[[], None]) -> Iterator[None]:
        import filelock

        lock = filelock.FileLock(path)
        try:
            acquired = lock.acquire(timeout=0)
        except filelock.Timeout:
            on_wait()
            acquired = lock.acquire()
        with acquired:
            yield
        with suppress(OSError):  # refused while anyone has it open
            os.unlink(path)

else:
    import fcntl

    @contextmanager
    def _locked(path: str, on_wait: Callable[[], None]) -> Iterator[None]:
        """A holder removes the file before it lets go, so a lock counts only if its file is still the one there."""
        process = os.getpid()
        while True:
            descriptor = beacons.open_unshared(path, os.O_RDWR | os.O_CREAT)
            try:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    on_wait()
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                if _is_at(descriptor, path):
                    try:
                        yield
                    finally:
                        if process == os.getpid():
                            with suppress(OSError):
                                os.unlink(path)
                    return
            finally:
                if process == os.getpid():
                    beacons.close_unshared(descriptor)

    def _is_at(descriptor: int, path: str) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), os.stat(path))
        except FileNotFoundError:
            return False
