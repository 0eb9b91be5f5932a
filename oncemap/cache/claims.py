"""Who is doing some work, among the processes that share a folder. Results are right without claims, only dearer."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from oncemap.cache.store import liveness
from oncemap.cache.store.store import Store, checked

POLL_SECONDS = 0.05
_STALLED_SECONDS = 120.0
_NAME = re.compile(r"[0-9a-f]{32}(-[-0-9a-z]+)?")
_held_here: dict[str, int] = {}  # by path: the process, which a forked child is not


class Claim:
    """A lock on a file, which the system lets go of when its holder ends."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._unlock: Callable[[], object] | None = None
        self._renewed = 0.0

    def take(self) -> bool:
        """Whether the work may go ahead, as it may where locks do not work. This never waits."""
        try:
            self._unlock = liveness.lock(self._path)
        except BlockingIOError:
            return False
        except (OSError, NotImplementedError):
            self._unlock = lambda: None
        _held_here[self._path] = os.getpid()
        return True

    def clear_if_free(self) -> bool:
        """Remove the file if its holder has died, and say whether that is so."""
        is_free = self.take()
        self.release()
        return is_free

    def release(self) -> None:
        if self._unlock and self.is_held_here():
            del _held_here[self._path]
            with suppress(OSError):  # first, so that the file of the next holder is never the one removed
                os.unlink(self._path)
            self._unlock()
        self._unlock = None

    def is_held_here(self) -> bool:
        return _held_here.get(self._path) == os.getpid()

    def renew(self) -> None:
        """Show that the work is going on. Work that may be left half done, as an iterator may, calls this often."""
        if self._unlock and time.time() - self._renewed > _STALLED_SECONDS / 4:
            self._renewed = time.time()
            with suppress(OSError):
                os.utime(self._path)

    def is_stalled(self) -> bool:
        with suppress(OSError):
            return time.time() - os.stat(self._path).st_mtime > _STALLED_SECONDS
        return False


def claim_on(store: Store, digest: str) -> Claim:
    return Claim(f"{folder_of_claims(store)}{os.sep}{checked(digest)}")


def folder_of_claims(store: Store) -> str:
    folder = f"{store.files.folder}{os.sep}locks"
    if not os.access(folder, os.F_OK):
        with suppress(OSError):
            store.files.make_folder()
            os.mkdir(folder)
    return folder


def clear_free(folder: str) -> None:
    """Remove the files that dead holders left."""
    with suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(locks := os.path.join(folder, "locks"))):
            Claim(os.path.join(locks, name)).clear_if_free()
