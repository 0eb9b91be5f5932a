"""Files and folders on this machine, or mounted on it."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from typing import BinaryIO

from xxhash import xxh3_128_hexdigest

from oncemap._digests import digest_of
from oncemap.inputs import databases, stamps
from oncemap.inputs.names import has_wildcard
from oncemap.inputs.place import MISSING, Kind, Place, read_digest, split_glob

READING = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
SMALL = 2**16
_INVALID_NAME = 123  # what Windows says of a name that no file can have, such as a glob


def stat_stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    """What any change to a file also changes, even one that puts its size and time of modification back."""
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def trusted_stamp(status: os.stat_result) -> str:
    """A stamp, if any later change will alter it. Otherwise the empty string."""
    if os.name == "nt" or not status.st_size:  # there ctime is the time of creation; an empty file may be generated
        return ""
    # A second write within one tick of the file system's clock would leave the same times.
    tick = 50_000_000 if status.st_ctime_ns % 10_000_000 else 2_000_000_000
    return str(stat_stamp(status)) if time.time_ns() - status.st_ctime_ns > tick else ""


def glance(path: str) -> str:
    """The stamp of a regular file, if it has one. Its digest can then be taken later."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return trusted_stamp(status) if stat.S_ISREG(status.st_mode) else ""


def digest_if_stamped(path: str, stamp: str) -> tuple[str, str] | None:
    """A file's digest and stamp, if it has not changed since a glance. A small file takes just four system calls."""
    try:
        descriptor = databases.parked(path) or os.open(path, READING)
    except OSError:
        return None
    is_database = True
    try:
        start = os.read(descriptor, SMALL)
        status = os.fstat(descriptor)
        is_database = bool(databases.log_suffix_for(start))
        if str(stat_stamp(status)) != stamp:
            return None
        if len(start) == status.st_size and not is_database:
            return xxh3_128_hexdigest(start), stamp
        digest, later_stamp = Local(path).stamped_digest()
        return (digest, later_stamp) if is_database or later_stamp == stamp else None
    except OSError:
        return None
    finally:
        databases.close(path, descriptor, is_database)


class Local(Place):
    def __init__(self, path: str, kind: Kind | None = None) -> None:
        self.path, self._listed_kind = path, kind

    def kind(self) -> Kind:
        if self._listed_kind:
            return self._listed_kind
        try:
            mode = os.stat(self.path).st_mode
        except OSError as error:
            if getattr(error, "winerror", None) == _INVALID_NAME:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.path) from None
            raise
        return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else "special"

    def open(self) -> BinaryIO:
        return open(self.path, "rb")

    def file_digest(self, seed: int = 0) -> str:
        return self.stamped_digest(seed)[0]

    def content(self) -> tuple[str, str]:
        """A file's digest and stamp, or the kind of anything else."""
        if (stamp := glance(self.path)) and (found := digest_if_stamped(self.path, stamp)):
            return found
        kind = self.kind()
        return self.stamped_digest() if kind == "file" else (kind, "")

    def stamped_digest(self, seed: int = 0) -> tuple[str, str]:
        """A file's digest, and the stamp for which it holds, if there is one.

        The stat is taken from the open file: NFS may answer a plain one from its cache for a minute.
        """
        try:
            return self._stamped_digest(seed)
        except PermissionError as error:
            if os.name != "nt":
                raise
            # Windows says the same of a file that is locked, and the step may be reading it through that very lock.
            raise OSError(errno.EBUSY, "it is locked, or access is denied", self.path) from error

    def _stamped_digest(self, seed: int) -> tuple[str, str]:
        descriptor = databases.parked(self.path) or os.open(self.path, READING)
        log_suffix = ""
        try:
            digest, log_suffix, stamp = self._digest_of_open(descriptor, seed)
        finally:
            databases.close(self.path, descriptor, bool(log_suffix))
        return (self._with_log(digest, log_suffix), "") if log_suffix else (digest, stamp)

    def has_stamp(self, stamp: str) -> bool:
        try:
            descriptor = os.open(self.path, READING)
        except OSError:
            return False
        is_same = str(stat_stamp(os.fstat(descriptor))) == stamp
        databases.close(self.path, descriptor, is_database=not is_same)  # it may have become one
        return is_same

    def _digest_of_open(self, descriptor: int, seed: int) -> tuple[str, str, str]:
        status = os.fstat(descriptor)
        stamp = trusted_stamp(status)
        if stamp and (known := stamps.recall(self.path, seed, stamp)):
            return known[0], known[1], stamp
        log_suffix = databases.log_suffix(descriptor)
        digest = read_digest(partial(os.read, descriptor), seed)
        if not stamp or stamp != trusted_stamp(os.fstat(descriptor)):
            return digest, log_suffix, ""
        stamps.remember(self.path, seed, stamp, [digest, log_suffix], status.st_size)
        return digest, log_suffix, stamp

    def _with_log(self, digest: str, suffix: str) -> str:
        """A database's latest commits may be in its write-ahead log alone."""
        log = os.path.realpath(self.path) + suffix if os.path.islink(self.path) else self.path + suffix
        try:
            return digest_of(digest, Local(log).file_digest()) if os.stat(log).st_size else digest
        except MISSING:
            return digest

    def files(self, hidden: bool) -> Iterator[tuple[str, Place]]:
        is_skipped = (lambda name: name == "__pycache__") if hidden else _is_hidden
        return ((name, place) for name, place in _beneath(self.path, "", is_skipped) if not _is_folder(place))

    def matches(self) -> Iterator[tuple[str, Place]]:
        """As ``glob`` would, except that a closed folder is among the matches and a loop of links ends."""
        root, pattern = split_glob(self.path.replace(os.sep, "/"), os.path.isdir)
        if os.path.isdir(root or "."):
            *folders, last = pattern.split("/")
            yield from _matching(root, "", [*filter(None, folders), last])


