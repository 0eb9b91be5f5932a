"""Files and folders at fsspec URLs."""

import errno
import glob
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from oncemap.inputs import stamps
from oncemap.inputs.names import is_http, reason
from oncemap.inputs.place import Kind, Place, read_digest, split_glob

_DOWNLOAD_BYTES = 2**20  # any download costs at least as much as reading this from a disk


class Remote(Place):
    def __init__(self, url: str, storage_options: Mapping[str, Any] | None = None) -> None:
        self.path, self.storage_options = url, storage_options
        self._listed: dict[str, Any] | None = None  # what the server last said of it, until a stamp is taken
        self._connection: Any = None  # the file system, and the path in it

    @contextmanager
    def request(self) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Each backend has errors of its own, which may quote a secret."""
        try:
            self._connection = self._connection or url_to_fs(self.path, **(self.storage_options or {}))
            self._connection[0].invalidate_cache()
            yield self._connection
        except Exception as error:
            cause = error.__cause__
            if isinstance(error, FileNotFoundError):
                # Over HTTP, fsspec gives this error for every failure.
                if not is_http(self.path) or cause is None or getattr(cause, "status", None) in (404, 410):
                    raise FileNotFoundError(errno.ENOENT, "no such file or folder") from None
                error = cause  # type: ignore[assignment]
            raise OSError(reason(error, self.path, self.storage_options)) from None

    def _info(self) -> dict[str, Any]:
        if self._listed is None:
            with self.request() as (system, key):
                self._listed = system.info(key)  # unlike exists(), this tells a missing file from a refused request
        return self._listed

    def kind(self) -> Kind:
        return "folder" if not is_http(self.path) and self._info()["type"] == "directory" else "file"

    def open(self) -> BinaryIO:
        with self.request() as (system, key):
            streamed = {"block_size": 0} if is_http(self.path) else {}  # not every server answers range requests
            file: BinaryIO = system.open(key, "rb", **streamed)
        return file

    def etag(self) -> str | None:
        """Common web servers make a tag from the size and time alone, which a rewrite can keep."""
        info = {} if is_http(self.path) else self._info()
        tag = str(info.get("ETag") or info.get("etag") or "")
        return f"{info.get('size')} {tag}" if tag and not tag.startswith("W/") else None

    def _stamp(self) -> str | None:
        """The Hugging Face Hub has no tags in its listings, but git's digest of each file."""
        stamp = self.etag() or (self._listed or {}).get("blob_id")
        self._listed = None
        return stamp

    def file_digest(self, seed: int = 0) -> str:
        stamp = self._stamp()
        if stamp and (known := stamps.recall(self.name, seed, stamp)):
            return known[0]
        with self.open() as file, self.request():
            digest = read_digest(file.read, seed)
        if stamp and stamp == self._stamp():
            stamps.remember(self.name, seed, stamp, [digest], _DOWNLOAD_BYTES)
        return digest

    def files(self, hidden: bool) -> Iterator[tuple[str, Place]]:
        with self.request() as (system, key):
            return self._relatives(key.rstrip("/") + "/", system.find(key, detail=True, **_strictly(system)))

    def matches(self) -> Iterator[tuple[str, Place]]:
        with self.request() as (system, key):
            root, pattern = split_glob(key, system.isdir)
            return self._relatives(root, system.glob(glob.escape(root) + pattern, detail=True, **_strictly(system)))

    def _relatives(self, root: str, listing: dict[str, Any]) -> Iterator[tuple[str, Place]]:
        system, own_key = self._connection
        for key, info in listing.items():
            other = Remote(key if is_http(key) else _sibling(self.path, own_key, key), self.storage_options)
            other._connection, other._listed = (system, key), info
            yield key.lstrip("/")[len(root.lstrip("/")) :], other


def _strictly(system: Any) -> dict[str, str]:
    """A backend without a listing of its own walks its folders, and by default passes over those that fail."""
    walks = type(system).find is AbstractFileSystem.find and not system.async_impl
    return {"on_error": "raise"} if walks else {}


def _sibling(url: str, key: str, other: str) -> str:
    """The URL of ``other``, on the same host and in the same archive as ``url``, whose own path is ``key``."""
    key, other = key.strip("/"), other.lstrip("/")
    before, found, after = url.rpartition(key) if key else url.partition("://")
    return (before + other + after.lstrip("/")) if key and found else f"{url.partition('://')[0]}://{other}{after}"
