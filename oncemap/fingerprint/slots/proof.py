"""Proof that filling some slots is not state. For each of them:

- it is filled in one place, behind a test that it is empty;
- the cold code there uses nothing that could come from a row, and hands nothing on but the slots;
- no row leaves anything for that code to find, such as a variable or a seed;
- nothing reads it before that test, unless reading it empty would raise;
- no row changes what it holds.
"""

from functools import partial

from oncemap.fingerprint.lookup import Bindings
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.slots import cold, leaks, mutation, reads
from oncemap.fingerprint.slots.finding import NONE
from oncemap.fingerprint.slots.program import Cold, Program, Refuted, cached_by, require
from oncemap.fingerprint.slots.tables import Slot, SlotId
from oncemap.inputs.packages import is_library

Bases = dict[SlotId, list[object]]  # for each slot, all that its value follows from


def proven(slots: list[Slot], reach: Reach, recipe: Recipe, methods: list[Bindings]) -> Bases:
    """Those of the slots that are not state. `methods` are the user's functions in their values."""
    slots = [slot for slot in slots if not _is_open_to_library(slot)]
    while slots:
        try:
            return _prove(Program(slots, reach, recipe, methods))
        except Refuted as refuted:
            slots = [slot for slot in slots if slot.id not in refuted.slots]
    return {}


def _is_open_to_library(slot: Slot) -> bool:
    """Any of its code may read a public field, and only the object's own class is looked at."""
    is_librarys = slot.is_on_instance and is_library(type(slot.table.owner).__module__)
    return is_librarys and not str(slot.name).startswith("_") and not cached_by(slot)


def _prove(program: Program) -> Bases:
    guarded, called = _guarded(program), _called(program)
    bases: Bases = {slot: [] for slot in program.finder.by_id}
    for code in (*guarded, *called):
        arguments = cold.arguments_used(program, code)
        for slot in map(program.finder.by_id.__getitem__, code.fills):
            function, is_method = code.routine.function, "self" in code.routine.bindings.analysis.parameters
            bound = partial(function, slot.table.owner) if is_method and slot.is_on_instance else function
            bases[slot.id] += [Recipe(bound), *arguments]
    for slot in program.finder.by_id.values():
        if function := cached_by(slot):
            require(not bases[slot.id], [slot.id])
            bases[slot.id] = [Recipe(partial(function, slot.table.owner))]
        else:
            require(_has_one_source(program, slot, [code for code in guarded if slot.id in code.fills]), [slot.id])
    order = reads.Order(program)
    reads.check(program, [*guarded, *called], order)
    leaks.check(program, [*guarded, *called], order)
    mutation.check(program)
    return bases


def _guarded(program: Program) -> list[Cold]:
    found = []
    for routine in program.routines:
        for guard, region in routine.regions.items():
            fills = program.filled_by(routine, region)
            require(fills & guard.slots, fills)
            require(cold.rejoins(routine, guard, region), fills | guard.slots)
            if fills:
                found.append(Cold(routine, region, fills))
            else:  # it may not show that the slot is empty, either
                cold.arguments_used(program, Cold(routine, region, guard.slots))
    return found


def _called(program: Program) -> list[Cold]:
    """Only cold code may call a function that fills a slot with no guard. Warm code that does is such a one too."""
    found = []
    for routine in program.routines:
        if fills := program.fillers.get(routine.name, NONE) & program.filled_by(routine, routine.warm):
            require(not program.may_be_called_unseen(routine), fills)
            found.append(Cold(routine, set(range(len(routine.actions))), fills))
    return found


def _has_one_source(program: Program, slot: Slot, guarded: list[Cold]) -> bool:
    stores = [
        (code.routine, place)
        for code in guarded
        for place in code.places
        if slot.id in program.filled_by(code.routine, [place])
    ]
    by_region = [
        {(it.function, place) for it, place in stores if it is code.routine and place in code.places}
        for code in guarded
    ]
    if by_region and all(each == by_region[0] for each in by_region):
        return True
    if not any(routine.stored_at(place) for routine, place in stores):  # several guards may call one loader
        return (
            len({name for routine, place in stores for name in routine.names_at(place) & program.fillers.keys()}) == 1
        )
    keys = [cold.keys_filled(code) for code in guarded]
    are_constant = all(key and key.kind == "const" for each in keys for key in each)
    return are_constant and sum(any(key and key.name == slot.name for key in each) for each in keys) == 1
