"""Knowing that a key still holds without taking it again, where it is made of nothing that can change in place."""

from types import CodeType, FunctionType
from typing import Any

from oncemap.fingerprint.calling import default_values
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import Bindings
from oncemap.fingerprint.recipe import Recipe

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})


class Constants:
    """The user's functions that a walk met and what they capture, while that is only scalars, builtins and calls."""

    def __init__(self) -> None:
        self._are_all = True
        self._functions: list[tuple[Bindings, CodeType, dict[str, Any]]] = []  # each with its defaults
        self._variables: list[tuple[Bindings, Symbol, object]] = []

    def note_function(self, bindings: Bindings, code: CodeType, defaults: dict[str, Any]) -> None:
        if defaults and not _SCALARS.issuperset(map(type, defaults.values())):
            self._are_all = False
        if self._are_all:
            self._functions.append((bindings, code, defaults))

    def note_variable(self, bindings: Bindings, symbol: Symbol, value: object, is_builtin: bool) -> None:
        is_constant = is_builtin or type(value) in _SCALARS or (type(value) is FunctionType and symbol.only_run())
        self._are_all = self._are_all and is_constant and symbol.base is None
        if self._are_all:
            self._variables.append((bindings, symbol, value))

    def still_hold(self, recipe: Recipe) -> bool:
        """Whether the recipe reaches these alone, and each name stands for the very object that it did."""
        given = (recipe.version, *recipe.options.get("arguments", {}).values())
        if not self._are_all or recipe.options.keys() - {"arguments"} or not _SCALARS.issuperset(map(type, given)):
            return False
        called = [recipe.function, *(value for _, _, value in self._variables if type(value) is FunctionType)]
        walked = {bindings.function for bindings, _, _ in self._functions}
        return (
            all(type(function) is FunctionType and function in walked for function in called)
            and all(bindings.variable(symbol) is value for bindings, symbol, value in self._variables)
            and all(_is_as_it_was(*noted) for noted in self._functions)
        )


def _is_as_it_was(bindings: Bindings, code: CodeType, defaults: dict[str, Any]) -> bool:
    found, now = bindings.analysis, default_values(bindings.function)
    reaches_more = found.imports or found.sees_globals or found.sees_locals or bindings.queries
    has_same_defaults = now.keys() == defaults.keys() and all(now[name] is defaults[name] for name in now)
    return not reaches_more and bindings.function.__code__ is code and has_same_defaults
