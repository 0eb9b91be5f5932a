"""oncemap why"""

from typing import TYPE_CHECKING, Any

from oncemap._wording import counted
from oncemap.cli import flags, layout, targets
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Heading, Output

if TYPE_CHECKING:
    from oncemap._api.stages import Cause, Stage

_COUNTS = ("rows", "rows_computed", "rows_reused", "rows_failed", "calls")
_FIELDS = ("time", "key", "finished", "reason", *_COUNTS, "seconds")


@command("why", "why clean")
@flags.optional_name
def why(cache: Cache, out: Output, name: str | None) -> None:
    """Say why the last script computed anything.

    It explains the last run, lists the script's stages and names the root cause. With NAME, it explains only that
    step's last run. If a run computed nothing, the last one that did is explained too.
    """
    from oncemap._api import inspecting
    from oncemap._api.stages import LastScript

    history = inspecting.find_history(cache, name.rpartition(":")[2] if name and targets.is_target(name) else name)
    last, miss = history["last"], history["last_miss"]
    before, changes = inspecting.key_changes(cache, miss)
    lines: list[str] = [Heading(f"{history['name']}, {_outcome(last)}")]
    if miss and not last["reason"]:
        lines.append(Heading(f"before that, {_outcome(miss)}"))
    if miss:
        lines += [f"  {_plainly(str(reason))}" for reason in changes or [miss["reason"]]]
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
    value = {"name": history["name"], "last": _fields(last), "last_miss": explained, "accepted": list(accepted)}
    if name is None:
        script = LastScript(cache)
        stages, causes = script.stages(), script.root_causes()
        value["stages"] = [stage._asdict() for stage in stages]
        value["root_causes"] = [cause._asdict() for cause in causes]
        lines += ["", *_table(stages, out.width)] if stages else []
        lines += ["", *map(_root_cause, causes)] if causes else []
    out.result(value, lines)


def _table(stages: list["Stage"], width: int | None) -> list[str]:
    columns = {
        "STAGE": [stage.name for stage in stages],
        "COMPUTED": [counted(stage.computed, stage.unit) if stage.computed else "-" for stage in stages],
        "REUSED": [counted(stage.reused, stage.unit) if stage.reused else "-" for stage in stages],
        "TIME": [layout.duration(stage.seconds) for stage in stages],
        "CAUSE": list(map(_cause, stages)),
    }
    numbers = ("COMPUTED", "REUSED", "TIME")
    return layout.table(columns, width, right=numbers, whole=numbers)


def _cause(stage: "Stage") -> str:
    text = _plainly(stage.cause or "").removeprefix(_start_of_path(stage.name))
    return text if stage.finished else f"(not finished) {text}"


def _root_cause(cause: "Cause") -> str:
    is_named = all(cause.text.startswith(f"{name} -> ") for name in cause.stages)
    return Heading(f"root cause: {_plainly(cause.text)}" + ("" if is_named else f" ({', '.join(cause.stages)})"))


def _start_of_path(name: str) -> str:
    """A key knows a method without its class, and a lambda without its line."""
    return "<lambda> -> " if name.startswith("lambda@") else f"{name.rpartition('.')[2]} -> "


def _plainly(text: str) -> str:
    """Without the step to a value's stand-in, which tells a reader nothing."""
    return text.replace(".(reduced)", "")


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
