"""The tables that a walk reads values from: modules, objects, classes, cells and dicts."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import CellType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, attribute, own_attributes, owner_of
from oncemap.inputs.input import Input

_MOST_ENTRIES = 64  # a larger dict is data
SlotId = tuple[int, Hashable]  # the identity of a table, and a name or key in it


class Table(NamedTuple):
    store: Any  # a dict, a class or a cell
    owner: object  # whose attributes these are, if they are any object's
    names: set[str] | None  # those that were read, unless all were
    is_dict: bool = False  # whether code reads it by keys, rather than by names

    def contents(self) -> dict[Any, Any]:
        if type(self.store) is CellType:
            with suppress(ValueError):
                return dict.fromkeys(self.names or (), self.store.cell_contents)
            return {}
        held = self.store if isinstance(self.store, dict) else vars(self.store)
        return dict(held) if self.names is None else {name: held[name] for name in self.names if name in held}


class Slot(NamedTuple):
    table: Table
    name: Any
    empty: object  # what it held, or MISSING

    @property
    def id(self) -> SlotId:
        return id(self.table.store), self.name

    @property
    def is_on_instance(self) -> bool:
        return self.table.owner is not None and not isinstance(self.table.owner, type | ModuleType)

    @property
    def value(self) -> Any:
        return self.table.contents().get(self.name, MISSING)


class Fill(NamedTuple):
    """It does not hold the value, which the user may want to let go of."""

    id: SlotId
    empty: object
    digest: str  # of the value
    basis: str  # a digest of the code that filled it, with all that this uses
    weights: str = ""  # of its bulk data, if the rest may show the rank that it was loaded for
    inputs: tuple[Input, ...] = ()  # what may have been read for it


Fills = Mapping[SlotId, Fill]


def by_id(fills: Iterable[Fill]) -> Fills:
    return {fill.id: fill for fill in fills}


def store_of(obj: object) -> Any:
    return obj if issubclass(type(obj), type) else own_attributes(obj)


def filled_since(before: dict[Any, Any], table: Table) -> Iterator[Slot]:
    for name, value in table.contents().items():
        earlier = before.get(name, MISSING)
        if value is not earlier and _is_empty(earlier):
            yield Slot(table, name, earlier)


def _is_empty(value: object) -> bool:
    return value is MISSING or (type(value) in (NoneType, bool, dict, list, set, tuple) and not value)


class Unfilled:
    """How a walk reads values: as they were before some fills. It notes each table, and each fill that it meets."""

    def __init__(self, fills: Fills, tables: dict[int, Table], met: list[Fill]) -> None:
        self._tables, self._met = tables, met
        self._fills: dict[int, list[Fill]] = {}
        for fill in list(fills.values()):
            self._fills.setdefault(fill.id[0], []).append(fill)

    def variable(self, function: FunctionType, symbol: Symbol, value: object) -> object:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        store = cells[symbol.name] if symbol.kind == "closure" else function.__globals__
        return self._view(store, None, {symbol.name: value}, symbol.name).get(symbol.name, MISSING)

    def attribute(self, obj: object, name: str) -> Any:
        cls: Any = obj if issubclass(type(obj), type) else type(obj)
        own = None if obj is cls else self._view(own_attributes(obj), obj, own_attributes(obj), name)
        if name in (own or ()):
            return attribute(obj, name, own)
        home = owner_of(cls, name) or cls
        members = vars(home)
        earlier = self._view(home, home, members, name)
        return attribute(obj, name, own) if earlier is members else earlier.get(name, MISSING)

    def attributes(self, obj: object, members: Mapping[str, Any]) -> Mapping[str, Any]:
        has_table = issubclass(type(obj), type) or type(obj).__dictoffset__
        return self._view(store_of(obj), obj, members) if has_table else members

    def entries(self, mapping: dict[Any, Any]) -> Mapping[Any, Any]:
        if len(mapping) <= _MOST_ENTRIES or id(mapping) in self._fills:
            self._tables.setdefault(id(mapping), Table(mapping, None, None, is_dict=True))
        return self._without_fills(mapping, mapping, None)

    def _view(
        self, store: Any, owner: object, members: Mapping[str, Any], name: str | None = None
    ) -> Mapping[str, Any]:
        table = self._tables.setdefault(id(store), Table(store, owner, set()))
        if name is None:
            self._tables[id(store)] = table._replace(names=None)
        elif table.names is not None:
            table.names.add(name)
        return self._without_fills(store, members, name)

    def _without_fills(self, store: Any, members: Mapping[Any, Any], name: str | None) -> Mapping[Any, Any]:
        for fill in self._fills.get(id(store), ()):
            filled = fill.id[1]
            if filled in members and name in (None, filled):
                members = {**members, filled: fill.empty}
                if fill.empty is MISSING:
                    del members[filled]
                if all(fill is not each for each in self._met):
                    self._met.append(fill)
        return members
