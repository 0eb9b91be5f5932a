"""The same file operations at an fsspec URL. Records are always asked for; immutable files are copied on first use."""

import builtins
import inspect
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

from xxhash import xxh3_128_hexdigest

from oncemap._errors import CacheError
from oncemap.cache.store import holds, root
from oncemap.cache.store.files import TRIM_TO, Fault, Info, Ledger, LocalFiles
from oncemap.cache.store.objects import open_tables
from oncemap.inputs.names import public, reason
from oncemap.inputs.place import MISSING

_MARK_SECONDS = 600.0  # a marked file is checked again by all who read it, so marks are rare
_ABANDONED_SECONDS = 3600.0
# These have no folders, and show a file only once it is whole.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss", "memory"}
_TIMES = ("LastModified", "mtime", "updated", "last_modified", "created")
_LOST = "lost"
_MAX_LOST = 1000
_turns = WeakKeyDictionary[Any, Any]()  # a lock for each file system whose client, like SFTP's, may not suit threads


class Tier:
    """Local copies of remote objects and segments. Their names give their content, so all remote caches share one."""

    def __init__(self, folder: str | None, max_size: int | None) -> None:
        folder = folder or os.environ.get("ONCEMAP_LOCAL_CACHE") or os.path.join(root.user_folder(), "remote")
        self.files = LocalFiles(os.path.join(os.path.abspath(os.path.expanduser(folder)), f"copies-{root.FOLDER}"))
        self._max_size = max_size

    def has(self, name: str) -> bool:
        """Whether there is a copy, which is then marked as used."""
        try:
            idle = time.time() - os.stat(self.files.path(name)).st_mtime
        except OSError:
            return False
        if idle > _MARK_SECONDS:
            self.files.touch(name)
        return True

    def add(self, name: str, parts: Iterable[Any]) -> None:
        self.files.write(name, parts)
        with suppress(CacheError, OSError):
            for tag, text in root.TAGS.items():
                if self.files.size(tag) is None:
                    self.files.write(tag, [text])
            if self._max_size is not None and not self.files.ledger.within(self._max_size):
                self._trim(self._max_size, name)

    def drop(self, name: str) -> None:
        open_tables.close(self.files.path(name))
        with suppress(CacheError):
            self.files.delete(name)

    def _trim(self, bound: int, newest: str) -> None:
        """Least recently used first. A copy can be fetched again, so only those lent out by path are spared."""
        self.files.ledger.restart()
        holds.clear_dead(self.files.folder)
        for info in self.files.list("tmp"):
            if time.time() - info.modified > _ABANDONED_SECONDS:
                self.drop(f"tmp/{info.name}")
        copies = [info for folder in ("objects/", "calls/", "summaries/") for info in self.files.walk(folder)]
        copies.sort(key=lambda info: info.modified)
        total = sum(info.size for info in copies)
        if total > bound:
            with holds.sweeping(self.files.folder) as held:
                for name, size, _ in copies:
                    if total > bound * TRIM_TO and name != newest and name.rpartition("/")[2] not in held:
                        self.drop(name)
                        total -= size
        self.files.ledger.counted(total)


