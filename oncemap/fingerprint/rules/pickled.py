"""An object that has no reducer, by the parts that it would pickle."""

import copyreg
import os
from types import FunctionType
from typing import Any

from oncemap.fingerprint.lookup import MISSING, on_class, own_attributes
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import FileContent, Live, Parts, hide
from oncemap.inputs.packages import class_package, is_library

_LONGEST_NAME = 4096


def parts_of(obj: Any) -> Parts | str:
    """The parts that pickle would store."""
    cls: Any = type(obj)
    if hasattr(cls, "cursor") and hasattr(cls, "commit"):
        raise Live
    try:
        found = copyreg.dispatch_table[cls](obj) if cls in copyreg.dispatch_table else cls.__reduce_ex__(obj, 4)
    except Exception:
        if (found := _dilled(obj)) is None:
            raise
    if isinstance(found, str):
        return found
    padded: list[Any] = [*found, None, None, None]
    make, args, state, items, entries = padded[:5]
    members: dict[str, Any] = {}
    if issubclass(cls, set | frozenset):
        members["(items)"] = frozenset(obj)
    elif make is copyreg.__newobj__ and args[0] is cls:  # type: ignore[attr-defined]
        members |= {"(arguments)": args[1:]} if args[1:] else {}
    else:
        members |= {"(made by)": Recipe(make), "(arguments)": args}
    members |= {} if items is None else {"(items)": list(items)}
    members |= {} if entries is None else {"(entries)": dict(entries)}
    own = own_attributes(obj)
    slotted = _is_dict_and_slots(cls, state)
    state = {**(state[0] or {}), **state[1]} if slotted else state
    if type(state) is not dict or not all(type(name) is str and (slotted or name in own) for name in state):
        state = {} if state is None else {"(state)": state}
    return Parts(members | state | _files_named(obj, args), _left_out(obj, state))


def _is_dict_and_slots(cls: type, state: Any) -> bool:
    """Whether a state is Python's own pair. To a class with `__setstate__`, a pair may mean anything."""
    if type(state) is not tuple or len(state) != 2 or on_class(cls, "__getstate__") is not object.__getstate__:
        return False
    attributes, slots = state
    if not (attributes is None or isinstance(attributes, dict)) or not isinstance(slots, dict):
        return False
    if on_class(cls, "__setstate__") is MISSING:
        return True
    names = set(copyreg._slotnames(cls))  # type: ignore[attr-defined]
    return bool(slots) and names.issuperset(slots) and names.isdisjoint(attributes or ())


def _left_out(obj: object, state: dict[str, Any]) -> dict[str, Any]:
    """The attributes that an object's own way of pickling drops, or replaces with something else."""
    cls = type(obj)
    if all(on_class(cls, name) is vars(object)[name] for name in ("__getstate__", "__reduce__", "__reduce_ex__")):
        return {}
    slots = [name for name in copyreg._slotnames(cls) if class_package(cls) is None]  # type: ignore[attr-defined]
    held = own_attributes(obj) | {name: getattr(obj, name, None) for name in slots}
    is_cached = {name for name in held if hasattr(type(on_class(cls, name)), "__get__") and name not in slots}
    return hide(
        obj, (name for name, value in held.items() if state.get(name, ...) is not value and name not in is_cached)
    )


def _files_named(obj: object, arguments: Any) -> dict[str, Any]:
    """A native object that pickles as no more than a file's name, as KenLM's model does, has that file loaded."""
    if len(arguments) != 1 or type(arguments[0]) not in (str, bytes) or not is_library(type(obj).__module__):
        return {}
    is_native = type(on_class(type(obj), "__init__")) is not FunctionType and not isinstance(obj, str | bytes)
    is_file = is_native and len(arguments[0]) < _LONGEST_NAME and os.path.isfile(arguments[0])
    return {"(file)": FileContent(os.fsdecode(arguments[0]))} if is_file else {}


def _dilled(obj: object) -> Any:
    """What dill's reducer for a type would store, for the few types that only dill can take apart."""
    if class_package(type(obj)) is None:
        return None
    import io

    import dill

    found = []

    class Recorder(dill.Pickler):  # type: ignore[misc]
        def save_reduce(self, *parts: object, obj: object = None) -> None:
            found.append(parts)

    if save := dill.Pickler.dispatch.get(type(obj)):
        save(Recorder(io.BytesIO()), obj)
    return found[0] if found else None
