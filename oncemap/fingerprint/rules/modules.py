"""Modules and imports, and what belongs to an installed library."""

import functools
import importlib
import os
import sys
import warnings
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from oncemap._released import name_in_keys
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.generators import is_generator_class
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import (
    MISSING,
    OPAQUE,
    Bindings,
    attribute,
    global_value,
    import_or_missing,
    is_path,
    own_attributes,
    submodule,
)
from oncemap.fingerprint.reducers import find
from oncemap.fingerprint.reducers.parts import nothing
from oncemap.fingerprint.rules import narrowing, values
from oncemap.fingerprint.walk import Walk
from oncemap.inputs.packages import (
    ONCEMAP,
    PYTHON,
    class_package,
    function_package,
    importable_package,
    is_library,
    module_package,
    named_package,
)

_NOTEBOOK = ("In", "Out", "exit", "get_ipython", "open", "quit", "_dh", "_ih", "_oh")
_DATA = (dict, list, tuple, set, frozenset, FunctionType, functools.partial, functools._lru_cache_wrapper)
_PATCHES = {FunctionType, MethodType, staticmethod, classmethod, property, functools.partial}
# Debuggers, notebooks and test runners put their own functions in these.
_HOOKED = ("builtins", "sys", "threading", "warnings")


def whole(walk: Walk, node: Node, module: ModuleType) -> None:
    names = own_attributes(module)
    if module_package(module):
        installed(walk, node, module, names["__name__"], "")
    else:
        namespace(walk, node, names, module)


def namespace(walk: Walk, node: Node, names: dict[str, Any], module: ModuleType | None) -> None:
    """Everything that a module of the user's defines."""
    node.say("module")
    notebook = "get_ipython" in names
    members = {}
    for name in sorted(names):
        is_dunder = name.startswith("__") and name.endswith("__")
        special = is_dunder and name not in ("__getattr__", "__all__", "__version__")
        history = notebook and (name in _NOTEBOOK or (name[0] == "_" and not name.strip("_i0123456789")))
        if not special and not history and name.isidentifier():
            members[name] = global_value(names, name)
            if module:
                walk.note_value(module, name)
    values.link_members(walk, node, members, variables=True)
    values.link_if_mentioned(walk, node, "__doc__", names.get("__doc__"), "getdoc")


def installed(walk: Walk, node: Node, obj: object, home: object, name: str) -> None:
    """Something that a library defines: its name, the version, and the user's patches to its module."""
    home = home if isinstance(home, str) else ""
    kind = "module" if not name else "function" if callable(obj) else "value"
    package = (function_package(obj) if type(obj) is FunctionType else None) or named_package(home)
    if package is ONCEMAP and home.startswith("datasets."):  # our patch counts as the method that it stands in for
        package = named_package(home)
    if package is ONCEMAP:
        node.say(kind, *name_in_keys(name), text=f"{kind} oncemap.{name}".rstrip("."))
        return
    node.say(kind, home if package else None, name, text=f"{kind} {home}.{name}".rstrip("."))
    module = sys.modules.get(home)
    if package:
        walk.package(node, package)
        if package is PYTHON:
            walk.reach.modules.add(home.lstrip("_"))
        if home not in _HOOKED and isinstance(module, ModuleType):
            walk.link(node, "", _patches, own_attributes(module), same=("patches", home))
    elif (file := own_attributes(module).get("__file__") or "").endswith((".so", ".pyd")):  # the user's extension
        node.facts.append(walk.state_of("content", file))
    if type(obj) is FunctionType and "dispatch" in vars(obj):  # functools.singledispatch
        added = [(cls, branch) for cls, branch in vars(obj).get("registry", {}).items() if _is_patch(branch)]
        values.link(walk, node, "registry", added)


def _patches(walk: Walk, node: Node, names: dict[str, Any]) -> None:
    node.say("patches", text="")
    link_patches(walk, node, names)
    top = str(names.get("__name__")).partition(".")[0]
    for name, cls in sorted((name, value) for name, value in list(names.items()) if issubclass(type(value), type)):
        # The module's functions may make any of its classes. There are many, so only plain methods are looked at.
        methods = [item for item in list(vars(cls).items()) if type(item[1]) is FunctionType]
        added = {f"{name}.{key}": it for key, it in methods if not str(it.__globals__.get("__name__")).startswith(top)}
        if added and class_package(cls):
            link_patches(walk, node, added)


def link_patches(walk: Walk, node: Node, names: Mapping[str, Any]) -> None:
    """Count the functions that the user has put in a library's module or class."""
    patches = {name: value for name, value in list(names.items()) if type(value) in _PATCHES and _is_patch(value)}
    values.link_members(walk, node, dict(sorted(patches.items())))


def _is_patch(value: Any) -> bool:
    if type(value) is not FunctionType:
        inner = "fget" if type(value) is property else "func" if type(value) is functools.partial else "__func__"
        return type(value) in _PATCHES and _is_patch(getattr(value, inner))
    if function_package(value):
        return _is_patch(value.__dict__.get("__wrapped__"))
    return value.__globals__.get("__name__") in sys.modules  # else a library generated it from text


def is_builtin(value: Any, name: str) -> bool:
    plain = type(value) in (type, BuiltinFunctionType) and value.__module__ in ("builtins", "io", "_io")
    return plain and value.__name__ == name and name != "__import__"


