"""Python values as bytes, and back, for results whose Arrow types only ``datasets`` may decide.

The bytes are a line of JSON, and then the binary data that it refers to. Reading them imports and runs nothing that
they name: a value that JSON lacks is one of the fixed list in ``kinds``.
"""

import json
from types import NoneType
from typing import Any

import numpy as np

from oncemap.adapters.hf.patch.kinds import loses_type, parts_of, rebuild

_SCALARS = {str, int, float, bool, NoneType}
_KIND = "$kind"  # the only key of an object that stands for something else
_MANY_FLOATS = 32  # from here on they are quicker as binary data
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class NoEncoding(Exception):
    """It names the type of a value that would not come back as it was."""


def encode(value: object, exact: bool) -> bytes:
    """Unless it is ``exact``, a value may come back as its plainer kind: a Counter as a dict, say."""
    binary = bytearray()
    try:
        text = _to_json(_as_json(value, binary, exact))
    except (RecursionError, ValueError, TypeError) as error:  # a list that holds itself, say
        raise NoEncoding(f"value ({error})") from None
    return b"".join((text.encode("utf-8", "surrogatepass"), b"\n", binary))


def _as_json(value: Any, binary: bytearray, exact: bool) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is list:
        kinds = set(map(type, value))
        if len(value) >= _MANY_FLOATS and kinds == {float}:
            return {_KIND: ["floats", _as_json(np.array(value), binary, exact)]}
        return value if kinds <= _SCALARS else [_as_json(item, binary, exact) for item in value]
    if kind is dict and _KIND not in value and all(type(name) is str for name in value):
        return {name: _as_json(item, binary, exact) for name, item in value.items()}
    if kind is bytes:
        binary += value
        return {_KIND: ["bytes", len(binary) - len(value), len(binary)]}
    if (parts := parts_of(value)) is None or (exact and loses_type(value, parts)):
        raise NoEncoding(f"{kind.__module__}.{kind.__qualname__}")
    return {_KIND: [_as_json(part, binary, exact) for part in parts]}


def decode(data: bytes, keeps_devices: bool = True) -> Any:
    """Unless it ``keeps_devices``, a tensor comes back on the CPU."""
    line, _, binary = data.partition(b"\n")
    text = line.decode("utf-8", "surrogatepass")
    if _KIND not in text:
        return json.loads(text)

    def built(members: dict[str, Any]) -> Any:
        match members.get(_KIND):
            case None:
                return members
            case ["bytes", start, stop]:
                return binary[start:stop]
            case ["tensor", values, dtype, _] if not keeps_devices:
                return rebuild("tensor", values, dtype, "cpu")
            case parts:
                return rebuild(*parts)

    return json.loads(text, object_hook=built)
