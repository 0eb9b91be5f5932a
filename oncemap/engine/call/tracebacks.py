"""Keeping an error, and where it was raised, without the variables of the code that it passed through.

A traceback holds frames, and each frame holds its variables and its caller's frame. Clearing them would close any
generator among them that is still in use, and would leave the callers'. So each is replaced by an empty frame that has
the same file and name.
"""

import linecache
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType, FunctionType, TracebackType

_NO_INSTRUCTION = -1  # so that a traceback's line number is taken at its word


def drop_variables(error: BaseException) -> None:
    """Do so for an error and all that it holds. One that is still being handled, around the map, is left as it is."""
    seen = {id(each) for each in _with_held(sys.exception(), set())}
    for each in _with_held(error, seen):
        BaseException.with_traceback(each, _emptied(each.__traceback__))


def _with_held(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """An error, and those that it has as its cause, context, members, arguments or attributes."""
    waiting: list[object] = [error]
    while waiting:
        each = waiting.pop()
        if isinstance(each, BaseException) and id(each) not in seen:
            seen.add(id(each))
            members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            waiting += [each.__cause__, each.__context__, *members, *each.args, *vars(each).values()]
            yield each


def _emptied(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry and entry.tb_lasti != _NO_INSTRUCTION:  # an error that is raised again ends with emptied ones
        entries.append(entry)
        entry = entry.tb_next
    for old in reversed(entries):
        code = old.tb_frame.f_code
        linecache.lazycache(code.co_filename, old.tb_frame.f_globals)  # for source that only its loader can give
        frame = _empty_frame(code.co_filename, code.co_name, code.co_firstlineno)
        entry = TracebackType(entry, frame, _NO_INSTRUCTION, old.tb_lineno or code.co_firstlineno)
    return entry


def _nothing() -> Iterator[None]:
    yield


@lru_cache(maxsize=4096)
def _empty_frame(file: str, name: str, first_line: int) -> FrameType:
    """A generator's, which has no caller. By its globals, a watch takes it for ours."""
    code = _nothing.__code__.replace(co_filename=file, co_name=name, co_qualname=name, co_firstlineno=first_line)
    frame: FrameType = FunctionType(code, {"__name__": __name__, "__file__": __file__})().gi_frame
    return frame
