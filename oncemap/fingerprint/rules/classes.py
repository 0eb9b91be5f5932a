"""Classes: the user's by their bases and members, a library's by name and version."""

import functools
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from oncemap._released import name_in_keys
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import on_class
from oncemap.fingerprint.reducers import class_members
from oncemap.fingerprint.rules import functions, modules, values
from oncemap.fingerprint.tree import GENERATED
from oncemap.fingerprint.walk import Walk
from oncemap.inputs.names import is_readers_name
from oncemap.inputs.packages import ONCEMAP, PYTHON, class_package, function_package, named_package

# Where a class was written, and caches that Python and the picklers fill or rebuild.
_INCIDENTAL = {
    *("__annotate__", "__annotate_func__", "__annotations__", "__annotations_cache__", "__abstractmethods__"),
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__qualname__", "__slotnames__", "__slots__"),
    *("__static_attributes__", "__weakref__", "_abc_impl", "__classdictcell__"),
}
_DESCRIBING = {"__doc__", "__annotations__", "getdoc", "get_type_hints", "signature"}


def link(walk: Walk, node: Node, label: str, cls: type) -> None:
    """Count a class that is called or has instances. Its docstrings count only if something may read them."""
    walk.link(node, label, _class, cls, same=("class", id(cls)))


def whole(walk: Walk, node: Node, cls: type) -> None:
    link(walk, node, "", cls)
    if class_package(cls) is None:
        _describe(walk, node, cls)


def _class(walk: Walk, node: Node, cls: type) -> None:
    walk.reach.classes.append(cls)
    package = class_package(cls)
    if package:
        place = name_in_keys(cls.__qualname__) if package is ONCEMAP else (cls.__module__, cls.__qualname__)
        node.say("class", *place, text=f"class {cls.__name__}")
        walk.package(node, package)
        if package is PYTHON:
            walk.reach.modules.add(cls.__module__)
        elif is_readers_name(cls.__name__) and type(on_class(cls, "__init__")) is not FunctionType:
            walk.reach.names_native_reader = True
        if package is not ONCEMAP:
            for base in cls.__mro__[:-1]:
                modules.link_patches(walk, node, vars(base))
        return
    node.say("class", cls.__name__, len(cls.__bases__), text=f"class {cls.__name__}")
    maker = named_package(str(cls.__module__))
    if maker and maker is not PYTHON:
        walk.package(node, maker)
    for base in cls.__bases__:
        link(walk, node, f"base {base.__name__}", base)
    if type(cls) is not type:
        link(walk, node, "metaclass", type(cls))
    own = walk.unfilled.attributes(cls, vars(cls))
    members = {name: value for name, value in own.items() if type(name) is str and name not in _INCIDENTAL}
    members = class_members(cls, members)
    for name, value in sorted(members.items()):
        if type(value) not in (GetSetDescriptorType, MemberDescriptorType):
            if maker is None:
                walk.note_value(cls, name)
            if walk.link(node, f".{name}", _member, value, name=name):
                node.facts.append(name)
    values.link_members(walk, node, {"__annotations__": _hints(cls) or None})
    read_by_library = any(class_package(base) not in (None, PYTHON) for base in cls.__mro__)

    def describe() -> bool:
        if wanted := read_by_library or not walk.mentions.isdisjoint(_DESCRIBING):
            _describe(walk, node, cls, methods=not walk.mentions.isdisjoint(_DESCRIBING))
        return wanted

    def subclasses() -> bool:
        if wanted := "__subclasses__" in walk.mentions:
            below: list[type] = type.__subclasses__(cls)
            for subclass in below:
                link(walk, node, f"subclass {subclass.__name__}", subclass)
        return wanted

    walk.later(describe)
    values.link_if_mentioned(walk, node, "__slots__", vars(cls).get("__slots__"))
    walk.later(subclasses)


def _member(walk: Walk, node: Node, member: Any) -> None:
    kind = type(member)
    if kind is FunctionType:
        is_foreign = function_package(member) or member.__code__.co_filename == "<string>"
        node.text = (
            GENERATED if is_foreign and member.__name__.startswith("_") and member.__name__ != "__call__" else ""
        )
        functions.link_call(walk, node, "", member, "keywords")
        values.link_members(walk, node, {name: value for name, value in vars(member).items() if name != "__wrapped__"})
    elif kind in (staticmethod, classmethod, functools.cached_property):
        node.say(kind.__name__)
        functions.link_call(walk, node, "", member.func if hasattr(member, "func") else member.__func__, "keywords")
    elif kind is property:
        node.say("property")
        for name in ("fget", "fset", "fdel"):
            functions.link_call(walk, node, name, getattr(member, name), "positional")
    else:
        values.link(walk, node, "", member)


def _describe(walk: Walk, node: Node, cls: type, methods: bool = True) -> None:
    doc = vars(cls).get("__doc__")
    generated = type(doc) is str and doc.startswith(cls.__name__ + "(")  # a dataclass's signature, with addresses
    values.link_members(walk, node, {"__doc__": doc if type(doc) is str and not generated else None})
    for name, member in sorted(vars(cls).items(), key=lambda item: str(item[0])) if methods else ():
        if type(member) is FunctionType and name not in _INCIDENTAL:
            walk.link(node, f"description of {name}", functions.describe, member)


def _hints(cls: type) -> Any:
    if "__annotations__" in vars(cls):
        return vars(cls)["__annotations__"]
    try:
        return cls.__annotations__ if vars(cls).keys() & {"__annotate_func__", "__annotations_cache__"} else None
    except Exception:  # hints that are evaluated on demand, and name something that is not there
        return None
