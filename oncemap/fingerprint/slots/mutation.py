"""No row may change what a slot holds.

A change that goes on is seen when the value is digested again. This looks for one that only the first row would make.
"""

from collections.abc import Iterator
from types import ModuleType

from oncemap.fingerprint.calling import is_users_call
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.slots.finding import NONE, SlotIds, is_self
from oncemap.fingerprint.slots.program import Program, is_called_by_libraries, require
from oncemap.fingerprint.slots.routines import Routine

# Any method that is called for its effect may change its object. These do, however they are called.
_CHANGING = (
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "remove", "set", "update"),
    *("fit", "fit_predict", "fit_transform", "partial_fit", "pop", "popitem", "popleft", "setdefault"),
)
_FETCHING = ("get", "items", "setdefault", "values")
_HARMLESS = ("cuda", "debug", "error", "info", "print", "set_device", "to", "warning")
_DOING = ("BINARY_OP", "CALL", "STORE")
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
            for symbol in changed_by(routine):
                require(False, _origins(program, symbol, routine))


def changed_by(routine: Routine) -> Iterator[Symbol]:
    """The objects that warm code may change."""
    doing = [
        (place, action.symbol) for place, action in enumerate(routine.actions) if action.op.name.startswith(_DOING)
    ]
    only_cold = {symbol for _, symbol in doing} - {symbol for place, symbol in doing if place in routine.warm}
    analysis = routine.bindings.analysis
    operators = (symbol for _, symbol in doing if symbol.kind == "op")
    for symbol in (*analysis.targets, *analysis.calls, *operators):
        if symbol not in only_cold:
            yield from changed_through(symbol, routine)


def changed_through(symbol: Symbol, routine: Routine) -> list[Symbol]:
    """The objects that an assignment, an operator or a call may change."""
    if symbol.kind == "op":
        return symbol.args[:1] if symbol.name.endswith("=") else []
    if symbol.base is None:
        return []
    if symbol.kind != "call":
        return [symbol.base]
    targets = [argument for name, argument in symbol.keywords.items() if name in ("file", "out")]
    if symbol.base.is_global("next", "setattr"):
        return symbol.args[:1]
    if not _changes(symbol):
        return targets
    owner = symbol.base.base if symbol.base.kind == "attr" else None
    if owner and not isinstance(routine.bindings.value(owner), ModuleType):
        return [owner, *targets]
    return targets if is_users_call(symbol, routine.bindings) else [*symbol.args[:1], *targets]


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
