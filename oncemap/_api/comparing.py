"""Comparing two keys, of which one may be a memoized call's and the other its function's as a file has it now."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any, NamedTuple

from oncemap._api import inspecting
from oncemap._api.accepting import key_named, key_of_target
from oncemap._api.cache import Cache
from oncemap._api.memoizing import Memoized
from oncemap._targets import is_target
from oncemap.cache import arguments, entries
from oncemap.fingerprint import Change, Key, Recipe, recipe_key


class Comparison(NamedTuple):
    before: Key
    after: Key
    changes: list[Change]
    left_out: list[str]  # the parts of a call's key that its function alone cannot give


def compare(cache: Cache, a: str, b: str) -> Comparison:
    stored = {name: key_named(cache, name) for name in (a, b) if not is_target(name)}
    call = next((key for key in stored.values() if _is_of_call(cache, key)), None)
    if call is None or not (is_target(a) or is_target(b)):
        before, after = (stored.get(name) or key_named(cache, name) for name in (a, b))
        return Comparison(before, after, before.diff(after), [])
    given = [label for label in call._parts() if arguments.is_argument(label)]
    function = key_of_target(a if is_target(a) else b, given)
    before, after = (function, call) if is_target(a) else (call, function)
    changes, left_out = [], [label.removeprefix("argument ") for label in given]
    for change in before.diff(after):
        if change.is_in_argument and not arguments.is_edit_of_method(change):
            continue
        if given and _was_picked(change, call, function):
            left_out.append(change.variable or change.path)
        else:
            changes.append(change)
    return Comparison(before, after, changes, list(dict.fromkeys(left_out)))


def _is_of_call(cache: Cache, key: Key) -> bool:
    """One that failed or was not kept has no entry, and is known by its history."""
    if entries.newest(inspecting.store_of(cache), entries.of_key("memo", str(key)))[1]:
        return True
    return any("arguments" in history["recent"].get(str(key), ()) for history in inspecting.histories(cache))


def _was_picked(change: Change, call: Key, function: Key) -> bool:
    """Whether the call's arguments chose a file, or one item of what the function alone has whole."""
    of_call, of_function = call._along(change.labels), function._along(change.labels)
    if change.labels and change.labels[-1].startswith("file ") and len(of_call) != len(of_function):
        return True
    return any(whole.text.startswith(f"{part.text} of ") for part, whole in zip(of_call, of_function, strict=False))


def key_as_call(function: Callable[..., Any], labels: list[str]) -> Key:
    """The key of a call that has the arguments with these labels, and a stand-in for the value of each."""
    recipe = function.__oncemap_key__() if isinstance(function, Memoized) else Recipe(function)
    plain = recipe.function
    names = [label.removeprefix("argument ") for label in labels if label != "self"]
    if "self" in labels and inspect.isfunction(plain):
        plain = MethodType(plain, _blank_instance(plain))
    with suppress(TypeError, ValueError):  # a parameter may have been added, removed or renamed since
        parameters = inspect.signature(plain, follow_wrapped=False).parameters.values()
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
        names = [one.name for one in parameters if one.kind is not one.VAR_KEYWORD] + (names if takes_any else [])
    return recipe_key(recipe.of(plain, arguments=dict.fromkeys(names, object())), warn=False)


def _blank_instance(method: Any) -> object:
    """One of a method's class, without attributes, by which the key finds the other methods that it calls."""
    outermost, *inner = method.__qualname__.removesuffix(".__wrapped__").split(".")[:-1] or [""]
    cls = method.__globals__.get(outermost)
    for name in inner:
        cls = getattr(cls, name, None)
    with suppress(TypeError):
        return object.__new__(cls)
    return object()
