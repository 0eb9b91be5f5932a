"""Digests of the content of files and folders, local or remote."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_128, xxh3_128_hexdigest

from oncemap._errors import InputError

_BLOCK = 1 << 20
_REMEMBERED = 500_000
_known: dict[str, tuple[object, str]] = {}


def file_digest(path: str | os.PathLike[str]) -> str:
    """The digest of a file's content, or of a folder's names and contents. The path may be an fsspec URL."""
    name = os.fspath(path)
    if "://" in name:
        import fsspec

        system, inner = fsspec.core.url_to_fs(name)
        if type(system).__name__ != "LocalFileSystem":
            system.invalidate_cache()
            return _remote(system, system.info(inner))
        name = inner
    status = os.stat(name)
    if stat.S_ISDIR(status.st_mode):
        return _listing({relative: file_digest(full) for relative, full in _files(name, "", frozenset())})
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file or a folder", name)
    stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_dev)
    known = _known.get(name)
    if known and known[0] == stamp:
        return known[1]
    # A rewrite within one tick of the file system's clock could leave the stat as it is.
    tick = 50_000_000 if status.st_ctime_ns % 1_000_000 else 2_000_000_000
    settled = time.time_ns() - status.st_ctime_ns > tick
    with open(name, "rb", buffering=0) as file:
        return _read(file, name, stamp if settled else None)


def dependency_digest(entry: str) -> str:
    """The digest of one `depends_on` entry: a file, folder, glob or URL."""
    name = os.path.expanduser(entry)
    try:
        try:
            return file_digest(name)
        except FileNotFoundError:
            if not (matches := glob_digest(name)):
                raise
            return matches
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"depends_on names {public_name(entry)}, but no file matches it") from None
    except (OSError, ImportError, ValueError) as error:
        raise InputError(f"depends_on names {public_name(entry)}, which cannot be read: {error}") from error


def glob_digest(pattern: str) -> str | None:
    """The digest of the files that a pattern matches, with their names below its fixed part. None if there are none."""
    marks = [pattern.index(mark) for mark in "*?[" if mark in pattern]
    if not marks:
        return None
    if "://" in pattern:
        import fsspec

        system, inner = fsspec.core.url_to_fs(pattern)
        system.invalidate_cache()
        start = inner.rfind("/", 0, len(inner) - len(pattern) + min(marks)) + 1
        found = {name[start:]: _remote(system, info) for name, info in system.glob(inner, detail=True).items()}
    else:
        import glob

        start = len(os.path.dirname(pattern[: min(marks)]))
        found = {name[start:].lstrip(os.sep): file_digest(name) for name in glob.glob(pattern, recursive=True)}
    return _listing(found) if found else None


def public_name(name: str) -> str:
    """A path or URL without the credentials and query that a URL may hold."""
    if "://" not in name:
        return name
    scheme, _, rest = name.partition("://")
    return f"{scheme}://{rest.partition('?')[0].rpartition('@')[2]}"


def _files(folder: str, prefix: str, above: frozenset[str]) -> Iterator[tuple[str, str]]:
    real = os.path.realpath(folder)
    if real not in above:
        for entry in list(os.scandir(folder)):
            if entry.is_file():
                yield prefix + entry.name, entry.path
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from _files(entry.path, f"{prefix}{entry.name}/", above | {real})


def _listing(digests: dict[str, str]) -> str:
    return xxh3_128_hexdigest(ascii(sorted(digests.items())).encode(), seed=1)


def _remote(system: Any, info: dict[str, Any]) -> str:
    name = info["name"]
    if info["type"] == "directory":
        inside = system.find(name, detail=True)
        return _listing({path[len(name) :].lstrip("/"): _remote(system, each) for path, each in inside.items()})
    tag = info.get("ETag") or info.get("etag")
    stamp = (tag, info.get("size")) if tag else None
    url = system.unstrip_protocol(name)
    known = _known.get(url)
    if known and known[0] == stamp:
        return known[1]
    with system.open(name, "rb") as file:
        return _read(file, url, stamp)


def _read(file: Any, name: str, stamp: object) -> str:
    hasher = xxh3_128()
    while block := file.read(_BLOCK):
        hasher.update(block)
    if stamp:
        if len(_known) >= _REMEMBERED:
            _known.clear()
        _known[name] = (stamp, hasher.hexdigest())
    return hasher.hexdigest()
