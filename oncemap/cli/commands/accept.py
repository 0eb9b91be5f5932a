"""oncemap accept"""

import click

from oncemap._wording import counted, escaped
from oncemap.cli import completion, flags, layout, removing, targets
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say


@command("accept 3f2a 9c41", "accept label label.py:label --yes", "accept 3f2a 9c41 --undo")
@click.argument("old", shell_complete=completion.keys)
@click.argument("new", shell_complete=completion.keys)
@click.option("--undo", is_flag=True, help="Take it back.")
@flags.dry_run
@flags.yes
def accept(cache: Cache, out: Output, old: str, new: str, undo: bool, dry_run: bool, yes: bool) -> None:
    """Declare that one key's calls hold for another.

    Use it when an edit or an upgrade cannot change the finished results. OLD and NEW are named as for diff. It binds
    these two keys only, and what the calls read is still checked.
    """
    from oncemap._api import accepting

    for name in (old, new):
        targets.is_target(name)  # half a target is a usage error
    asking = not dry_run and not yes
    if asking:
        removing.require_terminal("changed")
    planned = accepting.accept(cache, old, new, undo=undo, dry_run=True)
    keys = f"from key {planned.old[: layout.ID_DIGITS]} to {planned.new[: layout.ID_DIGITS]}"
    calls = f"{counted(planned.calls, 'call')} {keys}"
    changes = [escaped(str(change)) for change in planned.changes]
    if asking:
        removing.confirm(changes, f"{'Stop carrying' if undo else 'Carry'} over {calls}?", "changed")
    if not dry_run:
        accepting.accept(cache, planned.old, planned.new, undo=undo, dry_run=False)
    listed = [{"path": change.path, "what": change.what} for change in planned.changes]
    out.result(planned._asdict() | {"changes": listed, "undo": undo, "dry_run": dry_run}, [] if asking else changes)
    verbs = ("would no longer carry", "no longer carries") if undo else ("would carry", "carries")
    say(f"{verbs[not dry_run]} over {calls}")
