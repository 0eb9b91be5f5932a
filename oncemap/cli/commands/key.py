"""oncemap key"""

import json
from typing import Any

import click

from oncemap.cli import completion, flags, targets
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output

_ACCEPTING = (
    "its file is only being loaded to name a key, and those may be the calls that you want to keep.\n"
    '  Put the maps under `if __name__ == "__main__":`, or name the key by its digits.'
)


@command("key clean.py:clean", "key clean.py:clean --tree", "key package.module:function --batched")
@click.argument("target", shell_complete=completion.keys)
@click.option("--tree", is_flag=True, help="Also print what is in the key.")
@flags.keyed
@click.option("--for-diff", hidden=True)  # as JSON: the labels of a memoized call's arguments, or null for a map
@click.option("--for-accept", is_flag=True, hidden=True)
def key(
    cache: Cache, out: Output, target: str, tree: bool, for_diff: str | None, for_accept: bool, **options: Any
) -> None:
    """Print a function's key and what is in it.

    TARGET is FILE.py:FUNCTION or module:function, and its key is the one that a map with the same flags stores. It
    may also be stored: a name, an ID or the start of a key.
    """
    from oncemap._api import comparing, inspecting
    from oncemap.engine.step import refuse_calls

    options = flags.given(options)
    if targets.is_target(target):
        out.reserve()
        if for_accept:
            refuse_calls(_ACCEPTING)
        function = targets.load(target)
        if (labels := json.loads(for_diff or "null")) is None:
            found = inspecting.map_key(function, inspecting.with_attached(function, options))
        else:
            found = comparing.key_as_call(function, labels)
    elif options:
        raise click.UsageError(f"{target!r} is not FILE.py:FUNCTION, and flags cannot change a stored key.")
    else:
        found = inspecting.find_key(cache, target)
    lines = found.explain().split("\n") if tree else []
    value = {"key": str(found), "tree": lines} if tree else {"key": str(found)}
    out.result(found.to_json() if for_diff else value, [str(found), *lines])
