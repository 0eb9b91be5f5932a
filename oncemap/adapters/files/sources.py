"""Turn paths, folders, globs and URLs into files, and tell whether a file has changed."""

from __future__ import annotations

import os
import stat
import time
from typing import TYPE_CHECKING, Any, BinaryIO

from oncemap._errors import InputError
from oncemap.adapters.files import formats, locations

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

_TOOL_FOLDERS = {"__MACOSX", "__pycache__", "_temporary", "_spark_metadata"}
_FAMILIES = {"tsv": "csv", "jsonl": "json"}


class Source:
    """One file to read. `path` is absolute or a URL, and `name` is safe to show and to store."""

    def __init__(self, path: str, name: str, format: str | None, remote: tuple[Any, str] | None = None) -> None:
        self.path = path
        self.name = name
        self.format, self.compression = formats.resolve(locations.inner_name(name), format)
        self.partitions: dict[str, str] = {}  # Columns that the file's folders hold, as in year=2024/.
        self._remote = remote

    def __repr__(self) -> str:
        return f"Source({self.name!r}, format={self.format!r})"

    def open(self) -> BinaryIO:
        """The file's bytes, as they are stored."""
        try:
            if self._remote is None:
                return open(self.path, "rb")
            system, key = self._remote
            system.invalidate_cache()
            streamed = locations.is_http(self.path)  # Not every web server answers range requests.
            file: BinaryIO = system.open(key, "rb", **({"block_size": 0} if streamed else {}))
        except Exception as error:  # Each backend has errors of its own.
            raise self.unreadable(error) from None
        return file

    def stamp(self) -> str | None:
        """A signature that changes whenever the content does, or None if there is none to trust."""
        try:
            stamp = _local_stamp(self.path) if self._remote is None else _remote_stamp(*self._remote)
        except Exception as error:
            raise self.unreadable(error) from None
        return f"{stamp} {self.partitions}" if stamp and self.partitions else stamp

    def digest(self) -> str:
        """XXH3-128 of the bytes. Partition values are content too, and seed it if there are any."""
        import xxhash

        hasher = xxhash.xxh3_128(
            seed=xxhash.xxh3_64_intdigest(ascii(self.partitions).encode()) if self.partitions else 0
        )
        with self.open() as file:
            try:
                while block := file.read(1 << 20):
                    hasher.update(block)
            except Exception as error:
                raise self.unreadable(error) from None
        return hasher.hexdigest()

    def unreadable(self, error: BaseException) -> InputError:
        return InputError(f"{self.name}: cannot be read: {self.reason(error)}.")

    def reason(self, error: BaseException) -> str:
        return locations.reason(error, self.path, self._remote and self._remote[0].storage_options)


def _local_stamp(path: str) -> str | None:
    status = os.stat(path)
    if os.name == "nt" or not status.st_size:
        return None  # On Windows ctime is the time of creation, and a size of 0 may be a generated file's.
    # A second write within one tick of the file system's clock would leave the same times.
    tick_ns = 50_000_000 if status.st_ctime_ns % 10_000_000 else 2_000_000_000
    if time.time_ns() - status.st_ctime_ns < tick_ns:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _remote_stamp(system: Any, key: str) -> str | None:
    system.invalidate_cache()
    info = system.info(key)
    tag = str(info.get("ETag") or info.get("etag") or "")
    # Common web servers make a tag from the size and mtime alone, which a rewrite can keep.
    if not tag or tag.startswith("W/") or locations.is_http(key):
        return None
    return f"{info.get('size')} {tag}"


def find(paths: Any, *, format: str | None = None, storage_options: Mapping[str, Any] | None = None) -> list[Source]:
    """The files that `paths` name: in the order given, and sorted within a folder or glob."""
    if isinstance(paths, set | frozenset):
        paths = sorted(paths, key=str)
    several = hasattr(paths, "__iter__") and not isinstance(paths, str | bytes | os.PathLike | dict)
    sources: list[Source] = []
    for path in map(locations.as_text, paths if several else [paths]):
        try:
            sources += (
                _find_remote(path, format, storage_options) if locations.is_url(path) else _find_local(path, format)
            )
        except InputError:
            raise
        except Exception as error:  # Each backend has errors of its own.
            cause = locations.reason(error, path, storage_options)
            raise InputError(f"{locations.public(path)}: cannot be read: {cause}.") from None
    if not sources:
        raise InputError("there is nothing to read: the list of paths is empty.")
    return sources


def _find_local(path: str, format: str | None) -> list[Source]:
    if os.path.isdir(path):
        root, files = path, list(_glob(path, [], ()))
        if not files:
            raise InputError(f"{path}: holds no data files.")
    elif os.path.lexists(path) or not _has_wildcard(path):
        return [_local_source(path, format)]
    else:
        root, pattern = _split_glob(path.replace(os.sep, "/"), os.path.isdir)
        files = list(_glob(root or ".", [part for part in pattern.split("/") if part], ()))
    chosen = _choose(path, [os.path.relpath(file, root or ".").replace(os.sep, "/") for file in files], format)
    return [_partitioned(_local_source(os.path.join(root, name), format), name) for name in chosen]


def _local_source(path: str, format: str | None) -> Source:
    if not os.path.exists(path):
        place = "" if os.path.isabs(path) else f" in {os.getcwd()}"
        raise InputError(f"{path}: no such file or folder{place}.")
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise InputError(f"{path}: is a pipe or device, which cannot be read twice. Save it to a file first.")
    # abspath would drop "link/..", which the system resolves through the link.
    return Source(os.path.realpath(path) if ".." in path else os.path.abspath(path), path, format)


