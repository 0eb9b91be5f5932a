"""oncemap verify"""

import click

from oncemap._wording import counted, escaped
from oncemap.cli import flags, removing
from oncemap.cli.command import Cache, command
from oncemap.cli.failures import FOUND
from oncemap.cli.output import Output, say


@command("verify", "verify --repair --yes")
@click.option("--repair", is_flag=True, help="Remove what is damaged, so that the next run makes it again.")
@flags.yes
def verify(cache: Cache, out: Output, repair: bool, yes: bool) -> int:
    """Check every file against its digest.

    The exit code is 1 if there was damage, even when it has been repaired.
    """
    if repair and not yes:
        removing.require_terminal()
    say(f"checking {cache.url}")
    damage = cache.verify(repair=repair and yes)
    asking = bool(damage) and repair and not yes
    if asking:
        removing.confirm([escaped(" ".join(one)) for one in damage], "Remove what is damaged?")
        damage = cache.verify(repair=True)
    value = {"damage": [one._asdict() for one in damage], "repaired": repair and bool(damage)}
    out.result(value, [] if asking and out.width else map(" ".join, damage))
    if not damage:
        say("no damage")
        return 0
    remedy = "repaired: the next run makes what was lost" if repair else "`oncemap verify --repair` removes the damage"
    say(f"{counted(len(damage), 'problem')}; {remedy}")
    return FOUND
