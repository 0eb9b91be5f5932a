"""What an attribute or an expression would give, found without running the user's code."""

import contextlib
import functools
import os
import sys
import types
from collections.abc import Container, Iterator, Mapping
from importlib import import_module
from types import (
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from oncemap.fingerprint.code import queries
from oncemap.fingerprint.code.bytecode import Member
from oncemap.fingerprint.code.digest import analyse
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.reducers import entry_reader
from oncemap.inputs.packages import PYTHON, function_package, is_exported, module_package, named_package

MISSING: Any = type("Missing", (), {})()
OPAQUE: Any = type("Opaque", (), {})()  # only running code that is not followed would tell
LAZY_IMPORT: Any = getattr(types, "LazyImportType", None)  # from Python 3.15, what a name holds until its first use
_PLAIN_LOOKUP = ("builtins", "collections", "types", "functools", "_functools")
_PLAIN_GETTERS = ("__name__", "__qualname__", "__doc__", "__module__", "__class__", "__defaults__", "__kwdefaults__")
_PATH_FUNCTIONS = ("abspath", "dirname", "expanduser", "join", "normpath", "realpath")
PATH_METHODS = ("absolute", "as_posix", "expanduser", "joinpath", "resolve", "with_name", "with_suffix")


class Getter:
    """A property of the user's, as a method that has not been called."""

    def __init__(self, function: FunctionType, obj: object) -> None:
        self.method = MethodType(function, obj)


def owner_of(cls: type, name: str) -> type | None:
    return next((base for base in cls.__mro__ if name in base.__dict__), None)


def on_class(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def own_attributes(obj: object) -> dict[str, Any]:
    if isinstance(on_class(type(obj), "__dict__"), GetSetDescriptorType | MemberDescriptorType):
        with contextlib.suppress(AttributeError, TypeError):
            found = object.__getattribute__(obj, "__dict__")
            return found if isinstance(found, dict) else {}
    return {}


def resolved(value: Any) -> Any:
    """What a lazy import stands for, or MISSING if it fails. Any other value is given back."""
    try:
        return value.resolve() if type(value) is LAZY_IMPORT else value
    except Exception:  # the function will meet the same error, if it gets that far
        return MISSING


def global_value(names: dict[str, Any], name: str) -> Any:
    """A module's variable, or MISSING. A lazy import is bound as its first use would, so that use changes no key."""
    found = names.get(name, MISSING)
    if type(found) is LAZY_IMPORT and (found := resolved(found)) is not MISSING:
        names[name] = found
    return found


def is_path(obj: object) -> bool:
    return type(obj).__module__.startswith("pathlib") and isinstance(obj, os.PathLike)


def is_users(function: object) -> bool:
    """Whether this is a function of the user's, perhaps under a library's decorators."""
    while type(function) is FunctionType:
        if function_package(function) is None:
            return True
        function = function.__dict__.get("__wrapped__")
    return False


def is_followed(function: object) -> bool:
    """Whether a function counts by what it holds: the user's, or one that a library made, as a decorator does."""
    if type(function) is not FunctionType:
        return False
    home = function.__module__
    return is_users(function) or not (is_exported(function, home, function.__qualname__) and named_package(home))


def attribute(obj: Any, name: str, own: Mapping[str, Any] | None = None) -> Any:
    """An attribute's value, a Getter, MISSING or OPAQUE. `own` takes the place of the object's own attributes."""
    cls = type(obj)
    lookup = on_class(cls, "__getattribute__")
    if type(lookup) is not WrapperDescriptorType or lookup.__objclass__.__module__ not in _PLAIN_LOOKUP:
        return OPAQUE
    absent = MISSING if on_class(cls, "__getattr__") is MISSING and cls is not MethodType else OPAQUE
    member = on_class(cls, name)
    kind = type(member)
    if hasattr(kind, "__set__") or hasattr(kind, "__delete__"):
        plain = kind is GetSetDescriptorType and name in _PLAIN_GETTERS
        if plain or kind is MemberDescriptorType or kind.__name__ == "_tuplegetter":
            try:
                return member.__get__(obj, cls)
            except AttributeError:
                return absent
        return Getter(member.fget, obj) if kind is property and is_users(member.fget) else OPAQUE
    if issubclass(cls, type):
        if (found := on_class(obj, name)) is not MISSING:
            return _bind(found, MISSING, obj)
    elif name in (own := own_attributes(obj) if own is None else own):
        if type(own[name]) is LAZY_IMPORT and issubclass(cls, ModuleType):
            return global_value(own_attributes(obj), name)
        # A library's cached property is part of the object: it must not matter whether it has been filled.
        return OPAQUE if kind is functools.cached_property and not is_users(member.func) else own[name]
    elif issubclass(cls, ModuleType) and "__getattr__" in own:
        return OPAQUE
    if member is MISSING and absent is OPAQUE and (read := entry_reader(cls)):
        return _entry(read, obj, name)
    return absent if member is MISSING else _bind(member, obj, cls)


def _entry(read: Any, obj: object, name: str) -> Any:
    try:
        return read(obj, name)
    except KeyError:
        return MISSING
    except Exception:
        return OPAQUE


def inherited(cls: type, obj: object, name: str) -> Any:
    """The same, for `super(cls, obj).name`."""
    actual = obj if issubclass(type(obj), type) else type(obj)
    order: tuple[type, ...] = actual.__mro__  # type: ignore[attr-defined]
    later = order[order.index(cls) + 1 :] if cls in order else ()
    member = next((vars(base)[name] for base in later if name in vars(base)), OPAQUE)
    if type(member) is property:
        return Getter(member.fget, obj) if is_users(member.fget) and actual is not obj else OPAQUE  # type: ignore[arg-type]
    return OPAQUE if member is OPAQUE else _bind(member, MISSING if actual is obj else obj, actual)  # type: ignore[arg-type]


def import_or_missing(name: str) -> object:
    if name in sys.modules:
        return sys.modules[name]
    try:
        return import_module(name)
    except Exception:  # the function will meet the same error, if it gets that far
        return MISSING


def submodule(module: ModuleType, name: str) -> object:
    """What `from package import name` finds when the package has no such attribute."""
    return import_or_missing(f"{module.__name__}.{name}") if "__path__" in own_attributes(module) else MISSING


def _members(path: Member, symbol: Symbol, module: Any) -> Iterator[Member]:
    """The variables that code reads from a module of the user's, and never assigns."""
    if type(module) is not ModuleType or symbol.stored or module_package(module):
        return
    for name, member in symbol.attrs.items():
        if not member.stored and not name.startswith("__"):
            value = global_value(vars(module), name) if name in vars(module) else submodule(module, name)
            if name in vars(module):
                yield (*path, name)
                yield from _members((*path, name), member, value)


def _bind(member: Any, obj: Any, cls: type) -> Any:
    kind = type(member)
    if kind is FunctionType:
        return member if obj is MISSING else MethodType(member, obj) if is_users(member) else OPAQUE
    if kind is staticmethod:
        return member.__func__
    if kind is classmethod:
        return MethodType(member.__func__, cls) if is_users(member.__func__) else OPAQUE
    if kind is functools.cached_property and obj is not MISSING and is_users(member.func):
        return Getter(member.func, obj)
    if not hasattr(kind, "__get__"):
        return member
    if hasattr(kind, "__oncemap_key__") or kind is functools._lru_cache_wrapper:
        return member.__get__(None if obj is MISSING else obj, cls)
    return OPAQUE


class Bindings:
    """A function with the arguments that are known to be bound, in which symbols can be given their values.

    Those that are `guessed` are defaults, in whose place a caller may give something else.
    """

    def __init__(self, function: FunctionType, bound: dict[str, Any], guessed: Container[str] = ()) -> None:
        self.function, self.bound, self.guessed = function, bound, guessed
        self.origins: dict[str, tuple[Symbol, Bindings]] = {}  # of the arguments, if one call is meant
        self.caller: Bindings | None = None
        self.analysis, self.digest = analyse(function.__code__)
        self._values: dict[Symbol, Any] = {}
        self.queries = list(queries.queries(self.analysis, self.value)) if self.analysis.calls else []
        names = queries.variables(self.queries, self.analysis, function.__globals__) if self.queries else ()
        members: list[Member] = []
        for symbol in self.analysis.captured():
            if symbol.attrs:
                members += _members((symbol.kind, symbol.name), symbol, self.variable(symbol))
        if names or members:
            self.analysis, self.digest = analyse(function.__code__, names, frozenset(members))

    def assuming(self, symbol: Symbol, value: object) -> "Bindings":
        """These bindings, if an expression that cannot be worked out were to give a value."""
        bindings = Bindings(self.function, self.bound)
        bindings._values = {symbol: value}
        return bindings

    def variable(self, symbol: Symbol) -> Any:
        function: Any = self.function
        if symbol.base:
            return global_value(own_attributes(self.variable(symbol.base)), symbol.name)
        if symbol.kind == "global":
            found = global_value(function.__globals__, symbol.name)
            if type(found) is FunctionType and found.__globals__.get("__name__") == "IPython.core.interactiveshell":
                found = found.__dict__.get("__wrapped__", found)  # a notebook's `open`
            return function.__builtins__.get(symbol.name, MISSING) if found is MISSING else found
        if symbol.kind == "closure":
            with contextlib.suppress(ValueError):
                return (function.__closure__ or ())[function.__code__.co_freevars.index(symbol.name)].cell_contents
            return MISSING
        return self.bound.get(symbol.name, MISSING) if self.analysis.parameters.get(symbol.name) is symbol else MISSING

    def value(self, symbol: Symbol | None) -> Any:
        """What an expression gives, if it is made of constants, settings and path arithmetic. Else MISSING."""
        if symbol is None or (symbol.stored and symbol not in self._values):
            return MISSING
        if symbol not in self._values:
            try:
                found = self._evaluate(symbol)
            except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError):
                found = MISSING
            self._values[symbol] = MISSING if found is OPAQUE or type(found) is Getter else found
        return self._values[symbol]

    def _evaluate(self, symbol: Symbol) -> Any:
        if symbol.kind == "const":
            return symbol.name
        if symbol.kind in ("global", "closure", "parameter"):
            return self.variable(symbol)
        if symbol.kind == "import":
            name, level, members = symbol.name
            module = sys.modules.get(name if members else name.partition(".")[0])
            return module if module and not level and module_package(module) in (PYTHON, None) else MISSING
        if symbol.kind == "attr":
            base = self.value(symbol.base)
            if symbol.name in _pure_attributes(base):
                return getattr(base, symbol.name)
            return MISSING if base is MISSING else attribute(base, symbol.name)
        args = [self.value(arg) for arg in symbol.args]
        if symbol.keywords or not all(type(arg) in (str, int) or is_path(arg) for arg in args):
            return MISSING
        if symbol.kind == "op":
            return _operate(symbol.name, args)
        base = self.value(symbol.base)
        if symbol.kind == "item":
            plain = type(base) in (dict, list, tuple) or type(base).__name__ == "_PathParents" or base is os.environ
            return base[args[0]] if plain else MISSING
        method = symbol.base and symbol.base.kind == "attr" and symbol.base.base
        pure = method and symbol.called() in _pure_attributes(self.value(method))
        return base(*args) if symbol.kind == "call" and (pure or _makes_paths(base)) else MISSING


def _pure_attributes(obj: object) -> tuple[str, ...]:
    """What can be read from a value, and called, without running the user's code or changing anything."""
    if is_path(obj):
        return ("parent", "parents", *PATH_METHODS)
    if type(obj) is type and obj.__module__.startswith("pathlib"):
        return ("cwd", "home")
    return ("get",) if type(obj) is dict or obj is os.environ else ("format",) if type(obj) is str else ()


def _operate(name: str, args: list[Any]) -> Any:
    if name in ("concat", "format"):
        return "".join(map(str, args))
    if name == "/" and any(map(is_path, args)):
        return args[0] / args[1]
    if name == "%" and type(args[0]) is str:
        return args[0] % args[1]
    return args[0] + args[1] if name == "+" else args[0] | args[1] if name == "|" else MISSING


def _makes_paths(function: Any) -> bool:
    if type(function) is type:
        return function is str or function.__module__.startswith("pathlib")
    known = (os.fspath, os.getcwd, os.getenv, *(getattr(os.path, name) for name in _PATH_FUNCTIONS))
    return any(function is each for each in known)
