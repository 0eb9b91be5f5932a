"""oncemap why"""

from typing import Any

from oncemap._wording import counted
from oncemap.cli import flags, layout, targets
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Heading, Output

_COUNTS = ("rows", "rows_computed", "rows_reused", "rows_failed", "calls")
_FIELDS = ("time", "key", "finished", "reason", *_COUNTS, "seconds")


@command("why", "why clean")
@flags.optional_name
def why(cache: Cache, out: Output, name: str | None) -> None:
    """Say why the last run computed anything.

    With NAME, that transform's last run. If the run computed nothing, the last one that did is explained too.
    """
    from oncemap._api import inspecting

    history = inspecting.find_history(cache, name.rpartition(":")[2] if name and targets.is_target(name) else name)
    last, miss = history["last"], history["last_miss"]
    before, changes = inspecting.key_changes(cache, miss)
    lines: list[str] = [Heading(f"{history['name']}, {_outcome(last)}")]
    if miss and not last["reason"]:
        lines.append(Heading(f"before that, {_outcome(miss)}"))
    if miss:
        lines += [f"  {reason}" for reason in changes or [miss["reason"]]]
    if before:
        lines.append(f"  key {str(before)[: layout.ID_DIGITS]} -> {miss['key'][: layout.ID_DIGITS]}")
    accepted = inspecting.accepted_for(cache, last["key"])
    for old, when in accepted.items():
        keys = f"{old[: layout.ID_DIGITS]} for key {last['key'][: layout.ID_DIGITS]}"
        lines.append(f"accepted {layout.ago(when)}: the calls of key {keys}")
    if not last["finished"]:
        lines.append("It has not finished: it failed, was stopped, or is still running.")
    listed = [{"path": change.path, "what": change.what} for change in changes]
    explained = miss and _fields(miss) | {"previous_key": before and str(before), "changes": listed}
    out.result(
        {"name": history["name"], "last": _fields(last), "last_miss": explained, "accepted": list(accepted)}, lines
    )


def _fields(run: dict[str, Any]) -> dict[str, Any]:
    return {name: run.get(name) for name in _FIELDS}


def _outcome(run: dict[str, Any]) -> str:
    if not run["finished"]:
        what = "began computing"
    elif run.get("rows") is None:
        what = "computed" if run["reason"] else "reused its result"
    elif run["reason"]:
        failed = f", {run['rows_failed']:,} failed" if run.get("rows_failed") else ""
        what = f"computed {run.get('rows_computed', 0):,} of {counted(run['rows'], 'row')}{failed}"
    else:
        what = f"computed nothing, and reused {counted(run.get('rows_reused', run['rows']), 'row')}"
    return f"{layout.ago(run['time'])}: {what}{', since' if run['reason'] else ''}"
