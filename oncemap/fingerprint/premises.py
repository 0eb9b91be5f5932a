"""What must stay as it is, for an expression to give at every call what it gives now."""

import os
from collections.abc import Callable
from types import MethodType
from typing import NamedTuple

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings

_IMMUTABLE = (str, int, bool, float, tuple, frozenset)


class Premise(NamedTuple):
    name: str = ""  # which no code may assign
    obj: object = None  # which no code may change
    unless: Callable[[Bindings], bool] | None = None  # what none of the user's functions may do
    library: str = ""  # which the key must reach
    empty: dict[object, object] | None = None  # which holds only what calls filled in, and lies in no other value


def premises(symbol: Symbol, bindings: Bindings) -> list[Premise] | None:
    """None, if the value is not known or nothing would make it certain."""
    value = bindings.value(symbol)
    if value is MISSING or value is os.environ or symbol.kind == "call":
        return None
    found = [] if type(value) in _IMMUTABLE or callable(value) else [Premise(obj=value)]
    parts = [(part, bindings) for part in (*symbol.args, symbol.base) if part]
    if symbol.kind == "parameter":
        if symbol.name in bindings.guessed:
            return None
        parts = [bindings.origins[symbol.name]] if symbol.name in bindings.origins else []
    elif symbol.kind in ("global", "closure", "attr"):
        found.append(Premise(name=symbol.name))
    for part, where in parts:
        if (inner := premises(part, where)) is None:
            return None
        holder = where.value(part)
        if (
            type(value) is MethodType and value.__self__ is holder
        ):  # a method is its class's, whatever befalls its owner
            inner = [premise for premise in inner if premise.obj is not holder]
        elif part is symbol.base and callable(holder):
            inner.append(Premise(obj=holder))
        found += inner
    return found
