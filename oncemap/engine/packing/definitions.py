"""The classes and functions that a stored value refers to, and finding them again as they were."""

import sys
from contextlib import suppress
from importlib import import_module
from types import FunctionType
from typing import Any

from oncemap._lazy import lazy
from oncemap.engine.packing.plain import Unloadable, Unstorable, loaded
from oncemap.fingerprint import Reach, Recipe, loose_key


class Definitions:
    """One that is in the step's key counts already, and goes by its bare name, wherever it was defined.

    Any other goes by its module and name, with a digest that must still be the same.
    """

    def __init__(self, reach: Reach, ignore: tuple[str, ...] = ()) -> None:
        self._reach, self._ignore = reach, ignore
        self._found: dict[tuple[str, ...], Any] = {}
        self._references: dict[int, list[str]] = {}

    @lazy
    def _keyed(self) -> dict[str, Any]:
        """A name that several share stands for none of them. A key lacks a function's name, so its code is added."""
        classes = [(cls.__name__, cls) for cls in self._reach.classes]
        functions = [(f"{it.function.__name__} #{it.digest.hex()[:8]}", it.function) for it in self._reach.functions]
        by_name: dict[str, Any] = {}
        for name, definition in classes + functions:
            if by_name.setdefault(name, definition) is not definition:
                by_name[name] = None
        return by_name

    def reference(self, definition: Any) -> list[str]:
        if id(definition) not in self._references:
            self._references[id(definition)] = self._new_reference(definition)
        return self._references[id(definition)]

    def _new_reference(self, definition: Any) -> list[str]:
        for name, keyed in self._keyed.items():
            if keyed is definition:
                return [name]
        module, name = definition.__module__, definition.__qualname__
        if loaded(module, name) is not definition:
            raise Unstorable(f" needs {module}.{name}, which cannot be found by its name. Define it at a module's top")
        return [module, name, self._digest(definition)]

    def find(self, reference: list[str], may_import: bool = False) -> Any:
        if (parts := tuple(reference)) not in self._found:
            self._found[parts] = self._in_key(*parts) if len(parts) == 1 else self._in_module(may_import, *parts)
        return self._found[parts]

    def _in_key(self, name: str) -> Any:
        if (found := self._keyed.get(name)) is None:
            raise Unloadable(f"needs {name}, which the function no longer uses")
        return found

    def _in_module(self, may_import: bool, module: str, name: str, digest: str) -> Any:
        if may_import and module not in sys.modules:
            with suppress(ImportError):
                import_module(module)
        if (found := loaded(module, name)) is None:
            raise Unloadable(f"needs {module}.{name}, which is not loaded. Import it before the call")
        if not issubclass(type(found), type | FunctionType) or self._digest(found) != digest:
            raise Unloadable(f"needs {module}.{name}, which has changed")
        return found

    def _digest(self, definition: Any) -> str:
        return loose_key(Recipe(definition, ignore=self._ignore))[0]
