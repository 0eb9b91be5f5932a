"""Before a slot is filled, no row may change what its cold code reads: not even if it puts that back afterwards."""

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.slots.mutation import changed_through
from oncemap.fingerprint.slots.program import CONSTRUCTORS, Cold, Program, cached_by, require
from oncemap.fingerprint.slots.reads import Order
from oncemap.fingerprint.slots.routines import Routine, names_in
from oncemap.fingerprint.slots.tables import SlotId

_GENERATORS = "(the state of a generator)"  # which any cold code may read
_SEEDERS = ("manual_seed", "manual_seed_all", "seed", "seed_everything", "set_seed", "set_state", "setstate")


def check(program: Program, cold: list[Cold], order: Order) -> None:
    read = {slot: _read_for(slot, program, cold) for slot in program.finder.by_id}
    for routine in program.routines:
        if routine.name in CONSTRUCTORS or routine.name in program.fillers or not program.may_have_run(routine):
            continue
        for place in sorted(routine.warm):
            changed = _changed_at(routine, place) - program.finder.names
            for slot in (slot for slot, names in read.items() if changed & names):
                is_colds_own = routine.name in read[slot] and not _is_called_warm(routine, program)
                require(is_colds_own or order.is_filled_at(routine, place, slot), [slot])


def _read_for(slot: SlotId, program: Program, cold: list[Cold]) -> set[str]:
    """The names in a slot's cold code, and in the functions that it may call."""
    names = {_GENERATORS}
    for code in cold:
        for place in code.places if slot in code.fills else ():
            symbol = code.routine.actions[place].symbol
            names |= {*code.routine.names_at(place), _name_of(symbol)}
    if function := cached_by(program.finder.by_id[slot]):
        names |= {function.__name__, *names_in(function.__code__)}
    while more := {name for routine in program.routines if routine.name in names for name in routine.names} - names:
        names |= more
    return names


def _is_called_warm(routine: Routine, program: Program) -> bool:
    if any(cached_by(slot) and slot.name == routine.name for slot in program.finder.by_id.values()):
        return False
    callers = (each for each in program.routines if each.name not in program.fillers and each.may_load({routine.name}))
    return any(routine.name in each.names_at(place) for each in callers for place in each.warm)


def _changed_at(routine: Routine, place: int) -> set[str]:
    op, _, symbol, _ = routine.actions[place]
    if op.name.startswith("CALL") and symbol.called() in _SEEDERS:
        return {_GENERATORS}
    if op.name.startswith("STORE") and symbol.kind in ("global", "closure", "attr"):
        return {symbol.name}
    changed = changed_through(symbol, routine) if op.name.startswith(("CALL", "STORE")) else []
    return {name for each in changed if (name := _name_of(each))}


def _name_of(symbol: Symbol) -> str:
    if symbol.kind == "item" and symbol.base:
        return _name_of(symbol.base)
    return symbol.name if symbol.kind in ("global", "closure", "attr") else ""
