"""A value as far as code uses it: the attributes and items read, nothing if it is only written, else all of it."""

import io
import os
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Hashable
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from oncemap._wording import type_name
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import (
    MISSING,
    OPAQUE,
    Bindings,
    Getter,
    attribute,
    is_followed,
    is_path,
    on_class,
    owner_of,
)
from oncemap.fingerprint.reducers import find
from oncemap.fingerprint.rules import environment, functions, modules, values
from oncemap.fingerprint.rules.paths import link_files
from oncemap.fingerprint.scope import Scope
from oncemap.fingerprint.walk import Walk, variable_path
from oncemap.inputs.packages import module_package, named_package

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


def used(walk: Walk, node: Node, obj: Any, symbol: Symbol, bindings: Bindings, receiver: bool = False) -> None:
    """The rule for a value that code names. A receiver is the `self` of a method."""
    cls = type(obj)
    if not symbol.loaded or _only_written(obj, symbol):
        written(walk, node, obj)
    elif obj is MISSING:
        node.say("undefined", symbol.name if symbol.kind == "global" else None)
    elif cls is str or is_path(obj):
        _path(walk, node, obj, symbol, bindings)
    elif cls in values.SCALARS:
        values.whole(walk, node, obj)
    elif obj is os.environ:
        environment.environ(walk, node, symbol, bindings)
    elif obj is os.getenv:
        environment.getenv(walk, node, symbol, bindings)
    elif is_followed(obj) and symbol.only_run():
        functions.link_call(walk, node, "", obj, "keywords" if symbol.by_keyword() else "positional")
    elif cls in (dict, list, tuple) and (keys := _keys_read(obj, symbol)):
        _items(walk, node, obj, keys, bindings)
    elif not modules.link_loader(walk, node, obj, symbol, bindings):
        _object(walk, node, obj, symbol, bindings, receiver)


def written(walk: Walk, node: Node, obj: object) -> None:
    node.say("only written")
    walk.written.add(id(obj))
    if (type(obj) in (int, float) or writers(obj)) and not issubclass(type(obj), io.IOBase):
        walk.reach.filled.append(".".join(step.name for step in variable_path(node) if step.name))
    if type(obj) is not tuple and type(obj) not in values.SCALARS:
        _link_readers(walk, node, id(obj))


def _link_readers(walk: Walk, node: Node, *identities: Hashable) -> None:
    """A write counts for nothing, unless something else in the key reads the same object under another name."""

    def attempt() -> bool:
        readers = [walk.readers[identity] for identity in identities if identity in walk.readers]
        node.edges += [("also read", reader) for reader in readers[:1]]
        return bool(readers)

    walk.later(attempt)


def writers(obj: object) -> tuple[str, ...]:
    if issubclass(type(obj), io.IOBase):
        return ("flush", "write", "writelines")
    return _WRITERS.get(type(obj)) or _WRITERS.get(type_name(type(obj)), ())


def _only_written(obj: Any, symbol: Symbol) -> bool:
    if not (symbol.uses or symbol.attrs or symbol.items):
        return False
    updated = symbol.hows() == {"update"} and type(obj) in _ACCUMULATORS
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
    return factory in (int, float, list, set) and _only_written(factory(), item)


def _path(walk: Walk, node: Node, path: Any, symbol: Symbol, bindings: Bindings) -> None:
    callees = {call.called() for _, call in symbol.uses}
    if symbol.name == "__name__" and callees == {"getLogger"} and not symbol.attrs and not symbol.items:
        node.say("logger name")
        return
    kind = "str" if type(path) is str else "path"
    named = link_files(walk, node, path, symbol, bindings)
    node.say(kind, os.fspath(path) if named else None, text=kind if named or node.edges else "only written")


def _keys_read(obj: Any, symbol: Symbol) -> list[tuple[Any, Symbol | None]]:
    """The constant keys by which a container is read, each with the use of its value. Empty if there is another use."""
    found: list[tuple[Symbol, Symbol | None]] = [(item.args[0], item) for item in symbol.items.values()]
    if type(obj) is dict and symbol.hows() <= {"contains"} and symbol.attrs.keys() <= {"get"}:
        found += [(key, None) for _, key in symbol.uses]
        for get in symbol.attrs.values():
            if not get.only_called() or not all(call.args for call in get.calls()):
                return []
            found += [(call.args[0], call) for call in get.calls()]
    elif symbol.uses or symbol.attrs:
        return []
    kinds = (str, int) if type(obj) is dict else (int,)
    constant = all(key.kind == "const" and type(key.name) in kinds for key, _ in found)
    return [(key.name, use) for key, use in found] if constant else []


