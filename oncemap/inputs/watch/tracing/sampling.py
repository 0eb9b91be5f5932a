"""Tracing on Python 3.11, where ``sys.settrace`` slows all code for as long as it is on.

So each event costs a credit. There are enough for a step's first calls, more come with each function that is new and
with a small share of the time that passes, and tracing pauses while there are none. It never pauses once code is seen
to hand over paths again and again.
"""

import dis
import sys
import threading
import time
from collections.abc import Callable
from types import CodeType, FrameType, MethodDescriptorType
from typing import Any

from oncemap.inputs.watch.listeners import open_watches
from oncemap.inputs.watch.origins import role_of
from oncemap.inputs.watch.tracing import operands, sites, starts
from oncemap.inputs.watch.tracing.sites import Site
from oncemap.inputs.watch.watch import Watch

Tracer = Callable[[FrameType, Any, Any], Any]
_FIRST_CREDIT, _FOR_NEW_CODE, _FOR_A_FIND, _FOR_A_SECOND = 2_000, 100, 5_000, 3_000
_RESERVE = 50_000  # for a map that uses libraries, while a branch of its code has yet to run
_FOR_A_RETURN, _RETURNS = 2_000, 8  # after a call that used it all up, but not time after time
_LEAST_TO_RESUME = 500
_TRIES_TO_INSTALL = 100
_CALL = dis.opmap["CALL"]


class _State:
    credit = reserve = returns_left = 0
    counted_at = 0.0
    never_pauses = False


class _Thread(threading.local):
    depth = 0
    other: Tracer | None = None  # a debugger's or a coverage tool's
    ours: Tracer | None = None  # while it is on


_thread = _Thread()
_done: dict[CodeType, "_CodeTracer | None"] = {}  # code that the watches need not hear of again
_tracers: dict[CodeType, "_CodeTracer | None"] = {}


def start(watch: Watch) -> None:
    _State.credit = max(_State.credit, _FIRST_CREDIT)
    _State.reserve = _RESERVE if watch.by_call and watch.knowledge.uses_libraries else _State.reserve
    _State.never_pauses |= watch.by_call and watch.knowledge.names_native_reader
    _State.counted_at, _State.returns_left = time.monotonic(), _RETURNS
    _done.clear()
    ending = leave, _turn_off, _install  # they run traced at the end of every step
    _done.update((function.__code__, None) for function in ending)
    _tracers.clear()
    starts.futile_starts.clear()


def stop() -> None:
    _State.credit, _State.reserve, _State.never_pauses = 0, 0, False
    _done.clear()
    _tracers.clear()
    starts.futile_starts.clear()
    sites.unsettled.clear()


def enter() -> None:
    _thread.depth += 1
    resume()


def leave() -> None:
    _thread.depth -= 1
    if not _thread.depth:
        _turn_off()


def resume() -> None:
    """Trace this thread again, if it is at work for a step and there is credit."""
    if _thread.ours or not _thread.depth:
        return
    if earned := int((time.monotonic() - _State.counted_at) * _FOR_A_SECOND):
        _State.credit, _State.counted_at = _State.credit + earned, time.monotonic()
    if _State.never_pauses or _State.credit >= _LEAST_TO_RESUME:
        _thread.other = other = sys.gettrace()
        _thread.ours = _beside(other) if other else _on_call
        _install(_thread.ours)


def _turn_off() -> None:
    if _thread.ours and sys.gettrace() is _thread.ours:
        _install(_thread.other)
    _thread.ours = None


def _install(tracer: Tracer | None) -> None:
    """Python refuses while another thread is installing its own, as that may be when audit hooks let go of the GIL."""
    for tries_left in reversed(range(_TRIES_TO_INSTALL)):
        try:
            sys.settrace(tracer)
            return
        except RuntimeError:
            if not tries_left:
                raise


def _on_call(frame: FrameType, event: str, arg: object) -> Tracer | None:
    _State.credit -= 1
    if _State.credit < 0 and not _goes_on():
        _pause(frame)
        return None
    code = frame.f_code
    tracer = _done[code] if code in _done else _at_start(frame, code)
    return tracer.begin(frame) if tracer and tracer.sites else None


def _at_start(frame: FrameType, code: CodeType) -> "_CodeTracer | None":
    if code.co_name == "_find_and_load":  # an import
        _pause_during(frame)
        return None
    is_done = starts.started(frame)
    if code not in _tracers and any(code in watch.code_seen for watch in open_watches):
        looks = sites.looks_for(frame)
        _State.credit += _FOR_NEW_CODE + (len(code.co_code) if looks else 0)
        _State.returns_left = _RETURNS
        _tracers[code] = _CodeTracer(code, looks) if looks else None
    if is_done:
        _done[code] = _tracers.get(code)
    return _tracers.get(code)


