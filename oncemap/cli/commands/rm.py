"""oncemap rm"""

from functools import partial

from oncemap._wording import counted, escaped
from oncemap.cli import flags, removing
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say


@command("rm 3f2a 9c41", "rm clean --yes")
@flags.some_ids
@flags.dry_run
@flags.yes
def rm(cache: Cache, out: Output, refs: tuple[str, ...], dry_run: bool, yes: bool) -> None:
    """Remove entries.

    Their calls and data go too, unless another entry has them. A name means its last used entry.
    """
    # Chosen now, since a name may mean another entry by the time of the answer.
    ids = {entry.id for entry in cache.remove(*refs, dry_run=True).entries}
    removing.carry_out(partial(cache.remove, *ids), out, dry_run=dry_run, yes=yes)
    others = [entry.name for entry in cache.entries() if entry.id not in ids]
    for name in sorted(set(refs) & set(others)):
        say(escaped(f"{name} has {counted(others.count(name), 'older entry', 'older entries')} besides"))
