"""Put files in their place, on this machine or at a URL, so that each appears whole or not at all."""

import hashlib
import os
import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any

from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.inputs.finding import place_of
from oncemap.inputs.names import is_url
from oncemap.inputs.place import MISSING, Place

_NAME_START = 40  # characters, which leave room for the rest of a temporary name
_COMPARED_BYTES = 1 << 20
_REQUESTS_AT_ONCE = 8


def staged(path: str, storage_options: Mapping[str, Any] | None) -> AbstractContextManager[str]:
    """A local path to write to. It becomes `path` if the block ends without an error."""
    return _remote(path, storage_options) if is_url(path) else _local(path)


def _temporary_name(target: str) -> str:
    """Hidden, so that one left by a kill is never read as data. Its start says which file it was to become."""
    return f".{target[:_NAME_START]}.{uuid.uuid4().hex}.tmp"


@contextmanager
def _local(path: str) -> Iterator[str]:
    target = os.path.realpath(path)  # Write through a link, as open() would.
    if not os.path.basename(path) or (os.path.exists(target) and not os.path.isfile(target)):
        raise InputError(f"{path}: is a folder or a device. Give the name of a file.")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    temporary = os.path.join(os.path.dirname(target), _temporary_name(os.path.basename(target)))
    try:
        with open(temporary, "xb"), suppress(OSError):
            shutil.copymode(target, temporary)  # A private file stays private.
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        with suppress(OSError):
            os.remove(temporary)


@contextmanager
def _remote(url: str, storage_options: Mapping[str, Any] | None) -> Iterator[str]:
    """fsspec publishes a file even when its writer raised, so nothing is sent until all is written."""
    from oncemap.inputs.remote import Remote

    with tempfile.TemporaryDirectory() as folder:
        yield (local := os.path.join(folder, "data"))
        with Remote(url, storage_options).request() as (system, key):
            _upload(system, local, key)


def _upload(system: Any, local: str, key: str) -> None:
    from fsspec import AbstractFileSystem

    renames = type(system).mv is not AbstractFileSystem.mv
    copies = type(system).cp_file is not AbstractFileSystem.cp_file
    if system.async_impl or not (renames or copies):  # An object store shows an upload only once it is complete.
        system.put_file(local, key)
        return
    folder, slash, name = key.rpartition("/")
    if folder:
        system.makedirs(folder, exist_ok=True)
    temporary = folder + slash + _temporary_name(name)
    try:
        system.put_file(local, temporary)
        (system.mv if renames else system.cp_file)(temporary, key)
    finally:
        with suppress(OSError):
            system.rm_file(temporary)


class Folder(ABC):
    """A folder to write in. The names of its files start there, and have forward slashes."""

    def __init__(self, place: Place) -> None:
        self.place, self.name = place, escaped(place.name)

    def files(self) -> dict[str, Place]:
        try:
            kind = self.place.kind()
        except MISSING:
            return {}
        if kind != "folder":
            raise InputError(f"{self.name}: is a file, and partitions need a folder. Remove it, or give another name.")
        return dict(self.place.files(hidden=True))

    @abstractmethod
    def make(self, names: Iterable[str]) -> None:
        """Get ready for files of these names."""

    @abstractmethod
    def put(self, name: str, local: str) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete a file, and the inner folders that this leaves empty."""

    def each(self, action: Callable[[str], None], names: Iterable[str]) -> None:
        for name in names:
            action(name)


class _LocalFolder(Folder):
    def make(self, names: Iterable[str]) -> None:
        os.makedirs(self.place.path, exist_ok=True)
        spellings: dict[str, str] = {}
        for folder in dict.fromkeys(folder for name in names for folder in _folders_above(name)):
            other = spellings.setdefault(folder.lower(), folder)
            if other != folder and self._ignores_case():
                raise InputError(
                    f"{self.name}: its file system cannot tell {escaped(other)} from {escaped(folder)}. "
                    "Give the values one case, or write somewhere else."
                )

    def _ignores_case(self) -> bool:
        with tempfile.NamedTemporaryFile(prefix=".case", dir=self.place.path) as probe:
            return os.path.exists(os.path.join(self.place.path, os.path.basename(probe.name).upper()))

    def put(self, name: str, local: str) -> None:
        with _local(os.path.join(self.place.path, name)) as temporary:
            shutil.copyfile(local, temporary)

    def delete(self, name: str) -> None:
        with suppress(*MISSING):
            os.remove(os.path.join(self.place.path, name))
        with suppress(OSError):
            for folder in _folders_above(name):
                os.rmdir(os.path.join(self.place.path, folder))


class _RemoteFolder(Folder):
    def __init__(self, url: str, storage_options: Mapping[str, Any] | None) -> None:
        from oncemap.inputs.remote import Remote

        self._remote = Remote(url, storage_options)
        super().__init__(self._remote)

    def make(self, names: Iterable[str]) -> None:
        """Where a server has folders at all, each upload makes its own."""

    def put(self, name: str, local: str) -> None:
        with self._remote.request() as (system, key):
            _upload(system, local, f"{key.rstrip('/')}/{name}")

    def delete(self, name: str) -> None:
        with suppress(*MISSING), self._remote.request() as (system, key):
            system.rm_file(f"{key.rstrip('/')}/{name}")
        with suppress(OSError), self._remote.request() as (system, key):
            for folder in () if system.async_impl else _folders_above(name):  # An object store has none.
                if not system.ls(inner := f"{key.rstrip('/')}/{folder}"):
                    system.rmdir(inner)

    def each(self, action: Callable[[str], None], names: Iterable[str]) -> None:
        with self._remote.request() as (system, _):
            threads = _REQUESTS_AT_ONCE if system.async_impl else 1
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(action, names))


def folder_at(path: str, storage_options: Mapping[str, Any] | None) -> Folder:
    return _RemoteFolder(path.rstrip("/"), storage_options) if is_url(path) else _LocalFolder(place_of(path))


def _folders_above(name: str) -> list[str]:
    """The innermost first."""
    return [str(folder) for folder in PurePosixPath(name).parents[:-1]]


def has_bytes_of(place: Place, local: str) -> bool:
    """Whether two files are equal. An object store's tag spares the download, where it is the usual MD5."""
    with open(local, "rb") as new:
        if etag := place.etag():
            size, _, tag = etag.partition(" ")
            if size != str(os.path.getsize(local)):
                return False
            if tag.strip('"') == hashlib.file_digest(new, lambda: hashlib.md5(usedforsecurity=False)).hexdigest():
                return True
            new.seek(0)
        try:
            with place.open() as old:
                while block := new.read(_COMPARED_BYTES):
                    if old.read(len(block)) != block:
                        return False
                return not old.read(1)
        except Exception:  # Each backend has errors of its own, and what cannot be read is simply written again.
            return False