class _CodeTracer:
    """Follows the instructions of one function, for the sites in it that are still open."""

    def __init__(self, code: CodeType, looks: int) -> None:
        self.sites = {offset: Site(looks) for offset in operands.call_offsets(code)}
        self._runs_left = looks if looks == sites.LIBRARY_LOOKS else sys.maxsize

    def has_unrun_site(self) -> bool:
        return any(site.looks_left == sites.USER_LOOKS for site in list(self.sites.values()))

    def begin(self, frame: FrameType) -> Tracer | None:
        self._runs_left -= 1
        if self._runs_left == -1:  # a library has many sites that never run
            self.sites = {offset: site for offset, site in self.sites.items() if site.finds}
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return self.on_event

    def on_event(self, frame: FrameType, event: str, arg: object) -> None:
        _State.credit -= 1
        if sites.unsettled and frame.f_code.co_code[frame.f_lasti] != _CALL:  # that follows a site's own instruction
            sites.returned(frame)
        if (site := self.sites.get(frame.f_lasti)) and event == "opcode":
            self._look(frame, site)
        elif _State.credit < 0 and not _goes_on():
            _pause(frame)

    def _look(self, frame: FrameType, site: Site) -> None:
        finds = site.finds
        found = operands.at_instruction(frame, frame.f_lasti)
        if found and type(found[0]) is MethodDescriptorType and found[0].__qualname__ == "ndarray.resize":
            _pause_during(frame)  # it refuses an array with a further reference, and a traced call makes one
            return
        sites.called(frame, site, found)
        if site.finds > finds or site.last_named:
            _State.credit += _FOR_A_FIND
            _State.never_pauses |= site.finds > 1 or bool(site.finds and any(each.by_call for each in open_watches))
        if not site.is_open:
            self.sites.pop(frame.f_lasti, None)


def _goes_on() -> bool:
    """Find more credit, if there is a reason to."""
    if _State.never_pauses:
        _State.credit = _FIRST_CREDIT
    elif _State.reserve > 0 and any(tracer and tracer.has_unrun_site() for tracer in list(_tracers.values())):
        _State.credit, _State.reserve = _FIRST_CREDIT, _State.reserve - _FIRST_CREDIT
    return _State.credit > 0


def _pause(frame: FrameType) -> None:
    """Pause until the step's own code has control again, if the credit went on something that it called."""
    _State.credit, frames = 0, []
    at: FrameType | None = frame
    while at and role_of(at.f_globals) != "caller":
        frames.append(at)
        at = at.f_back
    is_plain_user_code = [role_of(each.f_globals) == "user" and each.f_code.co_name[0] != "<" for each in frames]
    called = [each for each, is_plain in zip(frames[:-1], is_plain_user_code, strict=False) if not is_plain]
    if _State.returns_left > 0 and (called := called or frames[:-1]):
        _State.returns_left -= 1
        _pause_during(called[-1], credit=_FOR_A_RETURN)
    else:
        _turn_off()


def _pause_during(frame: FrameType, credit: int = 0) -> None:
    _turn_off()
    if not isinstance(frame.f_trace, _Resumer):
        frame.f_trace = _Resumer(frame.f_trace, credit)


class _Resumer:
    """A frame lets go of its tracer when it returns, which is the only sign of that while tracing is off."""

    def __init__(self, tracer: Tracer | None, credit: int) -> None:
        self._tracer, self._credit = tracer, credit

    def __call__(self, frame: FrameType, event: str, arg: object) -> None:
        if self._tracer:
            self._tracer(frame, event, arg)

    def __del__(self) -> None:
        if open_watches:
            _State.credit += self._credit
            resume()


def _beside(other: Tracer) -> Tracer:
    """A tracer that keeps another one working too."""

    def on_call(frame: FrameType, event: str, arg: object) -> Tracer | None:
        theirs = other(frame, event, arg)
        if sys.gettrace() is other:  # a native tracer installs itself again
            _install(on_call)
        ours = _on_call(frame, event, arg)
        if not ours or not theirs:
            return ours or (None if isinstance(frame.f_trace, _Resumer) else theirs)
        frame.f_trace_lines = True

        def on_event(frame: FrameType, event: str, arg: object) -> None:
            (ours if event == "opcode" else theirs)(frame, event, arg)

        return on_event

    return on_call
