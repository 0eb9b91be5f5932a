"""Cold code must not depend on the row, and no call may learn whether it ran."""

from inspect import signature
from types import CodeType
from typing import Any

from oncemap.fingerprint.calling import default_values
from oncemap.fingerprint.code import flow
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING
from oncemap.fingerprint.premises import premises
from oncemap.fingerprint.slots import mutation
from oncemap.fingerprint.slots.finding import is_self
from oncemap.fingerprint.slots.program import Cold, Program, require
from oncemap.fingerprint.slots.routines import Guard, Routine
from oncemap.inputs.variables import is_schedulers

_COROUTINE = 0x80
_LOADS, _STORES = ("LOAD_FAST", "LOAD_DEREF"), ("STORE_FAST", "STORE_DEREF")
_FETCHES = ("BINARY_SUBSCR", "BUILD_TUPLE", "COPY", "LOAD_", "POP_TOP", "PUSH_NULL", "SWAP")
_DEEPEST = 8
_EXPRESSIONS = ("BUILD_TUPLE", "COMPARE_OP", "IS_OP", "TO_BOOL")
_RANK = "(the rank)"  # stands for it among the arguments, and begins what stands for a value worked out from it


def arguments_used(program: Program, code: Cold) -> list[object]:
    """The arguments that some cold code depends on. It raises if a row could be among them, or if it leaves a mark."""
    routine, places, fills = code
    ops = [routine.actions[place].op for place in places]
    can_await = routine.function.__code__.co_flags & _COROUTINE
    require(can_await or all(op.name != "YIELD_VALUE" for op in ops), fills)
    outside = set(routine.function.__code__.co_freevars)
    assigned = {op.arg for op in ops if op.name in _STORES} - outside
    for place in routine.warm - places:
        op, _, symbol, _ = routine.actions[place]
        require(assigned.isdisjoint(_locals_read(op.name, op.arg)) or routine.slots_of(symbol), fills)

    others = (action.op for place, action in enumerate(routine.actions) if place not in places)
    own = assigned - {op.arg for op in others if op.name in _STORES} - routine.bindings.analysis.parameters.keys()
    used = []
    for op, _, symbol, _ in map(routine.actions.__getitem__, sorted(places)):
        for name in sorted(set(_locals_read(op.name, op.arg)) - own - outside):
            parameter = routine.bindings.analysis.parameters.get(name, Symbol("unknown"))
            used.append(symbol if op.name in _LOADS else parameter)
    return [value for symbol in dict.fromkeys(used) for value in _behind(program, symbol, code)]


def _locals_read(name: str, argument: Any) -> tuple[str, ...]:
    return argument.co_freevars if isinstance(argument, CodeType) else (argument,) if name in _LOADS else ()


def _behind(program: Program, symbol: Symbol, code: Cold, depth: int = 0) -> list[object]:
    """The arguments behind a value that cold code takes from warm code."""
    routine, _, fills = code
    if symbol.kind == "const" and type(symbol.name) is str and is_schedulers(symbol.name):
        return [_RANK]
    if symbol.kind in ("const", "global", "closure", "import") or routine.slots_of(symbol):
        return []
    if is_self(symbol, routine.bindings):
        is_own = _fills_only_for_class if symbol.name == "cls" else _fills_only_for_self
        require(is_own(program, code), fills)
        return []
    if symbol.kind == "parameter":
        values = _ever_given(program, symbol, code, depth)
        is_one_value = all(_is_same(value, values[0]) for value in values)
        require(is_one_value or _is_key(symbol, code), fills)
        return values[:1] if is_one_value else []
    if symbol.made == "merge":  # as from `rank or 0`
        parts = _merged_from(routine.actions, symbol)
        require(parts and not mutation.is_changed(symbol), fills)
        return [value for part in parts for value in _behind(program, part, code, depth)]
    is_expression = symbol.kind in ("attr", "item", "op", "call") or symbol.made in _EXPRESSIONS
    require(is_expression and symbol.name != "spread" and not mutation.is_changed(symbol), fills)
    operands = (*symbol.args, *symbol.keywords.values(), symbol.base)
    return [value for part in operands if part for value in _behind(program, part, code, depth)]


def _merged_from(actions: list[flow.Action], merged: Symbol) -> list[Symbol]:
    """The values that an expression chooses between, and what it tests to do so. Nothing if that is not known."""
    start = end = next((place for place, action in enumerate(actions) if merged in action.operands), 0)
    values, tests = list(merged.args), list[Symbol]()
    for place in reversed(range(end)):
        op, operands, *_ = actions[place]
        if op.target is None or not start <= op.target <= end:
            continue
        start = place + 1 if op.name in flow.JUMPS else place
        tests += [] if op.name in flow.JUMPS else operands[-1:]
        blanks = [value for value in values if value.kind == "unknown" and not value.made]
        if op.name.endswith("_OR_POP") and op.target == end and blanks:  # on Python 3.11, it stands for what is tested
            values.remove(blanks[0])
    return [*values, *tests] if tests else []


def follows_rank(values: list[object]) -> bool:
    return any(type(value) is str and value.startswith(_RANK) for value in values)


