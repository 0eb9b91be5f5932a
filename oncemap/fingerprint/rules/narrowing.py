"""A value as far as code and its helpers use it: the attributes and items read, nothing if it is only written, else
all of it."""

import io
import os
from collections.abc import Hashable
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from oncemap.fingerprint.calling import unwrap
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.following import Flow, follow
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
    submodule,
)
from oncemap.fingerprint.premises import premises
from oncemap.fingerprint.reducers import find
from oncemap.fingerprint.rules import environment, functions, modules, spelling, values
from oncemap.fingerprint.rules.paths import link_files
from oncemap.fingerprint.scope import Scope
from oncemap.fingerprint.walk import Walk, variable_path
from oncemap.fingerprint.writes import is_only_written, writers
from oncemap.inputs.packages import module_package, named_package


def used(walk: Walk, node: Node, obj: Any, symbol: Symbol, bindings: Bindings, receiver: bool = False) -> None:
    """The rule for a value that code names. A receiver is the `self` of a method."""
    cls = type(obj)
    if not symbol.loaded or is_only_written(obj, symbol):
        written(walk, node, obj)
    elif obj is MISSING:
        node.say("undefined", symbol.name if symbol.kind == "global" else None)
    elif cls is str or is_path(obj):
        _path(walk, node, obj, symbol, bindings)
    elif cls is int:
        spelling.add_number(walk, node, obj, symbol, bindings)
    elif cls in values.SCALARS:
        values.whole(walk, node, obj)
    elif obj is os.environ:
        environment.environ(walk, node, symbol, bindings)
    elif obj is os.getenv:
        environment.getenv(walk, node, symbol, bindings)
    elif is_followed(obj) and symbol.only_run():
        functions.link_call(walk, node, "", obj, "keywords" if symbol.by_keyword() else "positional")
    elif keys := _keys_read(obj, symbol, bindings):
        _items(walk, node, obj, keys, bindings)
    elif modules.link_loader(walk, node, obj, symbol, bindings):
        pass
    elif (flow := follow(obj, symbol, bindings)) and all(_is_narrow(obj, *site) for site in flow.sites):
        _followed(walk, node, obj, flow)
    else:
        _object(walk, node, obj, symbol, bindings, receiver)


def _is_narrow(obj: Any, symbol: Symbol, bindings: Bindings) -> bool:
    """Whether less than all of a value counts for one place that uses it."""
    if is_only_written(obj, symbol) or _keys_read(obj, symbol, bindings):
        return True
    if symbol.items or symbol.hows() - {"call"} or (symbol.uses and not is_followed(unwrap(obj)[0])):
        return False
    return not any(_is_opaque(obj, name, use) for name, use in symbol.attrs.items())


def _followed(walk: Walk, node: Node, obj: Any, flow: Flow) -> None:
    if not flow.sites and not flow.inherited:
        node.say("not read")
    for symbol, bindings in flow.sites:
        walk.link(node, "", used, obj, symbol, bindings)
    for found, (symbol, bindings) in flow.inherited:
        walk.link(node, f".{symbol.name}", _found, obj, found, symbol, bindings, name=symbol.name)
    walk.assume(flow.premises, otherwise=lambda: values.link(walk, node, "", obj))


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


def _path(walk: Walk, node: Node, path: Any, symbol: Symbol, bindings: Bindings) -> None:
    callees = {call.called() for _, call in symbol.uses}
    if symbol.name == "__name__" and callees == {"getLogger"} and not symbol.attrs and not symbol.items:
        node.say("logger name")
        return
    kind = "str" if type(path) is str else "path"
    named = link_files(walk, node, path, symbol, bindings)
    node.say(kind, text=kind if named or node.edges else "only written")
    if named:
        spelling.add(walk, node, path, symbol, bindings)
    else:
        node.facts.append(None)


class _Read(NamedTuple):
    key: Symbol
    use: Symbol | None  # of the entry, unless the key is only looked for


