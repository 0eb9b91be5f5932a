"""The uses of a value that only write to it, and so learn nothing of what it holds."""

import io
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

from oncemap._wording import type_name
from oncemap.fingerprint.code.symbols import Symbol

# Methods whose result and whose failure say nothing of what the object holds.
_WRITERS: dict[object, tuple[str, ...]] = {
    list: ("append", "clear", "extend", "insert"),
    set: ("add", "clear", "discard", "update"),
    deque: ("append", "appendleft", "clear", "extend"),
    bytearray: ("append", "extend"),
    Counter: ("clear", "subtract", "update"),
    **dict.fromkeys((dict, defaultdict, OrderedDict), ("clear", "update")),
    **dict.fromkeys(("queue.Queue", "_queue.SimpleQueue", "multiprocessing.queues.Queue"), ("put",)),
}
_ACCUMULATORS = (int, float, complex, bool, str, bytes, tuple, list, set, Counter)
_MAPPINGS = (dict, defaultdict, OrderedDict, Counter)


def writers(obj: object) -> tuple[str, ...]:
    if issubclass(type(obj), io.IOBase):
        return ("flush", "write", "writelines")
    return _WRITERS.get(type(obj)) or _WRITERS.get(type_name(type(obj)), ())


def is_only_written(obj: Any, symbol: Symbol) -> bool:
    if not (symbol.uses or symbol.attrs or symbol.items):
        return False
    updated = type(obj) in _ACCUMULATORS and symbol.hows() == {"update"}
    if symbol.uses and not updated and not (issubclass(type(obj), io.IOBase) and _only_printed_to(symbol)):
        return False
    for name, member in symbol.attrs.items():
        tallied = type(obj) in _MAPPINGS and all(_adds(obj, symbol, call) for call in member.calls())
        if not member.only_called() or not (name in writers(obj) or tallied):
            return False
    return all(type(obj) in _MAPPINGS and (not item.loaded or _tallied(obj, item)) for item in symbol.items.values())


def _only_printed_to(symbol: Symbol) -> bool:
    return all(call.called() == "print" and call.keywords.get("file") is symbol for _, call in symbol.uses)


def _adds(obj: Any, symbol: Symbol, call: Symbol) -> bool:
    """Whether a call is the one in `obj[key] = obj.get(key, 0) + 1` or in `obj.setdefault(key, []).append(x)`."""
    if len(call.args) != 2 or call.items:
        return False
    if call.called() == "setdefault":
        plain = set(map(type, obj.values())) <= {list, set} and call.args[1].kind == "unknown"
        return plain and not call.uses and all(name in ("add", "append") for name in call.attrs)
    stored = [item for item in symbol.items.values() if not item.loaded]
    fed_back = all(how == "operand" and any(map(result.accumulates, stored)) for how, result in call.uses)
    return call.called() == "get" and not call.attrs and fed_back


def _tallied(obj: Any, item: Symbol) -> bool:
    """Whether `obj[key]` is only written, in a mapping that has a value for every key."""
    factory = int if type(obj) is Counter else obj.default_factory if type(obj) is defaultdict else None
    return factory in (int, float, list, set) and is_only_written(factory(), item)
