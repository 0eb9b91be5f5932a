"""Where a step's paths start from, and what it has learnt of whole folders."""

import os
import tempfile

from oncemap.inputs.input import Input, look
from oncemap.inputs.names import is_url
from oncemap.inputs.packages import is_installed
from oncemap.inputs.watch.children import Spool
from oncemap.inputs.windows import comparable

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/usr/share/zoneinfo/") if os.name != "nt" else ("\\\\.\\",)


def can_be_input(path: str) -> bool:
    """The files of the system and of libraries are none."""
    is_systems = path.startswith(_SYSTEM) and not path.startswith("/dev/shm/")
    return not is_systems and "\0" not in path and not is_installed(path + os.sep)


class Folders:
    def __init__(self, cache: str) -> None:
        self.cache = comparable(os.path.join(cache, ""))
        self._first = self._working = _working_folder()
        self.may_have_moved = False  # then the working folder is asked for each time
        self._last_plain: str | None = None
        self.spool: Spool | None = None  # once a call has forked
        self._trees: dict[str, Input] = {}

    def full(self, path: str) -> str:
        """The form in which paths are compared."""
        return comparable(self._absolute(path))

    def _absolute(self, path: str) -> str:
        if self.may_have_moved:
            self._working = _working_folder()
        if os.name == "nt":
            return os.path.normpath(os.path.join(self._working, path))
        return os.path.normpath(path if path.startswith("/") else self._working + path)

    def spelling(self, path: str) -> str:
        """A relative path is checked from the folder in which the step starts, so it is of no use from another."""
        return path if self._working == self._first or is_url(path) else self._absolute(path)

    def is_plain(self, path: str) -> bool:
        """Whether a file can be recorded just as it is spelt. The last folder's answer is kept, for speed."""
        folder = comparable(path).rpartition(os.sep)[0]
        if folder != self._last_plain:
            if not can_be_input(path) or self.full(path).startswith(self.cache):
                return False
            self._last_plain = folder
        return not self.may_have_moved and self.spool is None

    def hold_much_else(self, full: str) -> bool:
        others = self._working, self.cache, tempfile.gettempdir(), os.path.expanduser("~")
        return any(comparable(os.path.join(other, "")).startswith(os.path.join(full, "")) for other in others)

    def tree(self, folder: str) -> Input:
        """It is looked at once, since every call may hand over the same one."""
        if (full := self.full(folder)) not in self._trees:
            self._trees[full] = look("tree", folder)
        return self._trees[full]._replace(path=folder)


def _working_folder() -> str:
    try:
        return os.path.join(os.getcwd(), "")
    except FileNotFoundError:  # it was removed, which a step that names its files in full does not mind
        return ""