class RemoteFiles:
    remote = True

    def __init__(self, url: str, options: Mapping[str, Any], local: str | None, local_max_size: int | None) -> None:
        self._arguments = url, options, local, local_max_size
        self._tier = Tier(local, local_max_size)
        self._connection: tuple[int, Any, str] = 0, None, ""  # the process, its file system, and the root in that
        self.url, self.folder = f"{public(url)}/{root.FOLDER}", self._tier.files.folder
        self._notes = f"remotes/{xxh3_128_hexdigest(self.url.encode())}"
        self.ledger = Ledger(self._tier.files.path(f"{self._notes}/usage"))

    def __reduce__(self) -> tuple[object, ...]:
        """A worker makes its own connection, and uses the tier of its own machine."""
        return RemoteFiles, self._arguments

    @contextmanager
    def _request(self, action: str, name: str) -> Iterator[tuple[Any, str]]:
        """The file system and a name's path in it. Each backend has errors of its own, which may quote its options."""
        url, options = self._arguments[:2]
        name = name if name.startswith("/") else f"/{root.FOLDER}/{name}"
        try:
            if self._connection[0] != os.getpid():
                self._connection = os.getpid(), *_connect(url, options)
            _, system, path = self._connection
            with nullcontext() if system.async_impl else _turns.setdefault(system, threading.RLock()):
                yield system, (path.rstrip("/") + name).rstrip("/")
        except Exception as error:
            cause = reason(error, url, options)
            remedy = "Check the URL, that the server is up, and the credentials in storage_options or the environment."
            if isinstance(error, ImportError) and url.startswith("s3"):
                remedy = "Install the extra for S3: pip install 'oncemap[s3]'."
            elif isinstance(error, PermissionError) and action in ("write", "delete"):
                remedy = "Get write access, or set ONCEMAP_MODE=readonly to use the cache without writing to it."
            elif isinstance(error, PermissionError) and url.startswith("s3"):
                remedy += " They must also allow s3:ListBucket: without it, S3 refuses to say that a file is missing."
            raise CacheError(f"cannot {action} {public(url)}{name}: {cause}.\n  {remedy}") from None

    def make_folder(self) -> None:
        self._tier.files.make_folder()

    def read(self, name: str) -> bytes | None:
        with self._request("read", name) as (system, path), _unless_missing():
            options = {} if name.startswith("objects/") else _in_one_request(type(system))
            return bytes(system.cat_file(path, **options))
        return None

    def write(self, name: str, parts: Iterable[Any]) -> None:
        data = b"".join(parts)
        if name.startswith("objects/") and self.size(name) == len(data):
            self.touch(name)
        else:
            self._upload(name, data)
            self.ledger.add(len(data))
        if name.endswith(".arrow"):
            self._tier.add(name, [data])

    def _upload(self, name: str, data: bytes) -> None:
        with self._request("write", name) as (system, path):
            if _OBJECT_STORES.intersection([system.protocol] if isinstance(system.protocol, str) else system.protocol):
                system.pipe_file(path, data)
                return
            temporary = f"{self._connection[2]}/{root.FOLDER}/tmp/{os.urandom(16).hex()}"
            for one in (temporary, path):
                system.makedirs(one.rpartition("/")[0], exist_ok=True)
            system.pipe_file(temporary, data)
            system.mv(temporary, path)

    def size(self, name: str) -> int | None:
        with self._request("read", name) as (system, path), _unless_missing():
            return int(system.info(path)["size"])
        return None

    def has(self, sizes: Mapping[str, int]) -> bool:
        """One request, however many: of several files, only those that a reader has reported lost are looked for."""
        if len(sizes) <= 1:
            return all(self.size(name) == size for name, size in sizes.items())
        lost = self._lost()
        suspects = [name for name in lost if name in sizes]
        if any(self.size(name) != sizes[name] for name in suspects):
            return False
        if suspects:  # they have been made again
            self._report([name for name in lost if name not in sizes])
        return True

    def _lost(self) -> list[str]:
        texts = self.read(_LOST), self._tier.files.read(f"{self._notes}/{_LOST}")
        return list(dict.fromkeys(name for text in texts if text for name in text.decode(errors="replace").split()))

    def _report(self, names: list[str]) -> None:
        """The local note serves a reader who may not write to the cache."""
        text = "".join(f"{name}\n" for name in names[-_MAX_LOST:]).encode()
        with suppress(CacheError):
            self._tier.files.write(f"{self._notes}/{_LOST}", [text])
        with suppress(CacheError):
            self._upload(_LOST, text)

    def path(self, name: str) -> str:
        if not self._tier.has(name) and (data := self.read(name)) is not None:
            self._tier.add(name, [data])
        return self._tier.files.path(name)

    def names(self, folder: str) -> list[str]:
        return [info.name for info in self.list(folder)]

    def list(self, folder: str) -> builtins.list[Info]:
        with self._request("list", folder) as (system, path), _unless_missing():
            details = [one for one in system.ls(path, detail=True) if one["type"] == "file"]
            return [Info(one["name"].rpartition("/")[2], one["size"], _time(one)) for one in details]
        return []

    def _find(self, folder: str) -> builtins.list[Info]:
        with self._request("list", folder) as (system, path), _unless_missing():
            details, start = system.find(path, detail=True).items(), len(path.lstrip("/")) + 1
            return [Info(folder + name.lstrip("/")[start:], one["size"], _time(one)) for name, one in details]
        return []

    def walk(self) -> builtins.list[Info]:
        """Every file, by its whole name, with the time of its mark of use if that is later."""
        infos = self._find("")
        marks = {info.name: info.modified for info in infos if info.name.startswith("used/")}
        return [info._replace(modified=max(info.modified, marks.get(f"used/{info.name}", 0))) for info in infos]

    def touch(self, name: str) -> None:
        """An empty file beside it: writing the file again could bring back one that has just been removed."""
        with suppress(CacheError):
            self._upload(f"used/{name}", b"")

    def touched(self, infos: Iterable[Info]) -> set[str]:
        marks = {info.name: info.modified for info in self._find("used/objects/")}
        return {info.name for info in infos if marks.get(f"used/{info.name}", 0) > info.modified}

    def delete(self, name: str) -> None:
        with self._request("delete", name) as (system, path), _unless_missing():
            system.rm_file(path)
        if name.endswith(".arrow"):
            self._tier.drop(name)

    def reject(self, name: str, fault: Fault) -> None:
        self._tier.drop(name)
        with suppress(CacheError):
            if fault != "copy" and name.startswith("objects/"):
                self._report([*self._lost(), name])
            if fault == "damaged":
                self.delete(name)


def _connect(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    try:
        return url_to_fs(url, **{**options, "use_listings_cache": False})  # type: ignore[no-any-return]
    except TypeError:  # as from SFTP, which hands all its options to its client, and keeps no listings
        return url_to_fs(url, **options)  # type: ignore[no-any-return]


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except MISSING as error:
        # fsspec's frames refer back to the error. That cycle would keep our callers' frames, and so their holds.
        error.__traceback__ = None


def _in_one_request(kind: type) -> dict[str, int]:
    """Newer releases of s3fs first ask for a file's size, so as to fetch a large one in parts."""
    fetch = getattr(kind, "_cat_file", None)
    return {"max_concurrency": 1} if fetch and "max_concurrency" in inspect.signature(fetch).parameters else {}


def _time(detail: Mapping[str, Any]) -> float:
    """A file with no known time counts as new, so that clean-up spares it."""
    when = next((detail[name] for name in _TIMES if detail.get(name)), None)
    with suppress(ValueError, TypeError):
        when = datetime.fromisoformat(when) if isinstance(when, str) else when
        return when.timestamp() if isinstance(when, datetime) else float(when)  # type: ignore[arg-type]
    return time.time()
