"""The few file operations that a store needs, on a local folder.

Names have forward slashes and lie in the versioned folder. One with a leading slash lies beside it, in the root.
"""

import builtins
import errno
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, Literal, NamedTuple, Protocol, TypeVar

from oncemap._errors import CacheError
from oncemap.inputs.place import MISSING
from oncemap.inputs.windows import extended

TRIM_TO = 0.9  # of a bound, so that a full folder is not listed after every write
_TRUSTED_SECONDS = 3600.0  # not every writer can add to it: one on another machine, say
_MAX_LINES = 4096
Fault = Literal["missing", "damaged", "copy"]  # the last: only this machine's copy is in doubt
_ATTEMPTS = 5
_PAUSES = (0.001, 0.002, 0.005, *[0.01] * 10, *[0.05] * 40)  # in seconds, while a file is busy
_Found = TypeVar("_Found")
_BUFFER_BYTES = 8192
_SMALL_BYTES = 8 * 2**10
_SHORT_FOLDER = 90  # characters. With the longest name in it, a path is still within Windows' limit
BINARY = getattr(os, "O_BINARY", 0)


class Ledger:
    """A running estimate of a folder's size, so that keeping it bounded needs no listing while it is under the bound.

    A text file with one ``=SIZE TIME`` line from the last count, and a ``+SIZE`` line for each write since.
    Deletions are left out, so it errs on the high side. Nothing here raises.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def add(self, size: int) -> None:
        """Note a write, if anyone has started the ledger."""
        self._append(f"+{size}\n")

    def restart(self) -> None:
        """Call this before counting and ``counted`` after, so that no write in between is missed."""
        with suppress(OSError):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            open(self._path, "wb").close()

    def counted(self, size: int) -> None:
        self._append(f"={size} {int(time.time())}\n")

    def within(self, bound: int) -> bool:
        """Whether the size is known to be at most this."""
        try:
            with open(self._path, "rb") as file:
                lines = file.read().splitlines()
            size, when = next(line[1:].split() for line in reversed(lines) if line.startswith(b"="))
            total = int(size) + sum(int(line) for line in lines if not line.startswith(b"="))
            return total <= bound and len(lines) < _MAX_LINES and abs(time.time() - int(when)) < _TRUSTED_SECONDS
        except (OSError, ValueError, StopIteration):
            return False

    def _append(self, line: str) -> None:
        if not os.access(self._path, os.F_OK):  # most caches have no bound
            return
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            try:
                if os.fstat(descriptor).st_size < _MAX_LINES * 32:  # beyond that it is too long to be trusted anyway
                    os.write(descriptor, line.encode())
            finally:
                os.close(descriptor)


class Info(NamedTuple):
    name: str
    size: int  # in a local folder, the space that it takes
    modified: float


class Files(Protocol):
    """A missing file is None or an empty list. Any other failure is a CacheError."""

    url: str  # where the files are, fit to print. Two Files with one URL hold the same files
    folder: str  # on this machine, for locks and holds
    remote: bool  # whether each operation is a request, and ``path`` gives a copy

    def make_folder(self) -> None:
        """Make ``folder``, or raise OSError."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, parts: Iterable[Any]) -> None:
        """Publish a file, whole or not at all."""

    def size(self, name: str) -> int | None: ...

    def has(self, sizes: Mapping[str, int]) -> bool:
        """Whether these immutable files can be counted on to be there, at these sizes."""

    def path(self, name: str) -> str:
        """Where an immutable file can be opened on this machine, if it exists at all."""

    def list(self, folder: str) -> list[Info]:
        """The files directly in a folder, by their own names."""

    def names(self, folder: str) -> builtins.list[str]:
        """Just their names, and perhaps those of folders. In a local folder that is several times as quick."""

    def touch(self, name: str) -> None:
        """Mark a file as used now. Best effort."""

    def delete(self, name: str) -> None: ...

    def reject(self, name: str, fault: Fault) -> None:
        """Set aside an immutable file that was not at its ``path``, or was damaged there. Best effort."""


@contextmanager
def failing(action: str, place: str) -> Iterator[None]:
    """Turn a failed file operation into a CacheError."""
    try:
        yield
    except OSError as error:
        raise CacheError(
            f"cannot {action} {place}: {error.strerror or error}.\n"
            "  Check the cache's permissions and free space, or choose another with cache= or $ONCEMAP_CACHE.\n"
            "  ONCEMAP_MODE=readonly uses a cache without writing to it."
        ) from error


