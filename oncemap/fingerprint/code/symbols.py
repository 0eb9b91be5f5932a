"""The values that a function's code names, each with a record of what the code does with it."""

from typing import Any

_ACCUMULATING = ("+", "+=", "-", "-=", "|", "|=")
_APPLIERS = ("filter", "map", "max", "min", "sorted")


class Symbol:
    """A value in the code: a variable, a constant, or the result of an attribute, item, call or operator.

    A use is one of: call, pass (as an argument), operand, index (as a key), contains, compare, none (a test for
    None), iterate, store, return and escape. Attributes and items that are read or assigned are symbols of their own.
    A global with a `base` is one of another module, which is loaded through that.
    """

    __slots__ = (
        *("args", "attrs", "base", "elements", "items", "keywords", "kind", "loaded", "made", "name", "sources"),
        *("stored", "uses"),
    )

    def __init__(self, kind: str, name: Any = None, base: "Symbol | None" = None, args: "list[Symbol] | None" = None):
        self.kind, self.name, self.base, self.args = kind, name, base, args or []
        self.keywords: dict[str, Symbol] = {}
        self.attrs: dict[str, Symbol] = {}
        self.items: dict[object, Symbol] = {}
        self.elements: list[Symbol] = []  # what each loop over it gives
        self.uses: list[tuple[str, Symbol]] = []  # how, and the call, operator, key or target concerned
        self.sources: list[Symbol] = []  # what is assigned to a variable
        self.loaded = self.stored = False
        self.made = ""  # for an unknown value: the instruction that made it from its `args`, if one did

    def escape(self) -> None:
        self.loaded = True
        self.uses.append(("escape", self))

    def attr(self, name: str) -> "Symbol":
        return self.attrs.setdefault(name, Symbol("attr", name, self))

    def item(self, key: "Symbol") -> "Symbol":
        key.uses.append(("index", self))
        known = key.kind == "const" and type(key.name) in (str, int)
        return self.items.setdefault(key.name if known else key, Symbol("item", None, self, [key]))

    def is_global(self, *names: str) -> bool:
        return self.kind == "global" and self.base is None and self.name in names

    def dotted(self) -> str:
        """A variable's name, with the modules that it is loaded through."""
        return f"{self.base.dotted()}.{self.name}" if self.base else str(self.name)

    def hows(self) -> set[str]:
        """The kinds of use, apart from attributes and items. `update` is `x += ...` whose result nothing reads."""
        return {"update" if how == "operand" and other.accumulates(self) else how for how, other in self.uses}

    def accumulates(self, target: "Symbol") -> bool:
        if self.name not in _ACCUMULATING or self.attrs or self.items:
            return False
        return set(self.uses) == {("store", target)}

    def calls(self) -> "list[Symbol]":
        return [call for how, call in self.uses if how == "call"]

    def only_called(self) -> bool:
        return not self.attrs and not self.items and self.hows() == {"call"}

    def only_run(self) -> bool:
        """Whether a function is only called, by this code or by a builtin such as `map` or `sorted`."""
        takers = [call.base for how, call in self.uses if how == "pass" and call.base]
        applied = all(taker.is_global(*_APPLIERS) for taker in takers)
        return applied and not self.attrs and not self.items and bool(self.uses) and self.hows() <= {"call", "pass"}

    def called(self) -> str:
        """The name by which a call names its function or method, if it has one."""
        return self.base.name if self.base and self.base.kind != "const" and type(self.base.name) is str else ""

    def by_keyword(self) -> bool:
        return any(call.keywords or call.name == "spread" for call in self.calls())