def _keys_read(obj: Any, symbol: Symbol, bindings: Bindings) -> list[_Read]:
    """The constant or captured keys by which a container is read. Empty if there is another use."""
    if type(obj) not in (dict, list, tuple):
        return []
    found = [_Read(item.args[0], item) for item in symbol.items.values()]
    if type(obj) is dict and symbol.hows() <= {"contains"} and symbol.attrs.keys() <= {"get"}:
        found += [_Read(key, None) for _, key in symbol.uses]
        for get in symbol.attrs.values():
            if not get.only_called() or not all(call.args for call in get.calls()):
                return []
            found += [_Read(call.args[0], call) for call in get.calls()]
    elif symbol.uses or symbol.attrs:
        return []
    kinds = (str, int) if type(obj) is dict else (int,)
    are_known = all(type(bindings.value(key)) in kinds and premises(key, bindings) is not None for key, _ in found)
    return found if are_known else []


def _items(walk: Walk, node: Node, obj: Any, reads: list[_Read], bindings: Bindings) -> None:
    mapping = type(obj) is dict
    entries = walk.unfilled.entries(obj) if mapping else obj
    node.say("items", None if mapping else len(obj), text=type(obj).__name__)
    walk.readers.setdefault(id(obj), node)
    relied_on = [premise for read in reads for premise in premises(read.key, bindings) or ()]
    walk.assume(relied_on, otherwise=partial(values.link, walk, node, "", obj))
    for number, (symbol, use) in enumerate(reads):
        key = bindings.value(symbol)
        if use and use.stored:
            walk.written.add(id(obj))
            _link_readers(walk, node, (id(obj), key))
        else:
            walk.readers.setdefault((id(obj), key), node)
        present = key in entries if mapping else -len(obj) <= key < len(obj)
        is_shown = type(key) is int or (symbol.kind == "const" and key.isidentifier())  # a captured string never is
        label = f"[{key!r}]" if is_shown else f"[key {number}]"
        scope = None if use and not use.loaded else walk.enter(node, label, str(key))
        node.facts.append(scope and present)
        if scope and present and use:
            walk.link(node, label, used, entries[key], use, bindings, name=str(key), scope=scope)


def _object(walk: Walk, node: Node, obj: Any, symbol: Symbol, bindings: Bindings, receiver: bool) -> None:
    hows = symbol.hows()
    library = issubclass(type(obj), ModuleType) and module_package(obj)
    reducer, custom = find(type(obj))
    if hows - {"call"} or symbol.items or not (hows or symbol.attrs):
        looked_at = type(obj) in (list, set) and hows <= {"compare", "contains", "iterate", "none"} and not symbol.items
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
    for name, use in symbol.attrs.items():
        if library or not _is_opaque(obj, name, use):
            followed[name] = use
        elif walk.enter(node, f".{name}", name):
            values.link(walk, node, "", obj, asked=name)
    if reducer and custom:
        if receiver:  # the reducer answers for what the object's own methods read
            return
        node.scope = node.scope._replace(lenient=True)
    if not node.edges:
        node.say("attributes", text=type(obj).__name__)
    for name, use in followed.items():
        rule = modules.library_attribute if library else member
        if walk.link(node, f".{name}", rule, obj, name, use, bindings, name=name):
            node.facts.append(name)


def _is_opaque(obj: object, name: str, symbol: Symbol) -> bool:
    """Whether reading or assigning an attribute runs code that is not followed, and may see all of the object."""
    if symbol.stored:
        member = on_class(type(obj), name)
        described = hasattr(type(member), "__set__") and type(member) is not MemberDescriptorType
        if described or type(on_class(type(obj), "__setattr__")) is FunctionType:
            return True
    return attribute(obj, name) is OPAQUE


def member(walk: Walk, node: Node, obj: Any, name: str, symbol: Symbol, bindings: Bindings) -> None:
    found = walk.unfilled.attribute(obj, name)
    cls = obj if issubclass(type(obj), type) else type(obj)
    if issubclass(type(obj), ModuleType):
        found = submodule(obj, name) if found is MISSING else found
        walk.note_value(obj, name)
    elif (owner := owner_of(cls, name)) and named_package(str(owner.__module__)) is None:
        walk.note_value(owner, name)
    if symbol.stored:
        _link_readers(walk, node, (id(obj), name))
    else:
        walk.readers.setdefault((id(obj), name), node)
    _found(walk, node, obj, found, symbol, bindings)


def _found(walk: Walk, node: Node, obj: Any, found: Any, symbol: Symbol, bindings: Bindings) -> None:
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