def _fills_only_for_class(program: Program, code: Cold) -> bool:
    """Otherwise the subclass that comes first would decide for the others. `__init__` runs on each `__new__`."""
    slots = [program.finder.by_id[slot] for slot in code.fills]
    makers = [type(slot.value).__init__ for slot in slots] if code.routine.name == "__new__" else []
    takes_arguments = any(hasattr(maker, "__code__") and len(signature(maker).parameters) > 1 for maker in makers)
    owners = [slot.table.owner for slot in slots]
    return not takes_arguments and all(isinstance(it, type) and not type.__subclasses__(it) for it in owners)


def _fills_only_for_self(program: Program, code: Cold) -> bool:
    """Otherwise the object that comes first would decide for all the others."""
    if all(program.finder.by_id[slot].is_on_instance for slot in code.fills):
        return True
    alike = (routine for routine in program.routines if routine.function is code.routine.function)
    first, *others = (routine.bindings.bound.get("self", MISSING) for routine in alike)
    return first is not MISSING and all(other is first for other in others)


def _ever_given(program: Program, parameter: Symbol, code: Cold, depth: int = 0) -> list[object]:
    routine, name = code.routine, parameter.name
    bindings = routine.bindings
    require(not parameter.stored and depth < _DEEPEST, code.fills)
    if program.is_rank(parameter, routine):
        return [_RANK]
    if name in bindings.bound and name not in bindings.guessed and name not in program.varying:
        values = [it.bindings.bound.get(name, MISSING) for it in program.routines if it.function is routine.function]
    else:
        require(not program.may_be_called_unseen(routine), code.fills)
        values = []
        for caller, argument in program.arguments_for(parameter, routine):
            if argument is None:
                values.append(default_values(routine.function).get(name, MISSING))
            elif any(argument is each for each in caller.bindings.analysis.parameters.values()):
                values += _ever_given(program, argument, code._replace(routine=caller), depth + 1)
            elif premises(argument, caller.bindings) is not None:
                values.append(caller.bindings.value(argument))
            else:
                values.append(_from_rank(program, argument, code._replace(routine=caller), depth + 1))
    require(all(value is not MISSING for value in values), code.fills)
    return values


def _from_rank(program: Program, argument: Symbol, code: Cold, depth: int) -> object:
    """What stands for an argument that is worked out from the rank and from no row, or else MISSING."""
    places = [place for place, action in enumerate(code.routine.actions) if argument in action.operands]
    is_ranks = follows_rank(_behind(program, argument, code, depth)) and places
    return f"{_RANK} at {places[0]} in {code.routine.function.__qualname__}" if is_ranks else MISSING


def _is_same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and type(one) in (str, int) and one == other)


def keys_filled(code: Cold) -> list[Symbol | None]:
    """The key of each entry that cold code fills. None stands for any other fill."""
    stores = [code.routine.actions[place] for place in code.places if code.routine.stored_at(place)]
    return [store.symbol.args[0] if store.op.name == "STORE_SUBSCR" else None for store in stores]


def _is_key(parameter: Symbol, code: Cold) -> bool:
    """Then each of its values has an entry to itself."""
    routine, keys = code.routine, keys_filled(code)
    tests = (routine.actions[place] for guard in routine.regions for place in guard.span)
    fetched = (call.args[0] for call in routine.bindings.analysis.calls if routine.slots_of(call) and call.args)
    looked_for = [*(test.operands[0] for test in tests if test.op.name == "CONTAINS_OP"), *fetched]

    def has_it(key: Symbol | None) -> bool:
        return key is parameter or (key is not None and key.made == "BUILD_TUPLE" and parameter in key.args)

    return bool(keys and looked_for) and all(map(has_it, (*keys, *looked_for)))


def rejoins(routine: Routine, guard: Guard, region: set[int]) -> bool:
    """Whether a cold call goes on just as a warm one does, or returns the same."""
    actions, guards = routine.actions, {each.span[0]: each for each in routine.regions}
    path = [guard.warm]
    while len(path) < len(actions) and (path[-1] in guards or actions[path[-1]].op.name in flow.JUMPS):
        path.append(guards[path[-1]].warm if path[-1] in guards else actions[path[-1]].op.target or 0)
    exits = {guard.cold, *(after for place in region for after in flow.successors(actions, place))} - region
    if not exits <= set(path):
        return False
    returns = [actions[place] for place in region if actions[place].op.name == "RETURN_VALUE"]
    end = path[-1]
    while _only_fetches(actions[end]):
        end += 1
    meanings = {_meaning(routine, action.operands[-1]) for action in returns}
    return not returns or (
        actions[end].op.name == "RETURN_VALUE" and meanings == {_meaning(routine, actions[end].operands[-1])}
    )


def _only_fetches(action: flow.Action) -> bool:
    """Leaving a `with` block counts as that too."""
    arguments = action.symbol.args[-2:] if action.op.name == "CALL" else []
    leaves_block = len(arguments) == 2 and all(each.kind == "const" and each.name is None for each in arguments)
    return action.op.name.startswith(_FETCHES) or leaves_block


def _meaning(routine: Routine, symbol: Symbol) -> object:
    if symbol.made == "BUILD_TUPLE":
        return tuple(_meaning(routine, part) for part in symbol.args)
    if symbol.kind == "const" and symbol.name is None:
        return None
    return routine.slots_of(symbol) or routine.put_in(symbol) or symbol
