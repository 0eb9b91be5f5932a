"""The project's folder and the user's home, so that inputs can be checked where they are now."""

import os
import sys
from collections.abc import Sequence
from functools import cache

from oncemap.inputs.input import FILE_ASPECTS, Input
from oncemap.inputs.packages import is_installed
from oncemap.inputs.windows import comparable

_MARKS = (".git", "pyproject.toml", "setup.py")


def roots() -> list[str]:
    """The project is the repository around the script. Without a script, it is that around the working folder."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    try:
        start = os.path.dirname(os.path.realpath(script)) if script and not is_installed(script) else os.getcwd()
    except FileNotFoundError:
        start = os.sep
    return [os.path.join(folder, "") for folder in (_project_around(start), os.path.expanduser("~"))]


@cache
def _project_around(start: str) -> str:
    folder = start
    while folder != os.path.dirname(folder):
        if any(os.path.exists(os.path.join(folder, mark)) for mark in _MARKS):
            return folder
        folder = os.path.dirname(folder)
    return start


def relocated(inputs: list[Input], earlier_roots: Sequence[str]) -> list[Input]:
    """Each keeps its origin, since the step may have been given that very path rather than have worked it out."""
    moves = [move for move in zip(earlier_roots, roots(), strict=False) if not any(map(_is_top, move))]
    if all(old == new for old, new in moves):
        return inputs
    return [_moved(seen, moves) if seen.aspect in FILE_ASPECTS else seen for seen in inputs]


def _is_top(folder: str) -> bool:
    return os.path.splitdrive(folder)[1] == os.sep


def _moved(seen: Input, moves: list[tuple[str, str]]) -> Input:
    for old, new in moves:
        if comparable(seen.path[: len(old)]) == comparable(old):
            path, origin = new + seen.path[len(old) :], seen.origin or seen.path
            return seen._replace(path=path, origin="" if comparable(origin) == comparable(path) else origin)
    return seen
