"""The functions that a proof looks at, and the code in them that fills slots."""

from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from oncemap.fingerprint.calling import unwrap
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings, on_class
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.slots.finding import NONE, Finder, SlotIds
from oncemap.fingerprint.slots.routines import Routine, names_in
from oncemap.fingerprint.slots.tables import Slot, SlotId
from oncemap.inputs.packages import function_package

CONSTRUCTORS = {"__init__", "__post_init__", "__setstate__"}


class Refuted(Exception):
    """These slots may be state."""

    def __init__(self, slots: Iterable[SlotId]) -> None:
        self.slots = frozenset(slots)


def require(holds: object, slots: Iterable[SlotId]) -> None:
    if not holds and (refuted := frozenset(slots)):
        raise Refuted(refuted)


class Cold(NamedTuple):
    """The region behind a guard, or all of a function that only such code calls."""

    routine: Routine
    places: set[int]
    fills: SlotIds


class Program:
    """`methods` are the user's functions in the slots' values."""

    def __init__(self, slots: list[Slot], reach: Reach, recipe: Recipe, methods: list[Bindings]) -> None:
        self.finder = Finder(slots, reach.tables.values())
        functions = (*reach.functions, *methods, *_library_methods(slots))
        self.routines = [Routine(bindings, self.finder) for bindings in functions]
        self.methods = {bindings.function for bindings in methods}
        self._handed_on, self._root = reach.handed_on, _innermost(recipe)
        self.varying = recipe.options.get("arguments", {}).keys()  # a memoized call's arguments are its row
        self._recipe = recipe
        self.fillers: dict[str, SlotIds] = {}  # the functions that fill slots with no guard of their own
        while self._find_fillers():
            pass

    def _find_fillers(self) -> bool:
        before = dict(self.fillers)
        for routine in self.routines:
            if (fills := self.filled_by(routine, routine.warm)) and self.may_have_run(routine, fills):
                self.fillers[routine.name] = self.fillers.get(routine.name, NONE) | fills
        return self.fillers != before

    def filled_by(self, routine: Routine, places: Iterable[int]) -> SlotIds:
        if not routine.may_load({*self.finder.names, *self.fillers}):
            return NONE
        called = (self.fillers.get(name, NONE) for place in places for name in routine.names_at(place))
        return NONE.union(*called, *map(routine.stored_at, places))

    def may_have_run(self, routine: Routine, on: SlotIds = NONE) -> bool:
        """A constructor runs only on a new object, and a method that no code names does not run."""
        if routine.name in CONSTRUCTORS:
            return not all(self.finder.by_id[slot].is_on_instance for slot in on)
        is_method = "." in routine.function.__qualname__.rpartition("<locals>.")[2] and not routine.bindings.bound
        is_named = is_called_by_libraries(routine.name) or any(it.may_load({routine.name}) for it in self.routines)
        return is_named or not is_method or self._is_handed_on(routine)

    def may_be_called_unseen(self, routine: Routine) -> bool:
        calls = [call for other in self.routines for call in other.calls_of(routine.name)]
        return self._is_handed_on(routine) or is_called_by_libraries(routine.name) or not calls or None in calls

    def arguments_for(self, parameter: Symbol, routine: Routine) -> Iterator[tuple[Routine, Symbol | None]]:
        """What each call gives a parameter. None stands for its default."""
        code = routine.function.__code__
        names = [name for name in code.co_varnames[: code.co_argcount] if name not in routine.bindings.bound]
        names = names[1:] if names[:1] in (["self"], ["cls"]) else names
        for caller in self.routines:
            for call in filter(None, caller.calls_of(routine.name)):
                given = dict(zip(names, call.args, strict=False)) | call.keywords
                yield caller, call.args[0] if call.name == "spread" else given.get(parameter.name)

    def is_rank(self, parameter: Symbol, routine: Routine) -> bool:
        """Whether it is where `with_rank` puts the rank. That, or else its default, is one for all a worker's calls."""
        options = self._recipe.options
        if routine.function is not unwrap(self._recipe.function)[0] or "arguments" in options:
            return False
        columns, code = options.get("input_columns"), routine.function.__code__
        before = (1 if columns is None else len(columns)) + bool(options.get("with_indices"))
        given = [
            name
            for name in code.co_varnames[: code.co_argcount]
            if name not in routine.bindings.bound or name in routine.bindings.guessed
        ]
        is_called_by_others = any(list(other.calls_of(routine.name)) for other in self.routines)
        return given[before : before + 1] == [parameter.name] and not is_called_by_others

    def _is_handed_on(self, routine: Routine) -> bool:
        return routine.function is self._root or id(routine.function) in self._handed_on


def is_called_by_libraries(name: str) -> bool:
    return name in ("call", "forward", "transform") or (name.startswith("__") and name not in CONSTRUCTORS)


def cached_by(slot: Slot) -> Any:
    """The function of a descriptor that fills the slot and then steps aside, as `cached_property` does."""
    member = on_class(type(slot.table.owner), slot.name) if slot.is_on_instance and slot.empty is MISSING else None
    steps_aside = hasattr(type(member), "__get__") and not hasattr(type(member), "__set__")
    return steps_aside and (getattr(member, "func", None) or getattr(member, "fget", None))


def _innermost(recipe: Recipe) -> object:
    function = unwrap(recipe.function)[0]
    return _innermost(function) if type(function) is Recipe else function


def _library_methods(slots: list[Slot]) -> Iterator[Bindings]:
    """Those that name one of the slots, and those that name such a method if it assigns one."""
    names = {slot.name for slot in slots if slot.is_on_instance}
    classes = {cls: None for slot in slots if slot.is_on_instance for cls in type(slot.table.owner).__mro__}
    members = [part for cls in classes for member in vars(cls).values() for part in _parts(member)]
    functions = {it: names_in(it.__code__) for it in members if type(it) is FunctionType and function_package(it)}
    direct = [Bindings(function, {}) for function, named in functions.items() if names & named]
    writers = {it.function.__name__ for it in direct if names & it.analysis.assigned} - CONSTRUCTORS
    yield from direct
    yield from (Bindings(it, {}) for it, named in functions.items() if writers & named and not names & named)


def _parts(member: Any) -> tuple[object, ...]:
    if type(member) is property:
        return member.fget, member.fset
    return (member.__func__ if type(member) is classmethod else member,)
