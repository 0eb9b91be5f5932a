"""Which of some slots a symbol may stand for. It goes by names, unless a value is known."""

from collections.abc import Iterable

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings
from oncemap.fingerprint.slots.tables import Slot, SlotId, Table, store_of

SlotIds = frozenset[SlotId]
NONE: SlotIds = frozenset()


class Finder:
    """A dict goes by the names that it is held under in the other `tables`."""

    def __init__(self, slots: list[Slot], tables: Iterable[Table]) -> None:
        self.by_id = {slot.id: slot for slot in slots}
        self._named: dict[str, list[Slot]] = {}
        self._in_dicts: dict[str, list[Slot]] = {}
        entries = [slot for slot in slots if slot.table.is_dict]
        for slot in slots:
            if not slot.table.is_dict:
                self._named.setdefault(slot.name, []).append(slot)
        for table in tables if entries else ():
            for name, value in () if table.is_dict else table.contents().items():
                if inside := [slot for slot in entries if slot.table.store is value]:
                    self._in_dicts.setdefault(name, []).extend(inside)
        self.names = {*self._named, *self._in_dicts}

    def named(self, names: Iterable[str]) -> SlotIds:
        groups = (group for name in names for group in (self._named.get(name, ()), self._in_dicts.get(name, ())))
        return frozenset(slot.id for group in groups for slot in group)

    def of(self, symbol: Symbol, bindings: Bindings) -> SlotIds:
        if symbol.kind in ("global", "closure"):
            slots = self._named.get(symbol.name, ())
            return frozenset(slot.id for slot in slots if slot.table.store is _store(symbol, bindings))
        if symbol.base is None:
            return NONE
        if symbol.kind == "attr":
            return self._of_attribute(symbol.base, symbol.name, bindings)
        if symbol.kind == "item":
            return self.in_dict(symbol.base, bindings)
        if symbol.kind != "call":
            return NONE
        if symbol.base.is_global("getattr", "hasattr") and len(symbol.args) > 1 and symbol.args[1].kind == "const":
            return self._of_attribute(symbol.args[0], symbol.args[1].name, bindings)
        is_get = symbol.called() == "get" and len(symbol.args) == 1
        return self.in_dict(symbol.base.base, bindings) if is_get and symbol.base.base else NONE

    def in_dict(self, symbol: Symbol, bindings: Bindings) -> SlotIds:
        """The slots that are entries of the dict which a symbol may stand for."""
        slots = self._in_dicts.get(symbol.name, []) if symbol.kind in ("global", "closure", "attr") else []
        value = bindings.value(symbol) if slots else MISSING
        return frozenset(slot.id for slot in slots if value is MISSING or value is slot.table.store)

    def _of_attribute(self, holder: Symbol, name: object, bindings: Bindings) -> SlotIds:
        slots = self._named.get(name, []) if type(name) is str else []
        return frozenset(slot.id for slot in slots if _may_hold(holder, slot, bindings))


def is_self(symbol: Symbol, bindings: Bindings) -> bool:
    first = next(iter(bindings.analysis.parameters.values()), None)
    return symbol is first and symbol.name in ("self", "cls") and not symbol.stored


def _store(symbol: Symbol, bindings: Bindings) -> object:
    function = bindings.function
    if symbol.base:
        return store_of(bindings.variable(symbol.base))
    if symbol.kind == "global":
        return function.__globals__
    return (function.__closure__ or ())[function.__code__.co_freevars.index(symbol.name)]


def _may_hold(holder: Symbol, slot: Slot, bindings: Bindings) -> bool:
    value, owner = bindings.value(holder), slot.table.owner
    if value is not MISSING:
        classes = (value if isinstance(value, type) else type(value)).__mro__
        return store_of(value) is slot.table.store or any(cls is slot.table.store for cls in classes)
    if is_self(holder, bindings) and not isinstance(owner, type):
        home = bindings.function.__qualname__.rpartition(".")[0]
        return any(cls.__qualname__ == home for cls in type(owner).__mro__)
    return True
