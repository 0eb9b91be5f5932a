"""What a child process would inherit, for a worker that has another parent: variables, a folder and an import path."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from oncemap.fingerprint import Reach
from oncemap.fingerprint.rules.environment import all_that_count
from oncemap.inputs.packages import is_installed
from oncemap.inputs.variables import ALL


class Surroundings(NamedTuple):
    """Only the variables in the key travel. The others may describe a machine, or hold its credentials."""

    variables: dict[str, str | None]  # None for one that is not set
    has_all_variables: bool
    folder: str
    import_path: list[str]

    @classmethod
    def here(cls, reach: Reach) -> "Surroundings":
        has_all = ALL in reach.variables
        names = {*reach.variables, *(all_that_count() if has_all else ())} - {ALL}
        names |= {"TZ"} & os.environ.keys()
        folders = [os.path.abspath(folder) for folder in sys.path]
        users_folders = [folder for folder in folders if not is_installed(os.path.join(folder, ""))]
        return cls({name: os.environ.get(name) for name in names}, has_all, os.getcwd(), users_folders)

    def enter(self, env: Mapping[str, str]) -> None:
        """Make them this process's, as far as its machine allows. The user's ``env`` has the last word."""
        unwanted = dict.fromkeys(all_that_count() if self.has_all_variables else ())
        for name, value in {**unwanted, **self.variables, **env}.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if sys.platform != "win32":
            time.tzset()
        with suppress(OSError):
            os.chdir(self.folder)
        sys.path[:0] = self.import_path
