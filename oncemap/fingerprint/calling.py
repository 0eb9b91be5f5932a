"""What a call runs, and which parameter each of its arguments becomes."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from oncemap.fingerprint.code import queries
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings, attribute, is_followed, is_users
from oncemap.fingerprint.premises import Premise, premises
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers import find
from oncemap.inputs.packages import ONCEMAP, class_package, function_package


def unwrap(
    obj: Any, on_cache: Callable[[Any], None] | None = None
) -> tuple[Any, tuple[Any, ...], dict[str, Any], bool]:
    """What calling an object calls, the arguments that come bound to it, and whether the first is its `self`."""
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    receiver = False
    while True:
        cls = type(obj)
        if cls is MethodType and (type(obj.__func__) is not FunctionType or is_users(obj.__func__)):
            obj, args, receiver = obj.__func__, (obj.__self__, *args), True
        elif cls is functools.partial:
            obj, args, keywords, receiver = obj.func, (*obj.args, *args), obj.keywords | keywords, False
        elif cls is functools._lru_cache_wrapper and is_followed(obj.__wrapped__):
            if on_cache:
                on_cache(obj)
            obj = obj.__wrapped__
        elif cls is staticmethod:
            obj = obj.__func__
        elif cls is FunctionType or cls is Recipe or issubclass(cls, type):
            return obj, args, keywords, receiver
        elif hasattr(cls, "__oncemap_key__") and class_package(cls) is ONCEMAP and not args and not keywords:
            found = obj.__oncemap_key__()
            return found if type(found) is Recipe else obj, args, keywords, receiver
        else:
            call = attribute(obj, "__call__")
            if type(call) is not MethodType or call.__self__ is not obj or find(cls)[0]:
                return obj, args, keywords, receiver
            obj = call


def default_values(function: FunctionType) -> dict[str, Any]:
    if not function.__defaults__ and not function.__kwdefaults__:
        return {}
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    last = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    keyword_only = function.__code__.co_varnames[len(names) :][: function.__code__.co_kwonlyargcount]
    given = function.__kwdefaults__ or {}
    return dict(reversed(list(last))) | {name: given[name] for name in keyword_only if name in given}


class Site(NamedTuple):
    """A value in the code of one function."""

    symbol: Symbol
    bindings: Bindings


class Handed(NamedTuple):
    """The parameters that a value becomes, for as long as the premises hold."""

    parameters: list[Site]
    premises: list[Premise]


def handed(symbol: Symbol, call: Symbol, bindings: Bindings, value: object = MISSING) -> Handed | None:
    """Where an argument goes, if the callee is certain, is the user's, and takes it by a parameter of its own."""
    if call.base is None or call.name == "spread" or (relied_on := premises(call.base, bindings)) is None:
        return None
    function, before, keywords, _ = unwrap(bindings.value(call.base))
    if type(function) is not FunctionType or function_package(function) or _is_running(function, bindings):
        return None
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    named = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
    given = dict(zip(positional[len(before) :], call.args, strict=False))
    given |= {name: argument for name, argument in call.keywords.items() if name in named}
    names = [name for name, argument in given.items() if argument is symbol]
    if len(names) != [*call.args, *call.keywords.values()].count(symbol):
        return None

    bound = default_values(function) | {name: it for name, it in keywords.items() if name in named}
    bound |= dict(zip(positional, before, strict=False))
    for name, argument in given.items():
        bound[name] = MISSING if premises(argument, bindings) is None else bindings.value(argument)
    callee = Bindings(function, bound | dict.fromkeys(names, value))
    callee.caller, callee.origins = bindings, {name: (argument, bindings) for name, argument in given.items()}
    if queries.has_unknown_text(callee.analysis, callee.value):  # it may name any parameter
        return None
    parameters = [Site(callee.analysis.parameters[name], callee) for name in names]
    return Handed(parameters, [*relied_on, Premise(name="f_locals")])


def is_users_call(call: Symbol, bindings: Bindings) -> bool:
    """Whether the callee is known to be the user's, so that its name says nothing of what it does."""
    callee = unwrap(bindings.value(call.base))[0]
    if issubclass(type(callee), type):
        return class_package(callee) is None
    return is_users(callee) or type(callee) is Recipe


def _is_running(function: FunctionType, bindings: Bindings | None) -> bool:
    while bindings and bindings.function is not function:
        bindings = bindings.caller
    return bindings is not None
