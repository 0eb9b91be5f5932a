"""What the shell offers for an ID or a target. It runs none of the user's code."""

import ast
import glob
import os
import re
import warnings

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

import oncemap
from oncemap.cli.layout import ID_DIGITS

_PLAIN = re.compile(r"[\w.@/-]+")  # a name from a shared cache must not put shell syntax on the command line
_BREAKS = (":", "=")


def entries(ctx: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    try:
        found = oncemap.Cache(ctx.params.get("cache")).entries()
    except oncemap.OncemapError:
        return []
    words = [entry.name for entry in found] + [entry.id[:ID_DIGITS] for entry in found if start]
    return [word for word in dict.fromkeys(words) if word.startswith(start) and _PLAIN.fullmatch(word)]


def _functions(path: str) -> list[str]:
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            body = ast.parse(file.read()).body
    except (OSError, SyntaxError, ValueError):
        return []
    return [f"{path}:{node.name}" for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]


def _targets(start: str) -> list[str]:
    """The functions of the one file that the start can mean."""
    if ":" in start:
        return [word for word in _functions(start.rpartition(":")[0]) if word.startswith(start)]
    paths = [path for path in glob.glob(glob.escape(start) + "*") if path.endswith(".py") or os.path.isdir(path)]
    return _functions(paths[0]) if len(paths) == 1 and _PLAIN.fullmatch(paths[0]) else []


def _or_files(words: list[str], start: str) -> list[CompletionItem]:
    return list(map(CompletionItem, words)) or [CompletionItem(start, type="file")]


def targets(ctx: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    return _or_files(_targets(start), start)


def keys(ctx: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    return _or_files(_targets(start) + ([] if ":" in start else entries(ctx, parameter, start)), start)


@add_completion_class
class _Bash(BashComplete):
    """bash splits words at ``:`` and ``=``, and replaces only the last part."""

    def get_completion_args(self) -> tuple[list[str], str]:
        before, last = super().get_completion_args()
        words: list[str] = []
        for word in (*before, last):
            if words and (word in _BREAKS or (word and words[-1].endswith(_BREAKS))):
                words[-1] += word
            else:
                words.append(word)
        self._typed = words[-1][: words[-1].rfind(":") + 1]
        return words[:-1], words[-1]

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value.removeprefix(self._typed)}"
