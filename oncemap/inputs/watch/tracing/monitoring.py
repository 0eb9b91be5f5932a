"""Tracing through ``sys.monitoring``, which turns each event off once it has nothing more to tell."""

import sys
import time
from types import CodeType
from typing import Any

from oncemap.inputs.watch.listeners import open_watches
from oncemap.inputs.watch.tracing import operands, sites, starts
from oncemap.inputs.watch.tracing.sites import Site
from oncemap.inputs.watch.watch import Watch

_monitoring: Any = getattr(sys, "monitoring", None)
_UNRESERVED_TOOLS = (4, 3)
_FIRST_PAUSE = 0.2


class _State:
    tool: int | None = None
    pause = restart_at = 0.0  # for code that was given up on


_sites: dict[int, tuple[CodeType, int, dict[int, Site]]] = {}  # by identity, as events are: the code, looks, sites


def start(watch: Watch) -> None:
    if _State.tool is None:
        _State.tool = next((tool for tool in _UNRESERVED_TOOLS if _monitoring.get_tool(tool) is None), None)
        if _State.tool is None:
            return watch.cannot_follow("other tools have taken all of sys.monitoring")
        _monitoring.use_tool_id(_State.tool, "oncemap")
        events = _monitoring.events
        callbacks = {events.PY_START: _on_start, events.CALL: _on_call}
        for event, callback in (callbacks | dict.fromkeys((events.C_RETURN, events.C_RAISE), _on_return)).items():
            _monitoring.register_callback(_State.tool, event, callback)
    for _, _, of_code in list(_sites.values()):
        of_code.clear()
    _monitoring.set_events(_State.tool, _monitoring.events.PY_START)
    return _restart(_FIRST_PAUSE)


def _restart(pause: float) -> None:
    _State.pause, _State.restart_at = pause, time.monotonic() + pause
    starts.futile_starts.clear()
    _monitoring.restart_events()


def stop() -> None:
    if _State.tool is not None:
        _monitoring.set_events(_State.tool, 0)
        while _sites:
            _monitoring.set_local_events(_State.tool, _sites.popitem()[1][0], 0)
    starts.futile_starts.clear()
    sites.unsettled.clear()


def enter() -> None:
    """Code that ran for others so far may be about to run for a step."""
    if time.monotonic() > _State.restart_at and starts.futile_starts:
        _State.restart_at = time.monotonic() + _State.pause
        if starts.has_given_up():
            _restart(2 * _State.pause)


def leave() -> None:
    pass


def resume() -> None:
    pass


def _on_start(code: CodeType, offset: int) -> Any:
    frame = sys._getframe(1)
    is_done = starts.started(frame)
    is_steps = any(code in watch.code_seen for watch in open_watches)
    if is_steps and id(code) not in _sites and (looks := sites.looks_for(frame)):
        _sites[id(code)] = code, looks, {}
        _monitoring.set_local_events(_State.tool, code, _monitoring.events.CALL)
    return _monitoring.DISABLE if is_done else None


def _on_call(code: CodeType, offset: int, callee: object, first: object) -> Any:
    _, looks, of_code = _sites.get(id(code)) or (code, 0, {})
    site = of_code.get(offset) or of_code.setdefault(offset, Site(looks))
    if not site.is_open:
        return _monitoring.DISABLE
    frame = sys._getframe(1)
    sites.called(frame, site, operands.after_first(frame, offset, callee, first))
    return None


def _on_return(code: CodeType, offset: int, callee: object, first: object) -> None:
    if sites.unsettled:
        sites.returned(sys._getframe(1))