def _glob(path: str, pattern: list[str], above: tuple[str, ...]) -> Iterator[str]:
    """The files at or under what the pattern matches. Unlike glob, it fails on a closed folder and ends a link loop."""
    if not os.path.isdir(path):
        if pattern in ([], ["**"]) and os.path.lexists(path):
            yield path
        return
    first, *rest = pattern or ["**"]
    if first == "**":
        if (real := os.path.realpath(path)) in above:
            return
        if rest:
            yield from _glob(path, rest, above)
        names, rest, above = _visible(path), pattern, (*above, real)
    elif _has_wildcard(first) and not os.path.lexists(os.path.join(path, first)):
        import fnmatch

        names = fnmatch.filter(os.listdir(path) if first.startswith(".") else _visible(path), first)
    else:
        names = [first]
    for name in names:
        yield from _glob(os.path.join(path, name), rest, above)


def _visible(folder: str) -> list[str]:
    return [name for name in os.listdir(folder) if not name.startswith(".")]


def _has_wildcard(path: str) -> bool:
    return any(mark in path for mark in "*?[")


def _split_glob(path: str, is_folder: Callable[[str], bool]) -> tuple[str, str]:
    """The leading folders, where brackets in one that exists are part of its name, and the pattern under them."""
    *folders, _ = path.split("/")
    root = ""
    for folder in folders:
        if _has_wildcard(folder) and not is_folder(root + folder):
            break
        root += folder + "/"
    return root, path[len(root) :]


def _find_remote(url: str, format: str | None, storage_options: Mapping[str, Any] | None) -> list[Source]:
    system, key = locations.filesystem(url, storage_options)
    shown = locations.public(url)
    if locations.is_http(key):
        return [Source(url, shown, format, (system, key))]
    try:
        kind = system.info(key)["type"]  # Unlike exists(), this tells a missing file from a refused request.
    except FileNotFoundError:
        kind = None
    if kind == "file":
        return [Source(url, shown, format, (system, key))]
    if kind is not None:
        root, files = key.rstrip("/") + "/" if key else "", system.find(key)
    elif _has_wildcard(key):
        import glob

        root, pattern = _split_glob(key, system.isdir)
        matches = system.glob(glob.escape(root) + pattern, detail=True)
        files = [
            f for match, info in matches.items() for f in ([match] if info["type"] == "file" else system.find(match))
        ]
    else:
        raise InputError(f"{shown}: no such file or folder.")
    names = [file.lstrip("/").removeprefix(root.lstrip("/")) for file in files if not file.endswith("/")]
    sources = []
    for name in _choose(shown, names, format):
        path = _sibling(url, key, root + name)
        sources.append(_partitioned(Source(path, locations.public(path), format, (system, root + name)), name))
    return sources


def _sibling(url: str, key: str, other: str) -> str:
    """The URL of `other`, on the same host and in the same archive as `url`, whose own path is `key`."""
    key, other = key.strip("/"), other.lstrip("/")
    before, found, after = url.rpartition(key) if key else url.partition("://")
    return (before + other + after.lstrip("/")) if key and found else f"{url.partition('://')[0]}://{other}{after}"


def _choose(place: str, names: list[str], format: str | None) -> list[str]:
    """The data files among `names`. One that might be data and cannot be read is an error, never passed over."""
    pattern = place.replace(os.sep, "/").rpartition("/")[2]
    hidden_too = pattern.startswith(".") and "*" in pattern
    chosen = sorted({name for name in names if not _is_clutter(name, hidden_too)})
    # Among text files, license.txt is as likely to be data as any other.
    extensions = {os.path.splitext(name)[1].lower() for name in chosen if not _is_note(name)} - {""}
    if not all(map(_is_note, chosen)):
        chosen = [name for name in chosen if not _is_note(name) or os.path.splitext(name)[1].lower() in extensions]
    if not chosen:
        raise InputError(f"{place}: {'holds no data files' if names else 'no such file, or no file matches'}.")
    examples: dict[str | None, str] = {}
    for name in chosen:
        named = formats.from_name(name)[0]
        examples.setdefault(_FAMILIES.get(named or "", named), name)
    if format is None and len(examples) > 1:
        known = next(name for family, name in examples.items() if family)
        glob = "**/*." + ".".join(known.split(".")[-2 if formats.from_name(known)[1] else -1 :])
        raise InputError(
            f"{place}: holds files of different kinds: {', '.join(examples.values())}. Choose with a glob such as "
            f"{glob!r} in that folder, list the files, or pass format= to read them all in one way."
        )
    return chosen


def _is_clutter(path: str, hidden_too: bool) -> bool:
    *folders, name = path.split("/")
    return (
        any(folder in _TOOL_FOLDERS or (folder.startswith(".") and folder != "..") for folder in folders)
        or (name.startswith(".") and not hidden_too)
        or name.startswith("~$")
        or (name.startswith("_") and "." not in name)
        or name.lower() in ("thumbs.db", "desktop.ini")
    )


def _is_note(path: str) -> bool:
    stem, _, extension = path.rpartition("/")[2].lower().partition(".")
    return stem in ("readme", "license", "licence", "notice") and extension in ("", "md", "rst", "txt")


def _partitioned(source: Source, relative: str) -> Source:
    for folder in relative.split("/")[:-1]:
        column, equals, value = folder.partition("=")
        if column and equals:
            source.partitions[column] = value
    return source
