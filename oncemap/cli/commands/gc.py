"""oncemap gc"""

from contextlib import suppress
from functools import partial

import click

from oncemap import InputError
from oncemap._wording import to_bytes, to_seconds
from oncemap.cli import flags, layout, removing
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say


def _size(text: str) -> int | None:
    try:
        return to_bytes(text, "it")
    except InputError:
        raise click.BadParameter(f"{text!r} is not a size such as 500MB or 10GiB.") from None


def _age(text: str) -> float | None:
    """A bare number is refused: whoever means 30 days must not lose all that is older than 30 seconds."""
    with suppress(InputError):
        if (seconds := to_seconds(text, "it")) == 0 or text.strip()[-1].isalpha():
            return seconds
    raise click.BadParameter(f"{text!r} is not an age such as 45s, 90m, 12h, 30d or 2w.")


@command("gc --max-size 20GB --dry-run", "gc --older-than 30d --yes")
@click.option("--max-size", type=_size, metavar="SIZE", help="Remove the least recently used, down to this size.")
@click.option("--older-than", type=_age, metavar="AGE", help="Remove entries unused for this long.")
@flags.dry_run
@flags.yes
def gc(cache: Cache, out: Output, max_size: int | None, older_than: float | None, dry_run: bool, yes: bool) -> None:
    """Free space, by age or down to a size.

    It clears what no entry needs, and keeps to $ONCEMAP_MAX_SIZE unless --max-size is given. What is pinned or in use
    stays.
    """
    collect = partial(cache.collect, max_size=max_size, older_than=older_than)
    removing.carry_out(collect, out, dry_run=dry_run, yes=yes)
    if max_size is not None and not dry_run and (size := cache.stats().size) > max_size:
        say(f"{layout.size(size)} remain: pinned, in use or recently written")
