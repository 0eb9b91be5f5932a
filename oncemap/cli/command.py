"""What every command has: --cache, --json, and examples in its help."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeAlias

import click

import oncemap
from oncemap.cli.output import Output

Cache: TypeAlias = "oncemap.Cache"  # for annotations: the class itself loads pyarrow, which help must not wait for


class Command(click.Command):
    """Its epilog is a list of examples, which are never wrapped, so that they can be pasted."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for line in (self.epilog or "").strip().splitlines():
                formatter.write(f"  {line}\n")


def command(*examples: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of a function that takes the cache, the output and its own parameters, and may give a status."""

    def make(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def run(cache: str | None, as_json: bool, **parameters: Any) -> None:
            home = oncemap.Cache(cache)
            if cache is not None:  # for the user's code, which may use the default cache
                os.environ["ONCEMAP_CACHE"] = cache if "://" in cache else home.url
            click.get_current_context().exit(function(home, Output(as_json), **parameters) or 0)

        made = click.command(cls=Command, epilog="\n".join(f"oncemap {line}" for line in examples))(run)
        made.params += [
            click.Option(["--cache"], type=click.Path(readable=False), help="The cache's folder or URL."),
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON value."),
        ]
        return made

    return make