class LocalFiles:
    """Files and folders are made with the modes that the umask allows, and never changed."""

    remote = False

    def __init__(self, folder: str) -> None:
        self.url = folder
        self.folder = folder if len(folder) <= _SHORT_FOLDER else extended(folder)

    @property
    def ledger(self) -> Ledger:
        return Ledger(f"{self.folder}{os.sep}usage")

    def make_folder(self) -> None:
        os.makedirs(self.folder, exist_ok=True)

    def path(self, name: str) -> str:
        if name.startswith("/"):
            return self.folder[: self.folder.rfind(os.sep) + 1] + name[1:]
        return f"{self.folder}{os.sep}{name.replace('/', os.sep)}"

    def read(self, name: str) -> bytes | None:
        return _unless_missing(_read, self.path(name))

    def write(self, name: str, parts: Iterable[Any]) -> None:
        path, temporary = self.path(name), self.path(f"tmp/{os.urandom(16).hex()}")
        with failing("write", path):
            try:
                with self._create(temporary) as file:
                    file.writelines(parts)
                    file.flush()
                    size = _space_of(os.fstat(file.fileno()))
                if not (name.endswith(".arrow") and _link(temporary, path)):
                    _rename(temporary, path)
            except BaseException:
                with suppress(OSError):
                    os.unlink(temporary)
                raise
        self.ledger.add(size)

    def _create(self, temporary: str) -> BinaryIO:
        try:
            return open(temporary, "xb", _BUFFER_BYTES)
        except MISSING:
            self.make_folder()
            os.makedirs(os.path.dirname(temporary), exist_ok=True)
            return open(temporary, "xb", _BUFFER_BYTES)

    def move(self, name: str, new_name: str) -> None:
        with failing("move", path := self.path(name)):
            _rename(path, self.path(new_name))

    def size(self, name: str) -> int | None:
        return _unless_missing(os.path.getsize, self.path(name))

    def has(self, sizes: Mapping[str, int]) -> bool:
        return all(self.size(name) == size for name, size in sizes.items())

    def list(self, folder: str) -> list[Info]:
        return self._scan(folder)[0]

    def names(self, folder: str) -> builtins.list[str]:
        with failing("list", path := self.path(folder)), suppress(*MISSING):
            return os.listdir(path)
        return []

    def walk(self, folder: str = "") -> builtins.list[Info]:
        """Every file, by its whole name."""
        files, folders = self._scan(folder)
        found = [Info(folder + name, size, modified) for name, size, modified in files]
        return found + [info for name in folders for info in self.walk(f"{folder}{name}/")]

    def _scan(self, folder: str) -> tuple[builtins.list[Info], builtins.list[str]]:
        path, files, folders = self.path(folder), [], []
        with failing("list", path), suppress(*MISSING), os.scandir(path) as entries:
            for entry in entries:
                with suppress(*MISSING):
                    if entry.is_file():
                        files.append(Info(entry.name, _space_of(entry.stat()), entry.stat().st_mtime))
                    elif entry.is_dir(follow_symlinks=False):
                        folders.append(entry.name)
        return files, folders

    def touch(self, name: str) -> None:
        with suppress(OSError):
            os.utime(self.path(name))

    def touched(self, infos: Iterable[Info]) -> set[str]:
        """Which of these files have been used since ``walk`` saw them."""
        names = set()
        for name, _, modified in infos:
            with failing("read", path := self.path(name)), suppress(*MISSING):
                if os.stat(path).st_mtime != modified:
                    names.add(name)
        return names

    def delete(self, name: str) -> None:
        path = self.path(name)
        with failing("delete", path), suppress(*MISSING):
            _patiently(os.unlink, path)
        if name.startswith(("calls/", "summaries/")):  # each scope has a folder, which goes with its last segment
            with suppress(OSError):
                os.rmdir(os.path.dirname(path))

    def reject(self, name: str, fault: Fault) -> None:
        if fault == "damaged":
            with suppress(CacheError):
                self.delete(name)


def _unless_missing(look: Callable[[str], _Found], path: str) -> _Found | None:
    """On NFS, a file that another host has just replaced is stale until it is opened again."""
    for _ in range(_ATTEMPTS):
        try:
            return _patiently(look, path)
        except MISSING:
            return None
        except OSError as error:
            if error.errno != errno.ESTALE:
                with failing("read", path):
                    raise
    return None


def _patiently(operation: Callable[[str], _Found], path: str) -> _Found:
    """Windows refuses a file while another process reads or replaces it. Only a mapped one stays busy for long."""
    if os.name == "nt" and not path.endswith(".arrow"):
        for pause in _PAUSES:
            with suppress(PermissionError):
                return operation(path)
            time.sleep(pause)
    return operation(path)


def _read(path: str) -> bytes:
    """Most files are small records, for which a file object would double the cost."""
    descriptor = os.open(path, os.O_RDONLY | BINARY)
    try:
        start = os.read(descriptor, _SMALL_BYTES)
        if len(start) < _SMALL_BYTES and not os.read(descriptor, 1):
            return start
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            file.seek(0)
            return file.read()
    finally:
        os.close(descriptor)


def _space_of(status: os.stat_result) -> int:
    """A small file takes a whole block. A disk that compresses, or has not yet placed the file, reports too few."""
    return max(status.st_size, 512 * getattr(status, "st_blocks", 0))


def _link(temporary: str, path: str) -> bool:
    """Publish an immutable file without replacing its twin: on NFS that kills the hosts that have the twin mapped."""
    try:
        with suppress(FileNotFoundError):
            return _link_into_folder(temporary, path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return _link_into_folder(temporary, path)
    except OSError:  # such as a file system without links
        return False


def _link_into_folder(temporary: str, path: str) -> bool:
    try:
        os.link(temporary, path)
    except FileExistsError:
        if not _have_same_bytes(temporary, path):
            return False
        with suppress(OSError):
            os.utime(path)  # clean-up spares what is recent
    os.unlink(temporary)
    return True


def _have_same_bytes(one: str, other: str) -> bool:
    import filecmp

    with suppress(PermissionError):  # on Windows, it is being replaced
        return os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)
    return False


def _rename(temporary: str, path: str) -> None:
    for _ in range(_ATTEMPTS):
        try:
            return os.replace(temporary, path)
        except FileNotFoundError:  # the folder is new, or clean-up has just removed it
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(path), exist_ok=True)
        except PermissionError:  # Windows replaces no file that is mapped or open, nor a sticky folder another user's
            if _have_same_bytes(temporary, path):
                return os.unlink(temporary)
            break
    return _patiently(partial(os.replace, temporary), path)
