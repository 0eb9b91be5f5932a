"""What the live processes of a machine are using, so that clean-up spares it.

    to use an object                       to delete some
    1. add it to this process's lease      1. announce a sweep
    2. wait for the announced sweeps       2. read all leases
    3. see that it is there                3. delete what none holds, and end the sweep

Each side writes before it reads, so either the sweep sees the hold or the user sees that the object has gone.
"""

import atexit
import os
import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from oncemap.cache.store import liveness
from oncemap.cache.store.liveness import LivenessLock
from oncemap.cache.store.objects import open_tables

_PATIENCE_SECONDS = 30.0  # a sweep takes a moment, unless its process has been stopped
_SPARE_LINES = 4096
_READINGS = 8


class _Lease:
    """This process's holds in one cache, logged in a liveness lock as ``+NAME`` and ``-NAME`` lines."""

    def __init__(self, folder: str) -> None:
        self.counts: Counter[str] = Counter()
        self._folder = os.path.join(folder, "holds")
        self.log: LivenessLock | None = None
        self._lines = 0

    def change(self, names: list[str], step: int) -> None:
        lines = []
        for name in names:
            self.counts[name] += step
            if not self.counts[name]:
                del self.counts[name]
                lines.append(f"-{name}\n")
            elif self.counts[name] == step:
                lines.append(f"+{name}\n")
        self._lines += len(lines)
        if self.log and self.counts and self._lines < 2 * len(self.counts) + _SPARE_LINES:
            with suppress(OSError):
                if lines:
                    self.log.append("".join(lines))
                return
        self.rewrite()

    def rewrite(self) -> None:
        """Start a new log before dropping the old one."""
        old, self.log, self._lines = self.log, None, len(self.counts)
        if self.counts:
            with suppress(OSError):
                self.log = LivenessLock(self._folder, "".join(f"+{name}\n" for name in self.counts))
        if old:
            old.close()


class _Leases:
    def __init__(self) -> None:
        self._leases: dict[str, _Lease] = {}
        self._released: deque[tuple[str, list[str]]] = deque()
        self._lock = threading.Lock()
        self._inherited = False

    def take(self, folder: str, names: list[str]) -> None:
        """Best effort: where the folder cannot be written, only this process knows."""
        self.resume()
        with self._lock:
            self._leases.setdefault(folder, _Lease(folder)).change(names, 1)
        self._drain()
        _await_sweeps(folder)

    def release_with(self, folder: str, owner: object, names: Iterable[str]) -> None:
        """Release whatever ``names`` has in it when ``owner`` is collected."""
        weakref.finalize(owner, self.release, folder, names).atexit = False

    def own(self, folder: str) -> set[str]:
        with self._lock:
            names = set(self._leases[folder].counts) if folder in self._leases else set()
        self._drain()
        return names

    def release(self, folder: str, names: Iterable[str]) -> None:
        if listed := list(names):
            self._released.append((folder, listed))
            self._drain()

    def _drain(self) -> None:
        """The garbage collector may release while this very thread has the lock, so this never waits for it."""
        while self._released and self._lock.acquire(blocking=False):
            try:
                while self._released:
                    folder, names = self._released.popleft()
                    if lease := self._leases.get(folder):
                        lease.change(names, -1)
                        if not lease.counts:
                            open_tables.close_beneath(folder)
            finally:
                self._lock.release()

    def forked(self) -> None:
        self._lock, self._inherited = threading.Lock(), True
        for lease in self._leases.values():
            lease.log = None  # the parent's

    def resume(self) -> None:
        """A forked child takes leases of its own when it first uses a cache, since it may outlive its parent."""
        if self._inherited:
            with self._lock:
                self._inherited = False
                for folder, lease in self._leases.items():
                    if lease.counts:
                        clear_dead(folder)  # forked children mostly end without running exit handlers
                        lease.rewrite()
            self._drain()

    def close(self) -> None:
        while self._leases:
            lease = self._leases.popitem()[1]
            lease.counts.clear()
            lease.rewrite()


leases = _Leases()
atexit.register(leases.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=leases.forked)


def _await_sweeps(folder: str) -> None:
    """Wait for the deletions that were decided before now."""
    with suppress(OSError):
        for path in liveness.paths(os.path.join(folder, "sweeps")):
            with suppress(OSError):
                while liveness.is_alive(path) and abs(time.time() - os.stat(path).st_mtime) < _PATIENCE_SECONDS:
                    time.sleep(0.002)


def held(folder: str) -> set[str]:
    """All that live processes hold."""
    names, listed = leases.own(folder), set[str]()
    for _ in range(_READINGS):  # again while the listing changes, since a lease may be giving way to a new one
        before, listed = listed, set(liveness.paths(os.path.join(folder, "holds")))
        if listed == before:
            break
        for path in listed:
            with suppress(FileNotFoundError, PermissionError):
                names |= _replay(path) if liveness.is_alive(path) else set()
    return names


def _replay(path: str) -> set[str]:
    with open(path, encoding="ascii", errors="replace") as file:
        latest = {line[1:]: line[0] for line in file.read().split()}
    return {name for name, sign in latest.items() if sign == "+"}


@contextmanager
def sweeping(folder: str) -> Iterator[set[str]]:
    """Gives what is held. Anything else may be deleted within the block, which should be brief."""
    announcement = None
    with suppress(OSError):  # a full disk must not stop the clean-up that it needs
        announcement = LivenessLock(os.path.join(folder, "sweeps"), "\n")
    try:
        yield held(folder)
    finally:
        if announcement:
            announcement.close()


def clear_dead(folder: str) -> None:
    """Remove the leases and announcements of processes that ended abruptly."""
    for name in ("holds", "sweeps"):
        if os.access(path := f"{folder}{os.sep}{name}", os.F_OK):  # far quicker than a listing that fails
            liveness.clear_dead(path)
