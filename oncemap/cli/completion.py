"""What the shell offers for an ID or a target. It runs none of the user's code."""

import ast
import re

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


def targets(ctx: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    path, colon, begun = start.rpartition(":")
    if not colon:
        return [CompletionItem(start, type="file")]
    try:
        with open(path, "rb") as file:
            body = ast.parse(file.read()).body
    except (OSError, SyntaxError, ValueError):
        return []
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return [CompletionItem(f"{path}:{name}") for name in names if name.startswith(begun)]


def keys(ctx: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    """Files and stored names cannot be offered together, so a file wins where the start could be either."""
    from glob import escape, glob

    stored = [] if ":" in start or glob(escape(start) + "*.py") else entries(ctx, parameter, start)
    return list(map(CompletionItem, stored)) or targets(ctx, parameter, start)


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
        return words[:-1], words[-1]

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value.rpartition(':')[2]}"
