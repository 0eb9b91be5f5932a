"""What a step can learn of the world outside its key, and whether it would learn the same now."""

import errno
import os
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

from oncemap._digests import digest_of
from oncemap.inputs import variables
from oncemap.inputs.finding import DataFile, data_files, place_of
from oncemap.inputs.local import Local
from oncemap.inputs.names import public, reason
from oncemap.inputs.packages import importable_package
from oncemap.inputs.place import MISSING

FileAspect = Literal["kind", "size", "stat", "link", "content", "listing", "tree", "left", "url", "url kind", "names"]
EngineAspect = Literal["code", "settings", "cached", "slot", "generator", "accepted"]  # only it can look at these
Aspect = FileAspect | Literal["cwd", "program", "variable", "package"] | EngineAspect
FILE_ASPECTS = frozenset(get_args(FileAspect))
ABSENT = "absent"
DENIED = f"error {errno.EACCES}"  # this machine's answer, which the step gets too
UNKNOWN = "unknown"  # this state is the same as no other, nor as itself
_IMPOSSIBLE_NAMES = (errno.ENAMETOOLONG, errno.ELOOP, *([errno.EINVAL] if os.name == "nt" else []))
_SUBJECTS = {
    "cwd": "the working folder",
    "listing": "the files in {}",
    "names": "the files in {}",
    "left": "{}, which it wrote,",
    "program": "the program {}",
    "variable": "environment variable {}",
    "package": "package {}",
    "code": "the code of {}",
    "settings": "the settings of {}",
    "cached": "what {} had cached",
    "slot": "the contents of {}",
    "accepted": "the acceptance of key {}",
    "generator": "the seed or state of {}",
}


class Input(NamedTuple):
    """A path is kept as it was spelt, so that a relative one is checked in the working folder of the day."""

    aspect: Aspect
    path: str  # or the name of whatever else it is
    state: str
    note: str = ""  # a file's stamp, where a generator was left, or why there is no proper state
    origin: str = ""  # where the file was when it was used, if the project has moved since

    @property
    def subject(self) -> str:
        if (self.aspect, self.path) == ("variable", variables.ALL):
            return "the environment"
        name = self.path.partition(" #")[0] if self.aspect == "slot" else public(self.path)
        name = self.path[:12] if self.aspect == "accepted" else name
        return _SUBJECTS.get(self.aspect, "{}").format(name)

    def change(self, now: "Input") -> str | None:
        """How it has changed, in words, or None if it has not."""
        if UNKNOWN in (self.state, now.state):
            return now.note if now.state == UNKNOWN else self.note
        if now.state == self.state:
            return None
        if ABSENT in (self.state, now.state):
            subject = public(self.path) if self.aspect in ("listing", "names") else self.subject
            return f"{subject} appeared" if self.state == ABSENT else f"{subject} is gone"
        versions = f": {self.state} -> {now.state}" if self.aspect == "package" else ""
        return f"{self.subject} changed{versions}"

    def in_doubt(self, why: str) -> "Input":
        return Input(self.aspect, self.path, UNKNOWN, why)


def unfollowed(why: str) -> Input:
    """Stands for whatever a step used that cannot be told."""
    return Input("kind", "", UNKNOWN, why)


def look(aspect: Aspect, path: str, earlier: Input | None = None) -> Input:
    """The input as it is now. A file that still has an ``earlier`` look's stamp is not read."""
    try:
        if earlier and earlier.note and aspect in ("content", "left") and Local(path).has_stamp(earlier.note):
            return earlier
        if aspect == "content" or (aspect == "left" and not os.path.isdir(path)):
            return Input(aspect, path, *Local(path).content())
        return Input(aspect, path, _STATES[aspect](path))
    except (*MISSING, ValueError):  # the last is for a name that no file can have
        return Input(aspect, path, ABSENT)
    except OSError as error:
        if error.errno in _IMPOSSIBLE_NAMES:
            return Input(aspect, path, ABSENT)
        if error.errno == errno.EACCES:
            return Input(aspect, path, DENIED, reason(error))
        return Input(aspect, path, UNKNOWN, f"{public(path)} could not be checked ({reason(error)})")


def _stat(path: str) -> str:
    status = os.stat(path)
    return f"{Local(path).kind()} {status.st_size} {status.st_mtime_ns}"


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


def _program(name: str) -> str:
    import shutil

    path = shutil.which(name)
    return Local(path).file_digest() if path else ABSENT


def _version(module: str) -> str:
    package = importable_package(module)
    return package.version if package else ABSENT


_STATES: dict[Aspect, Callable[[str], str]] = {
    "kind": lambda path: Local(path).kind(),  # whether there is a file or a folder
    "size": lambda path: f"{Local(path).kind()} {os.stat(path).st_size}",
    "stat": _stat,  # its kind, size and time
    "link": lambda path: digest_of(os.readlink(path)),  # where a link leads
    "listing": _listing,  # the names in a folder
    "tree": lambda path: place_of(path).tree_digest(),  # all the content in a file, folder or glob, anywhere
    "left": lambda path: Local(path).digest(),  # what the step wrote
    "url": _url,  # the data files at a URL
    "names": lambda url: digest_of(place_of(url).names()),  # at any depth beneath a URL, or that a glob matches
    "url kind": lambda url: place_of(url).kind(),
    "cwd": lambda path: digest_of(os.getcwd()),  # the folder that relative paths start from
    "program": _program,  # the file that a command's name leads to
    "variable": lambda name: variables.state(name, os.environ),
    "package": _version,  # that of the distribution which a module is from
}