def library_attribute(walk: Walk, node: Node, owner: Any, name: str, symbol: Symbol, bindings: Bindings) -> None:
    """Something read from a library's module. Its own objects count by name: they hold its running state."""
    value = attribute(owner, name)
    if issubclass(type(owner), ModuleType) and (value is OPAQUE or value is MISSING):
        value = _load(owner, name)
    node.scope = node.scope._replace(lenient=node.scope.lenient or type(value) in (dict, list, set))
    if value is OPAQUE or value is MISSING or (owner is sys and name in ("path", "stdout", "stderr")):
        node.say("library value")
    elif _is_data(value):
        narrowing.used(walk, node, value, symbol, bindings)
    else:
        own = getattr(value, "__name__", None) if type(value) in (MethodType, BuiltinFunctionType) else None
        node.say("library value", own)
        if type(value) is MethodType and isinstance(owner, ModuleType) and _holds_settings(value.__self__):
            walk.reach.library_objects[f"{owner.__name__}.{name}.__self__"] = value.__self__
        for inner, member in symbol.attrs.items() if owner is not sys else ():
            walk.link(node, f".{inner}", library_attribute, value, inner, member, bindings, name=inner)


def _holds_settings(obj: object) -> bool:
    """Whether a library's object is its way to keep what users set, as ``jieba.dt`` is behind ``jieba.cut``."""
    cls = type(obj)
    is_plain = not issubclass(cls, type) and not is_generator_class(cls) and find(cls)[0] is not nothing
    return is_plain and is_library(cls.__module__)


def _is_data(value: Any) -> bool:
    cls = type(value)
    if cls in values.SCALARS or cls in _DATA or issubclass(cls, type | ModuleType) or is_path(value):
        return True
    if cls is BuiltinFunctionType:
        return value.__self__ is None or isinstance(value.__self__, ModuleType)
    return value is os.environ or _is_patch(value) or class_package(cls) is None or cls.__module__ == "unittest.mock"


def _load(module: ModuleType, name: str) -> object:
    """An attribute that a library makes on first use. The key must not depend on whether that has happened."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return getattr(module, name)
        except Exception:
            return submodule(module, name)


def imported(walk: Walk, node: Node, symbol: Symbol, bindings: Bindings) -> None:
    """An import inside a function. The user's modules are imported now; a library is left for the function to load."""
    name, level, members = symbol.name
    if level:
        above = bindings.function.__globals__.get("__package__") or ""
        name = ".".join(filter(None, [above.rsplit(".", level - 1)[0], name]))
    added = [bindings.value(call.args[-1]) for call in bindings.analysis.calls if _extends_path(call, bindings)]
    added = [os.fspath(folder) for folder in added if type(folder) is str or is_path(folder)]
    sys.path[:0] = added  # as the function will, before it imports
    try:
        _link_module(walk, node, name, name if members or level else name.partition(".")[0], symbol, bindings)
    finally:
        for folder in added:
            sys.path.remove(folder)


def _extends_path(call: Symbol, bindings: Bindings) -> bool:
    owner = call.base and call.base.base
    return call.called() in ("append", "insert") and bool(call.args) and bindings.value(owner) is sys.path


def _link_module(walk: Walk, node: Node, name: str, bound: str, symbol: Symbol, bindings: Bindings) -> None:
    package = importable_package(name)
    if package is None and symbol.attrs and not own_attributes(import_or_missing(name)).get("__file__"):
        packages = (importable_package(f"{name}.{member}") for member in symbol.attrs)  # in a namespace package
        package = next(filter(None, packages), None)
    if package and package is not PYTHON:
        node.say("module", name)
        walk.package(node, package, loaded=False)
        _link_loaded_patches(walk, node, sys.modules.get(bound), symbol)
    elif import_or_missing(name) is MISSING:
        node.say("missing module")
    else:
        narrowing.used(walk, node, sys.modules[bound], symbol, bindings)


def _link_loaded_patches(walk: Walk, node: Node, owner: object, symbol: Symbol) -> None:
    for name, member in symbol.attrs.items():
        value = own_attributes(owner).get(name)
        if _is_patch(value):
            values.link_members(walk, node, {name: value})
        elif isinstance(value, ModuleType):
            _link_loaded_patches(walk, node, value, member)


def link_loader(walk: Walk, node: Node, obj: object, symbol: Symbol, bindings: Bindings) -> bool:
    """Follow `import_module(NAME)`, `__import__(NAME)` and `sys.modules[NAME]`. False for any other object."""
    if obj is sys.modules:
        loads = [*symbol.items.values(), *symbol.attrs.get("get", Symbol("")).calls()]
    elif obj is importlib.import_module or obj is __import__:
        loads = symbol.calls()
    else:
        return False
    node.say("modules")
    for number, load in enumerate(loads):
        name = bindings.value(load.args[0]) if load.args else MISSING
        if type(name) is str and name.startswith(".") and len(load.args) > 1:
            above = bindings.value(load.args[1])
            name = above + name if type(above) is str else MISSING
        if type(name) is str:
            bound = name.partition(".")[0] if obj is __import__ and len(load.args) < 4 and not load.keywords else name
            walk.link(node, f"module {number + 1}", _link_module, name, bound, load, bindings)
        elif load.loaded:
            walk.refuse(node, obj, "loads a module by a computed name, so the code that it runs is not known")
    return True
