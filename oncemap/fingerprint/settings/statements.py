"""The statements in the user's loaded code that assign to something imported, or call it for its effect.

Such code has mostly run and gone by the time that a key is taken, so its source is searched. That is a guess, and a
wrong one only makes something count that need not.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from types import ModuleType
from typing import NamedTuple

from oncemap.inputs.packages import is_installed, module_package

_IMPORT = re.compile(
    r"(?m)(?:^|[:;])[ \t]*(?:lazy[ \t]+)?(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|[^\n;#]*)"
)
_NAME_AND_ALIAS = re.compile(r"([\w.]+)(?:\s+as\s+(\w+))?")
_STATEMENT = re.compile(r"(?m)(?:^|;|:(?=[ \t]))[ \t]*(\w+)([\w.]*)(\[.*\])?[ \t]*(\(|[-+*|]?=(?!=))")


class Statement(NamedTuple):
    path: str  # such as "langdetect.DetectorFactory.seed", whatever its first part was imported as
    is_call: bool
    has_index: bool  # as in `library.TABLE["a"] = 1`
    file: str
    line: int


class Found(NamedTuple):
    statements: list[Statement]
    seeding_calls: set[str]  # by path, wherever they stand


def in_users_code() -> Found:
    main = getattr(sys.modules.get("__main__"), "__dict__", {})
    return _search(len(sys.modules), len(main.get("_ih") or ()))


@lru_cache(maxsize=1)
def _search(modules: int, cells: int) -> Found:
    """It is done again once a module has been imported or a notebook's cell has run."""
    found = [*map(_in_file, _users_files()), _in_text(_main_without_file(), "")]
    statements = [statement for each in found for statement in each.statements]
    return Found(statements, {path for each in found for path in each.seeding_calls})


def _users_files() -> Iterator[str]:
    for module in list(sys.modules.values()):
        file = object.__getattribute__(module, "__dict__").get("__file__") if type(module) is ModuleType else None
        if type(file) is str and file.endswith(".py") and not is_installed(file) and not module_package(module):
            yield file


def _main_without_file() -> str:
    main = getattr(sys.modules.get("__main__"), "__dict__", {})
    command = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] and len(sys.orig_argv) > len(sys.argv) else ""
    return "\n".join([*(main.get("_ih") or ()), command])


@cache
def _in_file(file: str) -> Found:
    with suppress(OSError), open(file, encoding="utf-8", errors="replace") as source:
        return _in_text(source.read(), file)
    return Found([], set())


def _in_text(text: str, file: str) -> Found:
    imported = dict(_imports(text))
    statements, line, counted_to = [], 1, 0
    for match in _STATEMENT.finditer(text):
        first, rest, index, verb = match.groups()
        if first in imported and (rest or index or verb == "(") and not (index and verb == "("):
            line += text.count("\n", counted_to, match.start(1))
            counted_to = match.start(1)
            statements.append(Statement(imported[first] + rest, verb == "(", bool(index), file, line))
    words = ["seed", "setstate", *(f"{name}(" for name, path in imported.items() if "seed" in path)]
    lines = [line.partition("#")[0] for line in text.splitlines() if any(word in line for word in words)]
    calls = [call for line in lines for call in re.findall(r"(?<![\w.])(\w+)([\w.]*)\(", line)]
    return Found(statements, {imported[first] + rest for first, rest in calls if first in imported})


def _imports(text: str) -> Iterator[tuple[str, str]]:
    for home, listed in _IMPORT.findall(text):
        for name, alias in _NAME_AND_ALIAS.findall(re.sub("#.*", "", listed)):
            if home:
                yield alias or name, f"{home}.{name}"
            else:
                yield (alias, name) if alias else (name.partition(".")[0],) * 2
