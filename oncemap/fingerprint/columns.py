"""The columns that a function reads from the row or batch that it is given."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from oncemap.fingerprint import functions
from oncemap.fingerprint.lookup import Frame
from oncemap.fingerprint.origins import function_package
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.uses import Symbol
from oncemap.fingerprint.walk import Walk


def columns_read(function: object, kwargs: Mapping[str, Any] | None = None) -> frozenset[str] | None:
    """The names by which `function(row, **kwargs)` subscripts the row. None, for all columns, unless that is proven."""
    target, args, keywords, _ = functions.unwrap(function)
    if type(target) is Recipe:
        return columns_read(target.function, kwargs)
    if type(target) is not FunctionType or function_package(target) or target.__code__.co_argcount <= len(args):
        return None
    names = target.__code__.co_varnames[: target.__code__.co_argcount]
    bound = functions.default_values(target) | keywords | dict(kwargs or {}) | dict(zip(names, args, strict=False))
    bound.pop(names[len(args)], None)
    frame = Frame(target, bound)
    keys = _keys(frame.analysis.parameters[names[len(args)]])
    if keys is None or not all(type(frame.value(key)) is str for key in keys):
        return None
    if captured := [step for key in keys for step in _steps(key) if step.kind != "const"]:
        walk = Walk(survey=True)
        walk.run(functions.recipe, Recipe(function, {"fn_kwargs": dict(kwargs or {})}), "root")
        if not all(_is_fixed(step, frame, walk) for step in captured):
            return None
    return frozenset(frame.value(key) for key in keys)


def _keys(row: Symbol) -> list[Symbol] | None:
    if not row.hows() <= {"contains", "return"} or not row.attrs.keys() <= {"get"}:
        return None
    keys = [item.args[0] for item in row.items.values() if item.loaded]
    keys += [key for how, key in row.uses if how == "contains"]
    for get in row.attrs.values():
        if not get.only_called() or not all(call.args for call in get.calls()):
            return None
        keys += [call.args[0] for call in get.calls()]
    # Assigning to a slice or a mask of a frame changes columns that it does not name.
    stored = [item.args[0] for item in row.items.values() if not item.loaded]
    return (
        keys + [key for key in stored if key.kind == "const" and type(key.name) is not str] if _named(stored) else None
    )


def _named(stored: list[Symbol]) -> bool:
    return all(
        key.kind in ("const", "global", "closure", "parameter", "attr") or key.name == "concat" for key in stored
    )


def _steps(symbol: Symbol) -> list[Symbol]:
    inner = [*symbol.args, *([symbol.base] if symbol.base else [])]
    return [symbol, *(step for each in inner for step in _steps(each))]


def _is_fixed(step: Symbol, frame: Frame, walk: Walk) -> bool:
    """Whether nothing that the function reaches can change what one step of an expression gives."""
    if step.kind == "item":
        container = frame.value(step.base)
        return type(container) is tuple or id(container) not in walk.changed
    if step.kind == "attr" and id(frame.value(step.base)) in walk.changed:
        return False
    return step.kind in ("parameter", "op") or (step.kind != "call" and walk.assigned.isdisjoint((step.name, "*")))