def _items(walk: Walk, node: Node, obj: Any, keys: list[tuple[Any, Symbol | None]], bindings: Bindings) -> None:
    mapping = type(obj) is dict
    node.say("items", None if mapping else len(obj), text=type(obj).__name__)
    walk.readers.setdefault(id(obj), node)
    for number, (key, use) in enumerate(keys):
        if use and use.stored:
            walk.written.add(id(obj))
            _link_readers(walk, node, (id(obj), key))
        else:
            walk.readers.setdefault((id(obj), key), node)
        present = key in obj if mapping else -len(obj) <= key < len(obj)
        label = f"[{key!r}]" if type(key) is int or key.isidentifier() else f"[key {number}]"
        scope = None if use and not use.loaded else walk.enter(node, label, str(key))
        node.facts.append(scope and present)
        if scope and present and use:
            walk.link(node, label, used, obj[key], use, bindings, name=str(key), scope=scope)


def _object(walk: Walk, node: Node, obj: Any, symbol: Symbol, bindings: Bindings, receiver: bool) -> None:
    hows = symbol.hows()
    library = issubclass(type(obj), ModuleType) and module_package(obj)
    reducer, custom = find(type(obj))
    if hows - {"call"} or symbol.items or not (hows or symbol.attrs):
        looked_at = type(obj) in (list, set) and hows <= {"compare", "contains", "iterate"} and not symbol.items
        values.link(walk, node, "", obj, asked="__iter__" if looked_at else None)
        if "iterate" in hows:
            walk.asked.setdefault(id(obj), set()).add("__iter__")
    elif "call" in hows:
        functions.link_call(walk, node, "", obj, "keywords" if symbol.by_keyword() else "positional")
    elif library or (reducer and custom):
        values.link(walk, node, "", obj, asked="")
    listed = "__dict__" in symbol.attrs or any(how == "pass" and call.called() == "vars" for how, call in symbol.uses)
    if listed and not library and issubclass(type(obj), type | ModuleType):  # their members count in sorted order
        node.facts.append([name for name in vars(obj) if not name.startswith("_")])
    followed = {}
    for name, member in symbol.attrs.items():
        if library or not _is_opaque(obj, name, member):
            followed[name] = member
        elif walk.enter(node, f".{name}", name):
            values.link(walk, node, "", obj, asked=name)
    if reducer and custom:
        if receiver:  # the reducer answers for what the object's own methods read
            return
        node.scope = node.scope._replace(lenient=True)
    if not node.edges:
        node.say("attributes", text=type(obj).__name__)
    for name, member in followed.items():
        rule = modules.library_attribute if library else _attribute
        if walk.link(node, f".{name}", rule, obj, name, member, bindings, name=name):
            node.facts.append(name)


def _is_opaque(obj: object, name: str, symbol: Symbol) -> bool:
    """Whether reading or assigning an attribute runs code that is not followed, and may see all of the object."""
    if symbol.stored:
        member = on_class(type(obj), name)
        described = hasattr(type(member), "__set__") and type(member) is not MemberDescriptorType
        if described or type(on_class(type(obj), "__setattr__")) is FunctionType:
            return True
    return attribute(obj, name) is OPAQUE


def _attribute(walk: Walk, node: Node, obj: Any, name: str, symbol: Symbol, bindings: Bindings) -> None:
    found = attribute(obj, name)
    cls = obj if issubclass(type(obj), type) else type(obj)
    if issubclass(type(obj), ModuleType):
        found = modules.submodule(obj, name) if found is MISSING else found
        walk.note_value(obj, name)
    elif (owner := owner_of(cls, name)) and named_package(str(owner.__module__)) is None:
        walk.note_value(owner, name)
    if symbol.stored:
        _link_readers(walk, node, (id(obj), name))
    else:
        walk.readers.setdefault((id(obj), name), node)
    if type(found) is Getter:
        node.scope = _beyond(node)
        functions.link_call(walk, node, "", found.method, "positional")
        return
    if type(found) is MethodType and found.__self__ is obj:
        node.scope = _beyond(node)
    used(walk, node, found, symbol, bindings)


def _beyond(node: Node) -> Scope:
    """The scope within a method, where `step.client` still means the attribute that the method reads from `self`."""
    assert node.parent
    return node.scope._replace(begun=node.scope.begun | node.parent.scope.begun)
