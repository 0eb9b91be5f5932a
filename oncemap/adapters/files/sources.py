"""The files that a read is given, each with its format."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

from oncemap._errors import InputError
from oncemap.adapters.files import formats
from oncemap.inputs.finding import DataFile, data_files, place_of
from oncemap.inputs.names import as_name, has_wildcard, is_url, public, reason
from oncemap.inputs.place import MISSING
from oncemap.inputs.watch import listeners

_FAMILIES = {"tsv": "csv", "jsonl": "json"}


class Source:
    """One file to read. `path` may hold credentials, and `name` is safe to show and to store."""

    def __init__(self, file: DataFile, format: str | None, storage_options: Mapping[str, Any] | None) -> None:
        self._file, self._storage_options = file, storage_options
        self.path, self.name, self.partitions = file.place.path, file.place.name, file.partitions
        if file.place.kind() == "special" and os.path.exists(self.path):
            raise InputError(f"{self.name}: is a pipe or device, which cannot be read twice. Save it to a file first.")
        self.format, self.compression = formats.resolve(self.path, format)

    def open(self) -> BinaryIO:
        """The file's bytes, as they are stored."""
        with _reading(self.path):
            return self._file.place.open()

    def digest(self) -> str:
        with _reading(self.path):
            return self._file.digest()

    def reason(self, error: BaseException) -> str:
        return reason(error, self.path, self._storage_options)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except MISSING as error:
        where = "" if os.path.isabs(path) or is_url(path) else f" in {os.getcwd()}"
        problem = "no such file, or no file matches" if has_wildcard(public(path)) else "no such file or folder"
        raise InputError(f"{public(path)}: {problem}{where}.") from error
    except OSError as error:
        raise InputError(f"{public(str(error.filename or path))}: cannot be read: {reason(error)}.") from None


def find(paths: Any, *, format: str | None = None, storage_options: Mapping[str, Any] | None = None) -> list[Source]:
    """The files that `paths` name: in the order given, and sorted within a folder or glob."""
    if isinstance(paths, set | frozenset):
        paths = sorted(paths, key=str)
    several = hasattr(paths, "__iter__") and not isinstance(paths, str | bytes | os.PathLike | dict)
    sources: list[Source] = []
    for given in paths if several else [paths]:
        if not isinstance(given, str | bytes | os.PathLike):
            raise InputError(f"expected a path or URL, not {type(given).__name__}. For data in memory use om.dataset.")
        path = as_name(given)
        if is_url(path) and listeners.open_watches:
            from oncemap.inputs.watch.uses import url_read

            url_read(path, has_options=bool(storage_options))
        with _reading(path):
            if not (files := data_files(place_of(path, storage_options))):
                raise InputError(f"{public(path)}: holds no data files.")
            if format is None:
                _require_one_kind(public(path), [file.relative for file in files])
            sources += [Source(file, format, storage_options) for file in files]
    if not sources:
        raise InputError("there is nothing to read: the list of paths is empty.")
    return sources


def _require_one_kind(place: str, names: list[str]) -> None:
    """A file that might be data and cannot be read is an error, never passed over."""
    examples: dict[str | None, str] = {}
    for name in names:
        named = formats.from_name(name)[0]
        examples.setdefault(_FAMILIES.get(named or "", named), name)
    if len(examples) > 1:
        known = next(name for family, name in examples.items() if family)
        glob = "**/*." + ".".join(known.split(".")[-2 if formats.from_name(known)[1] else -1 :])
        raise InputError(
            f"{place}: holds files of different kinds: {', '.join(examples.values())}. Choose with a glob such as "
            f"{glob!r} in that folder, list the files, or pass format= to read them all in one way."
        )
