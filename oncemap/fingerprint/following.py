"""Following a value into the user's helpers, `super()` and `getattr`, to all the places that use it."""

import copy
from types import FunctionType, ModuleType
from typing import Any

from oncemap.fingerprint.calling import Site, handed
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, OPAQUE, Bindings, inherited, on_class, own_attributes
from oncemap.fingerprint.premises import Premise, premises
from oncemap.fingerprint.reducers import entry_reader, find
from oncemap.inputs.packages import module_package

_MOST_SITES = 200


class Flow:
    """All the uses of one value, for as long as the premises hold. A site lacks the uses that were followed."""

    def __init__(self, obj: Any) -> None:
        self._obj = obj
        self.sites: list[Site] = []
        self.inherited: list[tuple[Any, Site]] = []  # what `super()` finds, and the use of that
        self.premises: list[Premise] = []
        self.pending: list[Site] = []

    def visit(self, symbol: Symbol, bindings: Bindings) -> bool:
        """Take in the uses of one symbol, and say whether any was followed."""
        rest = copy.copy(symbol)
        rest.uses = [(how, other) for how, other in symbol.uses if not self._follows(how, symbol, other, bindings)]
        if entry_reader(type(self._obj)):
            self._take_entries(rest, bindings)
        is_same = (rest.uses, rest.items, rest.attrs) == (symbol.uses, symbol.items, symbol.attrs)
        if rest.uses or rest.items or rest.attrs:
            self.sites.append(Site(symbol if is_same else rest, bindings))
        return not is_same

    def _follows(self, how: str, symbol: Symbol, other: Symbol, bindings: Bindings) -> bool:
        if how == "contains" and entry_reader(type(self._obj)):
            return self._reads_entry(other, _any_use(), bindings)
        if how != "pass" or other.base is None:
            return how == "none"
        callee = bindings.value(other.base)
        if callee is getattr or callee is hasattr:
            is_subject = other.args.count(symbol) == 1 and other.args[0] is symbol and len(other.args) > 1
            return is_subject and self._reads(other.args[1], other if callee is getattr else _any_use(), bindings)
        if callee is super:
            return self._inherits(symbol, other, bindings)
        if found := handed(symbol, other, bindings, self._obj):
            self.pending += found.parameters
            self.premises += found.premises
        return found is not None

    def _reads(self, name: Symbol, use: Symbol, bindings: Bindings) -> bool:
        """Count a read of an attribute, if its name is certain."""
        relied_on = premises(name, bindings)
        if relied_on is None or type(bindings.value(name)) is not str:
            return False
        subject = Symbol("unknown")
        subject.loaded, subject.attrs = True, {bindings.value(name): use}
        self.sites.append(Site(subject, bindings))
        self.premises += relied_on
        return True

    def _take_entries(self, symbol: Symbol, bindings: Bindings) -> None:
        """Where entries are attributes too, `config["a"]` and `config.get("a")` read what `config.a` does."""
        symbol.items = {
            key: item
            for key, item in symbol.items.items()
            if item.stored or not self._reads_entry(item.args[0], item, bindings)
        }
        get = symbol.attrs.get("get")
        if (
            get
            and get.only_called()
            and all(it.args and self._reads_entry(it.args[0], it, bindings) for it in get.calls())
        ):
            symbol.attrs = {name: use for name, use in symbol.attrs.items() if use is not get}

    def _reads_entry(self, key: Symbol, use: Symbol, bindings: Bindings) -> bool:
        name = bindings.value(key)
        is_hidden = name in own_attributes(self._obj) or on_class(type(self._obj), name) is not MISSING
        return type(name) is str and not is_hidden and self._reads(key, use, bindings)

    def _inherits(self, symbol: Symbol, call: Symbol, bindings: Bindings) -> bool:
        if len(call.args) != 2 or call.uses or call.items:
            return False
        cls, obj = map(bindings.value, call.args)
        relied_on = premises(call.args[0], bindings)
        if relied_on is None or obj is MISSING or not issubclass(type(cls), type):
            return False
        found = [(inherited(cls, obj, name), Site(use, bindings)) for name, use in call.attrs.items()]
        if any(member is OPAQUE or site.symbol.stored for member, site in found):
            return False
        if symbol is call.args[1]:  # the class only says where to look
            self.inherited += found
            self.premises += relied_on
        return True


def _any_use() -> Symbol:
    symbol = Symbol("unknown")
    symbol.escape()
    return symbol


def follow(obj: Any, symbol: Symbol, bindings: Bindings) -> Flow | None:
    """None, if the uses of the symbol itself are all that is known."""
    is_librarys = issubclass(type(obj), ModuleType) and module_package(obj)
    if type(obj) is FunctionType or is_librarys or find(type(obj))[1]:
        return None
    flow = Flow(obj)
    if not flow.visit(symbol, bindings):
        return None
    for site in flow.pending:
        if len(flow.pending) > _MOST_SITES:
            return None
        flow.visit(*site)
    return flow
