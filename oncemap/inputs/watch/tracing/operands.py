"""The callee and the arguments of a call that is about to be made, read from the interpreter's stack.

Python 3.11 tells a tracer neither, and later versions only the first argument. A slot is used only where what is
known of the frame is found in its expected place, and a build whose layout is not listed here is never read.
"""

import ctypes
import dis
import sys
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

_WORD = 8
_IS_USUAL_BUILD = sys.implementation.name == "cpython" and object.__basicsize__ == 2 * _WORD
# Places in a frame's data, in words: where its variables start, and on 3.11 its code and the height of its stack.
_VARIABLES = {11: 9, 12: 9, 13: 9, 14: 10, 15: 10}.get(sys.version_info.minor, 0) * _IS_USUAL_BUILD
_CODE, _HEIGHT = 4, 8
_TAG = 0b11  # from 3.14, the low bits of a slot say how it is held, and both together mean a bare number
_SPREAD = dis.opmap["CALL_FUNCTION_EX"]
_COUNTED_NAMES = ("PRECALL",) if "PRECALL" in dis.opmap else ("CALL", "CALL_KW")
_COUNTED = {dis.opmap[name] for name in _COUNTED_NAMES if name in dis.opmap}


@lru_cache(maxsize=4096)
def call_offsets(code: CodeType) -> list[int]:
    operations = enumerate(code.co_code[::2])
    return [2 * place for place, operation in operations if operation in _COUNTED or operation == _SPREAD]


def _words(frame: FrameType, start: int, count: int) -> list[int]:
    data = ctypes.c_size_t.from_address(id(frame) + 3 * _WORD).value
    return list((ctypes.c_size_t * count).from_address(data + start * _WORD))


def _objects(words: list[int]) -> list[Any]:
    addresses = [word & ~_TAG for word in words if word & _TAG != _TAG]
    return [ctypes.cast(address, ctypes.py_object).value for address in addresses if address]


def at_instruction(frame: FrameType, offset: int) -> list[Any]:
    """On Python 3.11, in a tracer's event for an instruction: the callee, and then its arguments."""
    header = _words(frame, 0, _VARIABLES) if _VARIABLES else []
    if not header or header[_CODE] != id(frame.f_code):
        return []
    height = ctypes.c_int(header[_HEIGHT] >> (32 * (sys.byteorder == "big"))).value
    operation, argument = frame.f_code.co_code[offset : offset + 2]
    count = 3 + (argument & 1) if operation == _SPREAD else 2 + argument
    found = _objects(_words(frame, _VARIABLES + height - count, count)) if height >= count else []
    return _spread(*found) if found and operation == _SPREAD else found


def _spread(callee: Any, arguments: Any, keywords: Any = None) -> list[Any]:
    """For ``callee(*arguments, **keywords)``."""
    by_position = arguments if type(arguments) in (list, tuple) else ()
    return [callee, *by_position, *(keywords.values() if type(keywords) is dict else ())]


def after_first(frame: FrameType, offset: int, callee: object, first: object) -> list[Any]:
    """From Python 3.12: the same, where the other arguments follow the two values that are known."""
    code = frame.f_code
    operation, count = code.co_code[offset : offset + 2]
    if not _VARIABLES or operation not in _COUNTED or not count:
        return [callee, first]
    variables = len({*code.co_varnames, *code.co_cellvars, *code.co_freevars})
    stack = _words(frame, _VARIABLES + variables, code.co_stacksize)
    addresses = [word & ~_TAG for word in stack]
    # A method is followed by its `self`. A function has an empty slot instead: before it on 3.12, and later after it.
    empty_first = sys.version_info < (3, 13)
    as_function = [0, id(callee), id(first)] if empty_first else [id(callee), 0, id(first)]
    for place in range(len(stack)):
        is_function = addresses[place : place + 3] == as_function
        if is_function or addresses[place : place + 2] == [id(callee), id(first)]:
            return [callee, *_objects(stack[place + 1 + is_function : place + 2 + count])]
    return [callee, first]