class _Closed(Local):
    """Stands for whatever a closed folder holds, or a link into one leads to."""

    def kind(self) -> Kind:
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self.path)


def _is_folder(place: Local) -> bool:
    return not isinstance(place, _Closed) and place.kind() == "folder"


def _is_hidden(name: str) -> bool:
    return name.startswith(".")


def _entries(folder: str) -> list[tuple[str, Local]]:
    """A closed folder has one entry, without a name."""
    try:
        with os.scandir(folder or ".") as listing:
            return [(entry.name, _listed(entry, os.path.join(folder, entry.name))) for entry in listing]
    except PermissionError:
        return [("", _Closed(folder))]


def _listed(entry: os.DirEntry[str], path: str) -> Local:
    """A link that is broken or leads in a circle is special, like a pipe."""
    try:
        return Local(path, "file" if entry.is_file() else "folder" if entry.is_dir() else "special")
    except PermissionError:
        return _Closed(path)
    except OSError as error:
        if error.errno not in (errno.ELOOP, errno.ENOTDIR):
            raise
        return Local(path, "special")


def _beneath(
    folder: str, prefix: str, is_skipped: Callable[[str], bool], above: tuple[os.stat_result, ...] = ()
) -> Iterator[tuple[str, Local]]:
    """All that a folder holds, at any depth. A link back to a folder above it is left out."""
    above = above or (os.stat(folder or "."),)
    for name, place in _entries(folder):
        if is_skipped(name):
            continue
        if not _is_folder(place):
            yield prefix + name, place
        elif not any(map(partial(os.path.samestat, status := os.stat(place.path)), above)):
            yield prefix + name, place
            yield from _beneath(place.path, f"{prefix}{name}/", is_skipped, (*above, status))


def _matching(root: str, prefix: str, pattern: list[str]) -> Iterator[tuple[str, Local]]:
    """What a pattern matches in the folder ``root + prefix``. An empty part stands for a slash at its end."""
    folder, (part, *rest) = root + prefix, pattern
    found: list[tuple[str, Local]] = []
    if part in ("", "**"):
        if rest:
            yield from _matching(root, prefix, rest)
        elif folder:
            yield prefix, Local(folder, "folder")
        found = list(_beneath(folder, prefix, _is_hidden)) if part else []
    elif os.path.lexists(folder + part):
        found = [(prefix + part, Local(folder + part, None if os.path.exists(folder + part) else "special"))]
    elif has_wildcard(part) or not os.access(folder or ".", os.X_OK):
        entries = (entry for entry in _entries(folder) if _is_hidden(part) or not _is_hidden(entry[0]))
        found = [(prefix + name, place) for name, place in entries if not name or fnmatch(name, part)]
    for name, place in found:
        if not rest or isinstance(place, _Closed):
            yield name, place
        elif place.kind() == "folder":
            yield from _matching(root, name + "/", rest)
