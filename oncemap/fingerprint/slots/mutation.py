"""No row may change what a slot holds.

A change that goes on is seen when the value is digested again. This looks for one that only the first row would make.
"""

from collections.abc import Iterator

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.slots.finding import NONE, SlotIds, is_self
from oncemap.fingerprint.slots.program import Program, is_called_by_libraries, require
from oncemap.fingerprint.slots.routines import Routine

# Any method that is called for its effect may change its object. These do, though they give a value too.
_CHANGING = ("add", "fit", "fit_predict", "fit_transform", "partial_fit", "pop", "popitem", "popleft", "setdefault")
_FETCHING = ("get", "items", "setdefault", "values")
_HARMLESS = ("debug", "error", "info", "to", "warning")
_DEEPEST = 6
Trace = tuple[Symbol, Routine, int]  # a value, and how far inside it the changed one lies


def is_changed(symbol: Symbol) -> bool:
    parts = (*symbol.attrs.values(), *symbol.items.values())
    return any(part.stored for part in parts) or any(
        _changes(call) for it in symbol.attrs.values() for call in it.calls()
    )


def _changes(call: Symbol) -> bool:
    is_statement = not (call.uses or call.attrs or call.items)
    is_given_data = any(argument.kind != "const" for argument in (*call.args, *call.keywords.values()))
    return call.called() in _CHANGING or (is_statement and is_given_data and call.called() not in _HARMLESS)


def check(program: Program) -> None:
    warm = [routine for routine in program.routines if routine.name not in program.fillers]
    named = {name for routine in warm for place in routine.warm for name in routine.names_at(place)}
    for routine in warm:
        if routine.function not in program.methods or routine.name in named or is_called_by_libraries(routine.name):
            for symbol in _changed_by(routine):
                require(False, _origins(program, symbol, routine))


def _changed_by(routine: Routine) -> Iterator[Symbol]:
    """The objects that warm code may change."""
    doing = [(place, it.symbol) for place, it in enumerate(routine.actions) if it.op.name.startswith(("STORE", "CALL"))]
    only_cold = {symbol for _, symbol in doing} - {symbol for place, symbol in doing if place in routine.warm}
    analysis = routine.bindings.analysis
    for symbol in (*analysis.targets, *analysis.calls):
        if symbol in only_cold or symbol.base is None:
            continue
        if symbol.kind != "call":
            yield symbol.base
        elif symbol.base.is_global("next", "setattr"):
            yield from symbol.args[:1]
        elif symbol.base.kind == "attr" and symbol.base.base and _changes(symbol):
            yield symbol.base.base


def _origins(program: Program, symbol: Symbol, routine: Routine) -> SlotIds:
    """The slots that a value may be, or be a part of."""
    found = NONE
    pending = [(symbol, routine, 0)]
    seen = set(pending)
    for symbol, routine, depth in pending:
        found |= program.finder.of(symbol, routine.bindings)
        if is_self(symbol, routine.bindings) and routine.function in program.methods:
            found = found.union(program.finder.by_id)
        for source in _sources(program, symbol, routine, depth):
            if source not in seen and 0 <= source[2] <= _DEEPEST:
                seen.add(source)
                pending.append(source)
    return found


def _sources(program: Program, symbol: Symbol, routine: Routine, depth: int) -> Iterator[Trace]:
    yield from ((source, routine, depth) for source in symbol.sources)
    if symbol.kind in ("attr", "item", "element") and symbol.base:
        yield symbol.base, routine, depth + 1
    if symbol.kind == "call" and symbol.called() in _FETCHING and symbol.base and symbol.base.base:
        yield symbol.base.base, routine, depth + 1
    if symbol.made.startswith(("UNPACK", "BUILD", "merge", "GET_AWAITABLE", "SEND", "END_SEND")):
        step = symbol.made.startswith("UNPACK") - symbol.made.startswith("BUILD")
        yield from ((part, routine, depth + step) for part in symbol.args)
    for callee in program.routines if symbol.kind in ("call", "attr") else ():
        if symbol.name == callee.name or symbol in routine.calls_of(callee.name):  # the first is for a property
            returns = (action for action in callee.actions if action.op.name == "RETURN_VALUE")
            yield from ((action.operands[-1], callee, depth) for action in returns if action.operands)
    if symbol.kind == "parameter" and not is_self(symbol, routine.bindings):
        given = program.arguments_for(symbol, routine)
        yield from ((argument, caller, depth) for caller, argument in given if argument)
