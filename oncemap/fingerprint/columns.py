"""The columns that a function reads from the row or batch that it is given."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from oncemap.fingerprint.calling import default_values, unwrap
from oncemap.fingerprint.code.digest import analyse
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings
from oncemap.fingerprint.premises import premises
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.rules import functions
from oncemap.fingerprint.walk import Walk
from oncemap.inputs.packages import function_package

_ASSIGNING = ("setdefault", "update")


def columns_read(function: object, kwargs: Mapping[str, Any] | None = None) -> frozenset[str] | None:
    """The names by which `function(row, **kwargs)` subscripts the row. None, for all columns, unless that is proven."""
    target, args, keywords, _ = unwrap(function)
    if type(target) is Recipe:
        return columns_read(target.function, kwargs)
    if type(target) is not FunctionType or function_package(target) or target.__code__.co_argcount <= len(args):
        return None
    names = target.__code__.co_varnames[: target.__code__.co_argcount]
    bound = default_values(target) | keywords | dict(kwargs or {}) | dict(zip(names, args, strict=False))
    bound.pop(names[len(args)], None)
    bindings = Bindings(target, bound)
    keys = _keys(bindings.analysis.parameters[names[len(args)]], bindings)
    if keys is None:
        return None
    found = [_names(key, bindings, set()) for key in keys]
    if not all(type(name) is str for names, _ in found for name in names):
        return None
    needed = [premises(root, bindings) for _, roots in found for root in roots]
    if None in needed:
        return None
    if any(needed):
        walk = Walk(survey=True)
        walk.run(functions.recipe, Recipe(function, {"fn_kwargs": dict(kwargs or {})}), "root")
        if not all(walk.holds(each or []) for each in needed):
            return None
    return frozenset(name for names, _ in found for name in names)


def assigns_to_row(function: object) -> bool:
    """Whether the function's own code assigns to its row, which it does not return."""
    target, args, _, _ = unwrap(function)
    if type(target) is not FunctionType or target.__code__.co_argcount <= len(args):
        return False
    row = analyse(target.__code__)[0].parameters[target.__code__.co_varnames[len(args)]]
    assigns = any(item.stored for item in row.items.values()) or not row.attrs.keys().isdisjoint(_ASSIGNING)
    return assigns and "return" not in row.hows()


def _keys(row: Symbol, bindings: Bindings) -> list[Symbol] | None:
    """The keys by which the row is read, or None if it has any other use."""
    if not row.hows() <= {"contains", "return"} or not row.attrs.keys() <= {"get"}:
        return None
    # Assigning through a slice or a mask of a frame changes columns that it does not name.
    if not all(_is_text(item.args[0], bindings) for item in row.items.values() if not item.loaded):
        return None
    keys = [item.args[0] for item in row.items.values() if item.loaded]
    keys += [key for how, key in row.uses if how == "contains"]
    for get in row.attrs.values():
        if not get.only_called() or not all(call.args for call in get.calls()):
            return None
        keys += [call.args[0] for call in get.calls()]
    return keys


def _is_text(key: Symbol, bindings: Bindings) -> bool:
    if key.kind == "op" and key.name in ("+", "concat"):
        return any(_is_text(operand, bindings) for operand in key.args)
    return all(type(name) is str for name in _names(key, bindings, set())[0])


def _names(key: Symbol, bindings: Bindings, seen: set[Symbol]) -> tuple[list[Any], list[Symbol]]:
    """Every value that a key can have, and the expressions that those come from."""
    if key.kind == "saved" or key in seen:
        return [], []
    seen.add(key)
    if key.kind == "local":
        found = [_names(source, bindings, seen) for source in key.sources]
        return [name for names, _ in found for name in names], [root for _, roots in found for root in roots]
    if key.kind == "element" and key.base:
        names = bindings.value(key.base)
        return list(names) if type(names) in (list, tuple, set, frozenset) else [MISSING], [key.base]
    return [bindings.value(key)], [key]
