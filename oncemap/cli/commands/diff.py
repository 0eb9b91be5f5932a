"""oncemap diff"""

import json
import subprocess
import sys

import click

from oncemap import Key, TransformError
from oncemap.cli import completion, targets
from oncemap.cli.command import Cache, command
from oncemap.cli.failures import COULD_NOT_RUN, FOUND
from oncemap.cli.output import Output, say


@command("diff clean clean.py:clean", "diff old/clean.py:clean new/clean.py:clean", "diff 3f2a 9c41")
@click.argument("a", shell_complete=completion.keys)
@click.argument("b", shell_complete=completion.keys)
def diff(cache: Cache, out: Output, a: str, b: str) -> int:
    """List what differs between two keys.

    Each is FILE.py:FUNCTION, module:function, a name (its last run), an ID or the start of a key. The exit code is 1
    if they differ.
    """
    from oncemap._api import inspecting

    before, after = (_key_of(one) if targets.is_target(one) else inspecting.find_key(cache, one) for one in (a, b))
    changes = before.diff(after)
    listed = [{"path": change.path, "what": change.what} for change in changes]
    out.result({"a": str(before), "b": str(after), "changes": listed}, map(str, changes))
    if not changes:
        say(f"both keys are {before}")
    return FOUND if changes else 0


def _key_of(target: str) -> Key:
    """Each is loaded in a process of its own: two versions of a file import neighbours that have the same names."""
    arguments = [sys.executable, "-m", "oncemap", "key", "--json", "--for-diff", "--", target]
    done = subprocess.run(arguments, stdout=subprocess.PIPE)
    if done.returncode == COULD_NOT_RUN:  # it has said why
        raise click.exceptions.Exit(COULD_NOT_RUN)
    if done.returncode or not done.stdout:
        raise TransformError(f"loading {target} ended its process with code {done.returncode}. Run it alone.")
    return Key.from_json(json.loads(done.stdout))
