"""oncemap diff"""

import click

from oncemap.cli import completion, targets
from oncemap.cli.command import Cache, command
from oncemap.cli.failures import FOUND
from oncemap.cli.output import Output, say


@command("diff clean clean.py:clean", "diff old/clean.py:clean new/clean.py:clean", "diff 3f2a 9c41")
@click.argument("a", shell_complete=completion.keys)
@click.argument("b", shell_complete=completion.keys)
def diff(cache: Cache, out: Output, a: str, b: str) -> int:
    """List what differs between two keys.

    Each is FILE.py:FUNCTION, module:function, a name (its last run), an ID or the start of a key. The exit code is 1
    if they differ.
    """
    from oncemap._api.accepting import key_named

    for name in (a, b):
        targets.is_target(name)  # half a target is a usage error
    before, after = key_named(cache, a), key_named(cache, b)
    changes = before.diff(after)
    listed = [{"path": change.path, "what": change.what} for change in changes]
    out.result({"a": str(before), "b": str(after), "changes": listed}, map(str, changes))
    if not changes:
        say(f"both keys are {before}")
    return FOUND if changes else 0
