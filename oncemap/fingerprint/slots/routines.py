"""One function, as it deals with some slots. A place is that of one of its instructions."""

from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

from oncemap._lazy import lazy
from oncemap.fingerprint.calling import unwrap
from oncemap.fingerprint.code import flow
from oncemap.fingerprint.code.bytecode import comparison, read
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings
from oncemap.fingerprint.slots.finding import NONE, Finder, SlotIds
from oncemap.fingerprint.slots.tables import SlotId
from oncemap.inputs.packages import module_package

_REFLECTION = {"getattr", "hasattr", "setattr", "vars", "__dict__"}


def names_in(code: CodeType) -> set[str]:
    """The variables and attributes that some code, or any nested in it, may name."""
    nested = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    texts = (constant for constant in code.co_consts if type(constant) is str)
    return {*code.co_names, *code.co_freevars, *(texts if _REFLECTION & set(code.co_names) else ())}.union(*nested)


def _assigns(code: CodeType) -> bool:
    """Whether it may assign anything but a local."""
    ops = read(code)[0]
    nested = (op.arg for op in ops if isinstance(op.arg, CodeType))
    stores = (op for op in ops if op.name.startswith(("STORE", "DELETE")) and op.arg not in code.co_cellvars)
    return (
        any(not op.name.endswith("FAST") for op in stores) or "setattr" in code.co_names or any(map(_assigns, nested))
    )


def _is_none(symbol: Symbol) -> bool:
    return symbol.kind == "const" and symbol.name is None


class Guard(NamedTuple):
    """A test of whether a slot is empty."""

    slots: SlotIds
    span: range  # its instructions, which end with the jump
    cold: int
    warm: int


class Routine:
    def __init__(self, bindings: Bindings, finder: Finder) -> None:
        self.bindings, self.finder, self.actions = bindings, finder, bindings.analysis.actions
        self.function: FunctionType = bindings.function
        self.name = self.function.__name__
        self.names = names_in(self.function.__code__)

    @lazy
    def _guards(self) -> dict[int, Guard]:
        places = range(len(self.actions)) if self.names & self.finder.names else ()
        return {place: guard for place in places if (guard := self._guard(place))}

    @lazy
    def warm(self) -> set[int]:
        """The instructions that can run once the slots are filled."""
        return self.warm_before(set())

    @lazy
    def regions(self) -> dict[Guard, set[int]]:
        """Each guard that a warm call meets, with the cold code behind it."""
        onward = partial(flow.successors, self.actions)
        met = (guard for place, guard in self._guards.items() if place in self.warm)
        return {guard: flow.reachable(self.actions, [guard.cold], onward, self.warm) for guard in met}

    def warm_before(self, stops: set[int]) -> set[int]:
        """The warm instructions that can be reached without passing any of these."""
        return flow.reachable(self.actions, [0], self._onward_if_warm, stops)

    def _onward_if_warm(self, place: int) -> list[int]:
        return [self._guards[place].warm] if place in self._guards else flow.successors(self.actions, place)

    def _guard(self, place: int) -> Guard | None:
        jump, operands, *_ = self.actions[place]
        if not jump.name.startswith("POP_JUMP") or jump.target is None or not operands:
            return None
        is_converted = operands[-1].made == "TO_BOOL"
        tested = operands[-1].args[0] if is_converted else operands[-1]
        test = self.actions[place - 1 - is_converted]
        jumps_if_empty = jump.name.endswith(("IF_NONE", "IF_FALSE"))
        if test.op.name == "COPY":  # `slot or other` leaves its answer behind
            return None
        if test.op.name == "CONTAINS_OP":
            slots = self.finder.in_dict(test.operands[-1], self.bindings)
            jumps_if_empty ^= bool(test.op.arg)
        elif comparison(test.op) in ("==", "!=") and _is_none(test.operands[-1]):
            slots = self.slots_of(test.operands[0])
            jumps_if_empty ^= comparison(test.op) == "=="
        elif jump.name.endswith("_NONE") or tested.called() == "hasattr":
            slots = self.slots_of(tested)
        else:
            slots = self.slots_of(tested)
            slots = slots if all(map(self._is_true, slots)) else NONE
            slots = slots or self.finder.in_dict(tested, self.bindings)
        cold, warm = (jump.target, place + 1) if jumps_if_empty else (place + 1, jump.target)
        span = range(flow.start_of_operand(self.actions, place), place + 1)
        return Guard(slots, span, cold, warm) if slots else None

    def _is_true(self, slot: SlotId) -> bool:
        """Only a builtin is asked. One that is false would be filled again at each call."""
        value = self.finder.by_id[slot].value
        return type(value).__module__ != "builtins" or bool(value)

    def slots_of(self, symbol: Symbol) -> SlotIds:
        """A local stands for a slot if it is assigned nothing but that, or what is put there."""
        if symbol.kind != "local":
            return self.finder.of(symbol, self.bindings)
        found = {self.finder.of(it, self.bindings) or self.put_in(it) or self.put_in(symbol) for it in symbol.sources}
        return found.pop() if len(found) == 1 else NONE

    def put_in(self, value: Symbol) -> SlotIds:
        targets = (target for how, target in value.uses if how == "store" and target.kind != "local")
        return NONE.union(*(self.finder.of(target, self.bindings) for target in targets))

    def stored_at(self, place: int) -> SlotIds:
        op, _, symbol, _ = self.actions[place]
        if isinstance(op.arg, CodeType):
            return self.finder.named(names_in(op.arg)) if _assigns(op.arg) else NONE
        if op.name.startswith("CALL") and symbol.base and symbol.base.is_global("setattr"):
            return self.finder.named(self.names)
        if op.name.startswith("CALL") and symbol.called() == "update" and symbol.base and symbol.base.base:
            return self.finder.in_dict(symbol.base.base, self.bindings)
        return self.finder.of(symbol, self.bindings) if op.name.startswith(("STORE", "DELETE")) else NONE

    def names_at(self, place: int) -> set[str]:
        """The names of the functions that an instruction may load."""
        op, _, symbol, _ = self.actions[place]
        if isinstance(op.arg, CodeType):
            return names_in(op.arg)
        is_load = op.name.startswith(("LOAD_", "IMPORT_FROM")) and symbol.kind in ("global", "closure", "attr")
        return self._names_of(symbol) if is_load else set()

    def _names_of(self, symbol: Symbol) -> set[str]:
        holder = self.bindings.value(symbol.base) if symbol.kind == "attr" else MISSING
        if type(holder) in (dict, list, str) or (isinstance(holder, ModuleType) and module_package(holder)):
            return set()  # `json.load` is not the user's `load`
        function = unwrap(self.bindings.value(symbol))[0]
        return {symbol.name, function.__name__} if type(function) is FunctionType else {symbol.name}

    @lazy
    def _by_name(self) -> dict[str, list[Symbol]]:
        analysis, found = self.bindings.analysis, dict[str, list[Symbol]]()
        for symbol in dict.fromkeys((*analysis.captured(), *analysis.attributes)):
            for name in self._names_of(symbol):
                found.setdefault(name, []).append(symbol)
        return found

    def may_load(self, names: set[str]) -> bool:
        return not names.isdisjoint(self.names) or not names.isdisjoint(self._by_name)

    def calls_of(self, name: str) -> Iterator[Symbol | None]:
        """Each call of the functions with some name. None stands for any other use of one."""
        for symbol in self._by_name.get(name, ()):
            yield from symbol.calls() if symbol.hows() <= {"call"} else [None]
