"""No code may learn that a slot is empty, but for its guards."""

from types import CodeType

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.slots.finding import NONE, SlotIds
from oncemap.fingerprint.slots.program import Cold, Program, cached_by, require
from oncemap.fingerprint.slots.routines import Routine, names_in
from oncemap.fingerprint.slots.tables import SlotId

_DEEPEST = 3  # how many functions may lie between a read and its guard


def check(program: Program, cold: list[Cold], order: "Order") -> None:
    for routine in program.routines:
        if not routine.names & program.finder.names or not program.may_have_run(routine):
            continue
        tests = {place for guard in routine.regions for place in guard.span}
        for place in range(len(routine.actions)):
            own = NONE.union(*(code.fills for code in cold if code.routine is routine and place in code.places))
            read = _read_at(routine, place)
            for slot in () if place in tests else read - own:
                require(order.is_filled_at(routine, place, slot), [slot])


class Order:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._ensurers: dict[str, SlotIds] = {}  # the functions that leave slots filled, whichever way they go
        for _ in range(_DEEPEST):
            for routine in program.routines:
                returns = {place for place in routine.warm if routine.actions[place].op.name == "RETURN_VALUE"}
                for slot in program.finder.by_id:
                    if (stops := self._stops(routine, slot)) and returns.isdisjoint(routine.warm_before(stops)):
                        self._ensurers[routine.name] = self._ensurers.get(routine.name, NONE) | {slot}

    def is_filled_at(self, routine: Routine, place: int, slot: SlotId) -> bool:
        entries = [guard.span[0] for guard, region in routine.regions.items() if place in region] or [place]
        return routine.warm_before(self._stops(routine, slot)).isdisjoint(entries)

    def _stops(self, routine: Routine, slot: SlotId) -> set[int]:
        """The instructions after which a slot is filled."""
        regions = routine.regions.items()
        stops = {guard.span[-1] for guard, region in regions if slot in self._program.filled_by(routine, region)}
        for place in routine.warm if routine.names & self._ensurers.keys() else ():
            op, _, symbol, _ = routine.actions[place]
            is_property = op.name == "LOAD_ATTR" and not symbol.calls()
            name = symbol.called() if op.name.startswith("CALL") else symbol.name if is_property else ""
            if slot in self._ensurers.get(name, NONE):
                stops.add(place)
        return stops


def _read_at(routine: Routine, place: int) -> SlotIds:
    """The slots whose emptiness an instruction could learn of, other than by an error."""
    op, _, symbol, _ = routine.actions[place]
    finder = routine.finder
    if isinstance(op.arg, CodeType):
        slots = finder.named(names_in(op.arg))
    elif not op.name.startswith(("LOAD_", "CALL", "IMPORT_FROM")):
        return NONE
    elif entries := finder.in_dict(symbol, routine.bindings):
        require(_is_read_by_entry(routine, symbol), entries)
        return NONE
    else:
        slots, following = routine.slots_of(symbol), routine.actions[place + 1]
        feeds_local = (
            following.op.name == "STORE_FAST" and following.symbol.stored and routine.slots_of(following.symbol)
        )
        would_raise = symbol.kind == "item" or (symbol.hows() <= {"call"} and symbol.called() != "hasattr")
        if feeds_local or would_raise:
            return NONE
    return frozenset(slot for slot in slots if symbol.kind == "call" or not cached_by(finder.by_id[slot]))


def _is_read_by_entry(routine: Routine, table: Symbol) -> bool:
    """How many entries a dict has, or in what order, depends on the rows so far."""
    tests = (routine.actions[place] for guard in routine.regions for place in guard.span[-3:])
    guards = sum(test.operands[-1:] == [table] and not test.op.name.startswith("LOAD") for test in tests)
    gets = table.attrs["get"].calls() if "get" in table.attrs else []
    is_plain = table.attrs.keys() <= {"get", "update"} and all(len(call.args) == 1 for call in gets)
    return is_plain and table.hows() <= {"compare", "contains"} and len(table.uses) <= guards
