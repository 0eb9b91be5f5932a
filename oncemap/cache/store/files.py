"""The few file operations that a store needs, on a local folder. Names are relative, with forward slashes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol

from oncemap._errors import CacheError

_ABSENT = (FileNotFoundError, NotADirectoryError)


class Info(NamedTuple):
    name: str
    size: int
    modified: float


class Files(Protocol):
    """A missing file is None or an empty list. Any other failure is a CacheError."""

    @property
    def url(self) -> str:
        """Where the files are, fit to print. Two Files with one URL hold the same files."""

    @property
    def folder(self) -> str:
        """A folder on this machine, for locks."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, parts: Iterable[Any]) -> None:
        """Publish a file, whole or not at all."""

    def size(self, name: str) -> int | None: ...

    def path(self, name: str) -> str:
        """Where an immutable file can be opened on this machine, if it exists at all."""

    def list(self, folder: str) -> list[Info]:
        """The files directly in a folder, by their own names."""

    def touch(self, name: str) -> None: ...

    def delete(self, name: str) -> None: ...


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
    def __init__(self, folder: str) -> None:
        self.url = self.folder = folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, *name.split("/"))

    def read(self, name: str) -> bytes | None:
        path = self.path(name)
        with failing("read", path), suppress(*_ABSENT), open(path, "rb") as file:
            return file.read()
        return None

    def write(self, name: str, parts: Iterable[Any]) -> None:
        path, temporary = self.path(name), self.path(f"tmp/{os.urandom(16).hex()}")
        with failing("write", path):
            try:
                os.makedirs(os.path.dirname(temporary), exist_ok=True)
                with open(temporary, "xb") as file:
                    file.writelines(parts)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.replace(temporary, path)
            except BaseException:
                with suppress(OSError):
                    os.unlink(temporary)
                raise

    def size(self, name: str) -> int | None:
        path = self.path(name)
        with failing("read", path), suppress(*_ABSENT):
            return os.stat(path).st_size
        return None

    def list(self, folder: str) -> list[Info]:
        path, found = self.path(folder), []
        with failing("list", path), suppress(*_ABSENT), os.scandir(path) as entries:
            for entry in entries:
                with suppress(*_ABSENT):
                    if entry.is_file():
                        found.append(Info(entry.name, entry.stat().st_size, entry.stat().st_mtime))
        return found

    def touch(self, name: str) -> None:
        with suppress(OSError):
            os.utime(self.path(name))

    def delete(self, name: str) -> None:
        path = self.path(name)
        with failing("delete", path), suppress(*_ABSENT):
            os.unlink(path)
