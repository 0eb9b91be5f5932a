"""Asking before anything is removed or accepted, and saying what went."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from oncemap._wording import counted
from oncemap.cli import layout
from oncemap.cli.failures import COULD_NOT_RUN
from oncemap.cli.output import Output, is_terminal, say

if TYPE_CHECKING:  # the cache's package would slow --help
    from oncemap.cache.upkeep.reports import Removal


def require_terminal(verb: str = "removed") -> None:
    """Even if there is nothing to remove, so that a script fails on the day it is written."""
    if not is_terminal(sys.stdin) or not is_terminal(sys.stderr):
        raise click.UsageError(f"there is no terminal to ask on, so nothing was {verb}. Pass --yes to go ahead.")


def confirm(lines: list[str], question: str, verb: str = "removed") -> None:
    say("\n".join([*lines, question]) + " [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        say(f"nothing was {verb}")
        raise click.exceptions.Exit(COULD_NOT_RUN)


def carry_out(remove: Callable[..., "Removal"], out: Output, *, dry_run: bool, yes: bool) -> None:
    asking = not dry_run and not yes
    if asking:
        require_terminal()
    removal = remove(dry_run=dry_run or asking)
    if asking and (removal.entries or removal.size):
        confirm(layout.entry_table(removal.entries, out.width), f"Remove {_summary(removal)}?")
        removal = remove(dry_run=False)
    value = {"dry_run": dry_run, "entries": [entry._asdict() for entry in removal.entries], "size": removal.size}
    out.result(value, [] if asking and out.width else layout.entry_table(removal.entries, out.width))
    say(f"{'would remove' if dry_run else 'removed'} {_summary(removal)}")


def _summary(removal: "Removal") -> str:
    return f"{counted(len(removal.entries), 'entry', 'entries')}, {layout.size(removal.size)}"
