"""What a step can learn of a place, and whether it would learn the same now."""

import errno
import os
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from oncemap._digests import digest_of
from oncemap.inputs.finding import DataFile, data_files, place_of
from oncemap.inputs.local import Local
from oncemap.inputs.names import public, reason
from oncemap.inputs.place import MISSING

Aspect = Literal["kind", "stat", "content", "listing", "tree", "url", "cwd"]
ABSENT = "absent"
DENIED = f"error {errno.EACCES}"  # this machine's answer, which the step gets too
UNKNOWN = "unknown"  # the check failed, so this state is the same as no other, nor as itself
_IMPOSSIBLE_NAMES = (errno.ENAMETOOLONG, errno.ELOOP, *([errno.EINVAL] if os.name == "nt" else []))


class Input(NamedTuple):
    """A path is kept as it was spelt, so that a relative one is checked in the working folder of the day."""

    aspect: Aspect
    path: str
    state: str
    failure: str | None = None  # why the state is unknown

    def change(self, now: "Input | None" = None) -> str | None:
        """How it has changed, in words, or None if it has not."""
        now, name = now or look(self.aspect, self.path), public(self.path)
        if UNKNOWN in (self.state, now.state):
            return f"{name} could not be checked ({now.failure or self.failure})"
        if now.state == self.state:
            return None
        if self.aspect == "cwd":
            return "the working folder changed"
        if ABSENT in (self.state, now.state):
            return f"{name} appeared" if self.state == ABSENT else f"{name} is gone"
        return f"the files in {name} changed" if self.aspect == "listing" else f"{name} changed"


def look(aspect: Aspect, path: str) -> Input:
    try:
        return Input(aspect, path, _STATES[aspect](path))
    except (*MISSING, ValueError):  # the last is for a name that no file can have
        return Input(aspect, path, ABSENT)
    except OSError as error:
        if error.errno in _IMPOSSIBLE_NAMES:
            return Input(aspect, path, ABSENT)
        return Input(aspect, path, DENIED if error.errno == errno.EACCES else UNKNOWN, reason(error))


def first_change(inputs: Iterable[Input]) -> str | None:
    return next(filter(None, map(Input.change, inputs)), None)


def _stat(path: str) -> str:
    status = os.stat(path)
    return f"{Local(path).kind()} {status.st_size} {status.st_mtime_ns}"


def _content(path: str) -> str:
    kind = Local(path).kind()
    return Local(path).file_digest() if kind == "file" else kind


def _listing(path: str) -> str:
    with os.scandir(path) as entries:
        return digest_of(sorted((entry.name, entry.is_dir()) for entry in entries if entry.name != "__pycache__"))


def _url(url: str) -> str:
    files = data_files(place_of(url))
    return digest_of([(file.place.name, _tag_or_digest(file)) for file in files]) if files else ABSENT


def _tag_or_digest(file: DataFile) -> str:
    """A tag spares the download of a file that the step reads by itself."""
    tag = file.place.etag()
    return f"{tag} {file.partitions}" if tag and file.partitions else tag or file.digest()


_STATES: dict[Aspect, Callable[[str], str]] = {
    "kind": lambda path: Local(path).kind(),  # whether there is a file or a folder
    "stat": _stat,  # that, with its size and time
    "content": _content,  # a file's bytes
    "listing": _listing,  # the names in a folder
    "tree": lambda path: place_of(path).tree_digest(),  # all the content in a file, folder or glob, anywhere
    "url": _url,  # the data files at a URL
    "cwd": lambda path: digest_of(os.getcwd()),  # the folder that relative paths start from
}
