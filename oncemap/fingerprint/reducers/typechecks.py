"""beartype and typeguard, which generate the code that checks a function's hints."""

import re
from functools import partial
from types import FunctionType
from typing import Any

from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import Parts

_HELD = "__beartype_object_"  # followed by the object's address


def checked(wrapper: FunctionType) -> Any:
    """beartype's wrapper by what it was generated from, since its text has addresses in it."""
    held = wrapper.__kwdefaults__ or {}
    function = held.get("__beartype_func")
    if type(function) is not FunctionType or "__beartype_conf" not in held:
        return NotImplemented
    hints = function.__annotations__
    members = {"function": Recipe(function), "hints": hints, "conf": held["__beartype_conf"]}
    if quoted := _quoted(list(hints.values())):
        # Some of these names were looked up when the checks were generated. The rest will be on the first call.
        words = re.findall(r"\w+", " ".join(quoted))
        members["awaited"] = [function.__globals__[word] for word in words if word in function.__globals__]
        members["found"] = [value for name, value in held.items() if name.startswith(_HELD) and not _is_proxy(value)]
        members["checks"] = wrapper.__code__
    return Parts(members)


def _quoted(hint: Any) -> list[str]:
    if isinstance(hint, list | tuple):
        return [text for each in hint for text in _quoted(each)]
    text = getattr(hint, "__forward_arg__", hint)
    return [text] if type(text) is str else _quoted(getattr(hint, "__args__", ()))


def _is_proxy(value: object) -> bool:
    """Whether this is what beartype put in place of a name that was not yet defined."""
    return isinstance(value, type) and _is_beartypes(type(value))


def _options(conf: Any) -> Parts:
    """beartype's own exceptions count by name, since they change their `__module__` when first raised."""
    is_own = {name for name, value in conf.kwargs.items() if isinstance(value, type) and _is_beartypes(value)}
    return Parts({name: value.__name__ if name in is_own else value for name, value in conf.kwargs.items()})


def _pickle_options(conf: Any) -> tuple[Any, ...]:
    """Its constructor gives shared instances, so a plain pickle would overwrite the default one."""
    return partial(conf.__class__, **conf.kwargs), ()


def _is_beartypes(cls: type) -> bool:
    return cls.__module__.startswith("beartype.")


def only_checks_hints(analysis: Any) -> bool:
    """Whether a function calls `globals` only in the line that typeguard has added to it."""
    memos = [call for call in analysis.calls if call.called() == "TypeCheckMemo"]
    handed = {id(argument) for memo in memos for argument in memo.args}
    name: Any = analysis.globals.get("globals")
    is_only_way = analysis.globals.keys().isdisjoint(("eval", "exec"))
    is_only_way &= all(symbol.name != "globals" for symbol in analysis.attributes)
    return bool(name and is_only_way and name.only_called() and all(id(call) in handed for call in name.calls()))


REDUCERS = {
    "beartype.BeartypeConf": _options,
    "pickle of beartype.BeartypeConf": _pickle_options,
}
