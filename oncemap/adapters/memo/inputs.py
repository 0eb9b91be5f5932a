"""What a step can learn of a file, and whether it would learn the same now."""

import os
import stat
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from oncemap._errors import InputError
from oncemap.adapters import files
from oncemap.cache.store.store import digest_of
from oncemap.fingerprint.files import file_digest, glob_digest

# "kind" is only whether there is a file or a folder, "tree" is all the content under a folder or glob, and "cwd" is
# which folder relative paths start from.
Aspect = Literal["kind", "stat", "content", "listing", "tree", "url", "cwd"]
ABSENT = "absent"


class Input(NamedTuple):
    """A path is kept as it was spelt, so that a relative one is checked in the working folder of the day."""

    aspect: Aspect
    path: str
    state: str
    stamp: str | None = None  # while a file has this stat, its content need not be read again

    def again(self) -> "Input":
        if self.stamp is not None and self.stamp == _stamp(self.path):
            return self
        return look(self.aspect, self.path)

    def change(self, now: "Input") -> str:
        if self.aspect == "cwd":
            return "the working folder changed"
        if self.aspect == "listing" and ABSENT not in (self.state, now.state):
            return f"the files in {self.path} changed"
        return f"{self.path} {'appeared' if self.state == ABSENT else 'is gone' if now.state == ABSENT else 'changed'}"


def look(aspect: Aspect, path: str) -> Input:
    stamp = _stamp(path) if aspect == "content" else None
    try:
        return Input(aspect, path, _state(aspect, path), stamp)
    except (FileNotFoundError, NotADirectoryError):
        return Input(aspect, path, ABSENT)
    except OSError as error:
        return Input(aspect, path, f"error {error.errno}")


def first_change(inputs: Iterable[Input]) -> str | None:
    return next((then.change(now) for then in inputs if (now := then.again()).state != then.state), None)


def _state(aspect: Aspect, path: str) -> str:
    if aspect == "cwd":
        return digest_of(os.getcwd())
    if aspect == "url":
        return _remote_state(path)
    if aspect == "listing":
        with os.scandir(path) as entries:
            return digest_of(sorted((entry.name, entry.is_dir()) for entry in entries if entry.name != "__pycache__"))
    if aspect == "tree" and not os.path.exists(path):
        return glob_digest(path) or ABSENT
    status = os.stat(path)
    kind = "file" if stat.S_ISREG(status.st_mode) else "folder" if stat.S_ISDIR(status.st_mode) else "special"
    if aspect == "stat":
        return f"{kind} {status.st_size} {status.st_mtime_ns}"
    return file_digest(path) if aspect == "tree" or (aspect, kind) == ("content", "file") else kind


def _remote_state(url: str) -> str:
    try:
        sources = files.find(url, format="text")
        return digest_of([(source.name, source.stamp() or source.digest()) for source in sources])
    except InputError:
        return ABSENT


def _stamp(path: str) -> str | None:
    """None for a file so new that a second write within one tick of its clock could leave its stat the same."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    tick = 50_000_000 if status.st_ctime_ns % 10_000_000 else 2_000_000_000
    if os.name == "nt" or time.time_ns() - status.st_ctime_ns < tick:  # on Windows, ctime is the time of creation
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
