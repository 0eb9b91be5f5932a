"""The place that a name means, and the data files among those that are there."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from oncemap.inputs.local import Local
from oncemap.inputs.names import has_wildcard, is_url, without_file_scheme
from oncemap.inputs.place import MISSING, Place

_TOOL_FOLDERS = {"__MACOSX", "__pycache__", "_temporary", "_spark_metadata"}


def place_of(name: str, storage_options: Mapping[str, Any] | None = None) -> Place:
    if not is_url(name := without_file_scheme(name)):
        return Local(name)
    from oncemap.inputs.remote import Remote

    return Remote(name, storage_options)


class DataFile(NamedTuple):
    place: Place
    relative: str = ""  # its name below the folder or glob in which it was found

    @property
    def partitions(self) -> dict[str, str]:
        """The columns that its folders hold, as in year=2024/."""
        folders = (folder.partition("=") for folder in self.relative.split("/")[:-1])
        return {column: value for column, equals, value in folders if column and equals}

    def digest(self) -> str:
        """Partition values are content too, and seed the digest."""
        partitions = self.partitions
        return self.place.file_digest(xxh3_64_intdigest(ascii(partitions).encode()) if partitions else 0)


def data_files(place: Place) -> list[DataFile]:
    """A file itself, or the sorted files in a folder or glob, without those that are clearly not data."""
    try:
        if place.kind() != "folder":
            return [DataFile(place)]
        files = _files_in(place)
    except MISSING:
        if not has_wildcard(place.path) or not (files := _files_in_matches(place)):
            raise
    pattern = place.name.replace(os.sep, "/").rpartition("/")[2]
    return without_clutter(files, hidden_too=pattern.startswith(".") and "*" in pattern)


def without_clutter(files: Mapping[str, Place], hidden_too: bool = False) -> list[DataFile]:
    """Those that may be data, sorted by name."""
    names = sorted(name for name in files if not _is_clutter(name, hidden_too))
    return [DataFile(files[name], name) for name in _without_notes(names)]


def _files_in(folder: Place) -> dict[str, Place]:
    files = dict(folder.files(hidden=False))
    for file in files.values():
        file.kind()  # a closed part raises, since it may hold data
    return files


def _files_in_matches(glob: Place) -> dict[str, Place]:
    files: dict[str, Place] = {}
    last_folder = None
    for name, match in glob.matches():
        if match.kind() != "folder":
            files[name] = match
        elif last_folder is None or not name.startswith(last_folder):
            last_folder = name and name.rstrip("/") + "/"
            files |= {last_folder + inner: file for inner, file in _files_in(match).items()}
    return files


def _is_clutter(path: str, hidden_too: bool) -> bool:
    *folders, name = path.split("/")
    return (
        any(folder in _TOOL_FOLDERS or (folder.startswith(".") and folder != "..") for folder in folders)
        or (name.startswith(".") and not hidden_too)
        or name.startswith("~$")
        or (name.startswith("_") and "." not in name)
        or name.lower() in ("", "thumbs.db", "desktop.ini")
    )


def _without_notes(names: list[str]) -> list[str]:
    """Among text files, license.txt is as likely to be data as any other."""
    extensions = {_extension(name) for name in names if not _is_note(name)}
    if not extensions:
        return names
    return [name for name in names if not _is_note(name) or _extension(name) in extensions - {""}]


def _extension(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _is_note(path: str) -> bool:
    stem, _, extension = path.rpartition("/")[2].lower().partition(".")
    return stem in ("readme", "license", "licence", "notice") and extension in ("", "md", "rst", "txt")
