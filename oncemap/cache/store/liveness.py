"""Files that show whether the process that made them still lives, with no process number and no heartbeat.

The maker keeps the file open and locked, and the system lets go when the maker ends, however it ends.
On Windows it shows a sign of the file's name instead.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from oncemap.inputs.place import MISSING

if sys.platform == "win32":
    from oncemap.cache.store import signs
else:
    import fcntl

_DOUBT_SECONDS = 24 * 3600.0  # where locks do not work, a maker counts as alive for this long after its last write
_ATTEMPTS = 100
_descriptors: set[int] = set()  # a forked child closes these, or it would keep their locks alive too


class _LockedFile:
    """A new file in a folder. It is empty only until it is locked."""

    def __init__(self, folder: str, text: str) -> None:
        with suppress(FileExistsError):
            os.mkdir(folder)
        self._path, self._maker = os.path.join(folder, os.urandom(16).hex()), os.getpid()
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._descriptor = os.open(self._path, flags, 0o666)
        _descriptors.add(self._descriptor)
        try:
            if sys.platform != "win32":
                with suppress(OSError):
                    fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.append(text)
        except BaseException:
            self.close()
            raise

    def append(self, text: str) -> None:
        if os.write(self._descriptor, text.encode()) < len(text) or not os.fstat(self._descriptor).st_nlink:
            raise OSError(f"{self._path} is full or was removed")

    def close(self) -> None:
        if self._maker == os.getpid():
            with suppress(OSError):  # first, so that it is never taken for a dead process's
                os.unlink(self._path)
            _close(self._descriptor)


class _SignedFile:
    """The same on Windows. It is open only while it is written, so that the cache can be deleted."""

    def __init__(self, folder: str, text: str) -> None:
        with suppress(FileExistsError):
            os.mkdir(folder)
        name = os.urandom(16).hex()
        self._path = os.path.join(folder, name)
        self._take_down: Callable[[], object] | None = None
        if sys.platform == "win32":
            self._take_down = signs.show(name)
        try:
            with open(self._path, "xb") as file:
                file.write(text.encode())
        except BaseException:
            self.close()
            raise

    def append(self, text: str) -> None:
        with open(self._path, "r+b") as file:  # which fails if it was removed
            file.seek(0, os.SEEK_END)
            file.write(text.encode())

    def close(self) -> None:
        with suppress(OSError):  # while another process reads it, it stays, to be cleared as a dead one's
            os.unlink(self._path)
        take_down, self._take_down = self._take_down, None
        if take_down:
            take_down()


if sys.platform == "win32":
    LivenessLock = _SignedFile
else:
    LivenessLock = _LockedFile


def lock(path: str) -> Callable[[], object]:
    """Lock a file, which its holder may remove, and give the way to let go. If it is taken, raise BlockingIOError."""
    if sys.platform == "win32":
        import filelock

        held = filelock.FileLock(path, thread_local=False, fallback_to_soft=False)
        try:
            held.acquire(blocking=False)
        except filelock.Timeout:
            raise BlockingIOError from None
        return held.release
    for _ in range(_ATTEMPTS):  # filelock takes this same lock, at ten times the cost
        _descriptors.add(descriptor := os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with suppress(FileNotFoundError):
                if os.path.samestat(status := os.fstat(descriptor), os.stat(path)):  # or the last holder has removed it
                    if time.time() - status.st_mtime > 1:  # a dead holder has left it
                        os.ftruncate(descriptor, 0)  # which dates it, whoever owns it
                    return partial(_unlock, descriptor)
        except BaseException:
            _close(descriptor)
            raise
        _close(descriptor)
    raise OSError(f"{path} keeps being replaced")


def _unlock(descriptor: int) -> None:
    """Closing alone would leave the lock with a child that is just being forked."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    _close(descriptor)


def _close(descriptor: int) -> None:
    _descriptors.discard(descriptor)
    with suppress(OSError):
        os.close(descriptor)


def is_alive(path: str) -> bool:
    """Whether a lock's maker lives. One that is gone raises FileNotFoundError."""
    stat = os.stat(path)
    if sys.platform == "win32":
        return signs.is_shown(os.path.basename(path))
    try:
        if stat.st_size:
            with open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
    except BlockingIOError:
        return True
    except FileNotFoundError:
        raise
    except OSError:
        pass
    return time.time() - stat.st_mtime < _DOUBT_SECONDS


def paths(folder: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except MISSING:
        return []
    except OSError:
        if os.path.isfile(folder):  # for which Windows has more than one error
            return []
        raise
    return [os.path.join(folder, name) for name in names if len(name) == 32 and not name.strip("0123456789abcdef")]


def clear_dead(folder: str) -> None:
    with suppress(OSError):
        for path in paths(folder):
            with suppress(OSError):
                if not is_alive(path):
                    os.unlink(path)


def _after_fork() -> None:
    while _descriptors:
        with suppress(OSError):
            os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
