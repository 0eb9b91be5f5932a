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
    if they differ. Between a memoized call and its function, the call's arguments are left out.
    """
    from oncemap._api.comparing import compare

    for name in (a, b):
        targets.is_target(name)  # half a target is a usage error
    before, after, changes, left_out = compare(cache, a, b)
    listed = [{"path": change.path, "what": change.what} for change in changes]
    value = {"a": str(before), "b": str(after), "changes": listed}
    out.result(value | {"left_out": left_out} if left_out else value, map(str, changes))
    if left_out:
        others = "" if changes else " Nothing else differs."
        say(f"not compared, since only a call has them: {', '.join(left_out)}.{others}")
    elif not changes:
        say(f"both keys are {before}")
    return FOUND if changes else 0
