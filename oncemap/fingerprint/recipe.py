"""A function together with the options that shape its key."""

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NoReturn

from oncemap._errors import InputError

Names = str | Iterable[str]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Recipe:
    """A function that is only called, and its options. It may stand anywhere in a key: a reducer can return one.

    The options `fn_kwargs` and `arguments` are dicts of arguments for the function, by name.
    """

    __slots__ = ("depends_on", "function", "ignore", "options", "version")
    function: Any
    options: Mapping[str, Any]
    ignore: tuple[str, ...]
    depends_on: tuple[str, ...]
    version: object

    def __init__(
        self,
        function: Any,
        options: Mapping[str, Any] | None = None,
        ignore: Names = (),
        depends_on: Paths = (),
        version: object = None,
    ) -> None:
        names, paths = entries_of("ignore", ignore), entries_of("depends_on", depends_on)
        self._assign(function, dict(options or {}), names, paths, version)

    def _assign(
        self, function: Any, options: dict[str, Any], ignore: Names, depends_on: Paths, version: object
    ) -> None:
        assign = super().__setattr__
        assign("function", function)
        assign("options", MappingProxyType(options))
        assign("ignore", ignore)
        assign("depends_on", depends_on)
        assign("version", version)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Recipe cannot be changed")

    def of(self, function: Any, **options: Any) -> "Recipe":
        """Another function, with the same `ignore`, `depends_on` and `version`."""
        other = object.__new__(Recipe)  # its entries need no second check
        other._assign(function, options, self.ignore, self.depends_on, self.version)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self.function, dict(self.options), self.ignore, self.depends_on, self.version)


def entries_of(option: str, given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    entries = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    found = tuple(os.fspath(entry) if isinstance(entry, os.PathLike) else entry for entry in entries)
    for entry in found:
        if not isinstance(entry, str) or not entry:
            what = 'names, such as ignore=["client"]' if option == "ignore" else "paths, globs or URLs"
            raise InputError(f"{option} takes {what}, not {'an empty string' if entry == '' else type(entry).__name__}")
    return tuple(sorted(found)) if isinstance(given, set | frozenset) else found
