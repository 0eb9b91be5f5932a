"""Bytecode as one instruction set, whatever the Python version, the line breaks or where a module was imported."""

import dis
import sys
from bisect import bisect_left
from collections.abc import Collection, Container, Iterator, Set
from itertools import takewhile
from types import CodeType
from typing import Any

_JUMPS = frozenset(dis.hasjrel) | frozenset(dis.hasjabs)
_SILENT = {"CACHE", "COPY_FREE_VARS", "EXTENDED_ARG", "MAKE_CELL", "NOP", "NOT_TAKEN", "PRECALL", "RESUME"}
_CELLS = 0x08
_HINTS = 0x04 | 0x10  # evaluated at once, or on demand
_PLACE = ("__firstlineno__", "__module__", "__qualname__")  # where a class body was written
_SAME = {
    "LOAD_CLOSURE": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_SMALL_INT": "LOAD_CONST",
}
# The compiler fuses two instructions only when they share a line.
_FUSED = {
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}


class Op:
    """One instruction. `effect` is its change to the stack's depth, and `jump_effect` that when it jumps."""

    __slots__ = ("arg", "effect", "jump_effect", "name", "offset", "target")

    def __init__(self, name: str, arg: Any, effect: int, offset: int) -> None:
        self.name, self.arg, self.effect, self.offset = name, arg, effect, offset
        self.target: int | None = None
        self.jump_effect = 0


Handler = tuple[int, int, int, int]  # the first and last-plus-one instruction covered, the handler, its stack depth


Member = tuple[str, ...]  # the kind and name of a variable that holds a module, and the attributes read from it


def read(
    code: CodeType, unhinted: Container[int] = (), outside: Set[str] = frozenset(), members: Collection[Member] = ()
) -> tuple[list[Op], list[Handler]]:
    """The instructions and exception handlers of some code. Jumps and handlers give positions in the list.

    `unhinted` holds the identities of nested code whose functions are to be made without their type hints. The closure
    variables in `outside` are passed on as globals are, unseen. Each of `members` is loaded by one instruction.
    """
    ops: list[Op] = []
    for instruction in dis.get_instructions(code):
        for op in _plain(instruction, code):
            _append(ops, op)
    for op in [op for op in ops if op.name == "LOAD_CONST" and id(op.arg) in unhinted]:
        _drop_hints(ops, ops.index(op))
    for op in [op for op in ops if op.name == "LOAD_CELLS" and outside >= op.arg]:
        _drop_cells(ops, ops.index(op))
    ops = _with_members(ops, outside, members) if members else ops
    for op in ops:
        op.arg = None if op.name == "LOAD_CELLS" else op.arg
    offsets = [op.offset for op in ops]
    for op in ops:
        if op.target is not None:
            op.target = bisect_left(offsets, op.target)
    entries = dis.Bytecode(code).exception_entries if code.co_exceptiontable else []  # type: ignore[attr-defined]
    handlers = []
    for entry in entries:
        start, end, target = (bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target))
        handlers.append((start, end, target, entry.depth + entry.lasti + 1))
    return ops, handlers


def _append(ops: list[Op], op: Op) -> None:
    if op.name == "LOAD_CONST" and isinstance(op.arg, CodeType) and op.arg.co_freevars:
        # A closure's cells are loaded in the order of their names, which must not count.
        op.offset = ops[-len(op.arg.co_freevars) - 1].offset
        ops[-len(op.arg.co_freevars) - 1 :] = [Op("LOAD_CELLS", set(op.arg.co_freevars), 1, op.offset)]
    elif op.name == "STORE_NAME" and op.arg in _PLACE and ops[-1].name in ("LOAD_CONST", "LOAD_NAME"):
        ops[-1] = Op("LOAD_CONST", None, 1, ops[-1].offset)
    ops.append(op)


def _drop_hints(ops: list[Op], place: int) -> None:
    """Remove the expression that gives a function its hints, which ends just before its cells and code are loaded."""
    start = end = place - bool(ops[place].arg.co_freevars)
    if (taker := _taker(ops, place, _HINTS)) is None:
        return
    while start and sum(op.effect for op in ops[start:end]) != 1:
        start -= 1
    if all(op.target is None for op in ops[start:end]):
        _take_less(ops, taker, _HINTS)
        del ops[start:end]


def _drop_cells(ops: list[Op], place: int) -> None:
    if taker := _taker(ops, place + 1, _CELLS):
        _take_less(ops, taker, _CELLS)
        del ops[place]


def _taker(ops: list[Op], place: int, part: int) -> Op | None:
    """The instruction that gives one of its parts to the function whose code is loaded at a place."""
    steps = takewhile(lambda op: op.name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"), ops[place + 1 :])
    return next((op for op in steps if (op.arg or 0) & part), None)


def _take_less(ops: list[Op], taker: Op, part: int) -> None:
    if taker.name == "MAKE_FUNCTION":
        taker.arg, taker.effect = taker.arg & ~part, taker.effect + 1
    else:
        ops.remove(taker)


def _with_members(ops: list[Op], outside: Set[str], members: Collection[Member]) -> list[Op]:
    """`utils.clean` becomes one load, as `clean` is."""
    joined: list[Op] = []
    targets = {op.target for op in ops}
    loaded: Member = ()
    for op in ops:
        if op.name == "LOAD_ATTR" and op.offset not in targets and (*loaded, op.arg) in members:
            loaded = (*loaded, op.arg)
            joined[-1] = Op("LOAD_MEMBER", loaded, 1, joined[-1].offset)
            continue
        joined.append(op)
        if op.name == "LOAD_GLOBAL":
            loaded = ("global", op.arg)
        else:
            loaded = ("closure", op.arg) if op.name == "LOAD_DEREF" and op.arg in outside else ()
    return joined


def comparison(op: Op) -> str:
    """Such as "==", if the instruction compares. Later versions keep flags in the low bits of its argument."""
    flags = {(3, 11): 0, (3, 12): 4}.get(sys.version_info[:2], 5)
    return dis.cmp_op[op.arg >> flags] if op.name == "COMPARE_OP" else ""


def _plain(instruction: dis.Instruction, code: CodeType) -> Iterator[Op]:
    name, arg, offset = _SAME.get(instruction.opname, instruction.opname), instruction.argval, instruction.offset
    if name in _SILENT:
        return
    effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
    if name in _FUSED:
        for part, variable in zip(_FUSED[name], arg, strict=True):
            yield Op(part, variable, 1 if part == "LOAD_FAST" else -1, offset)
    elif name in ("LOAD_GLOBAL", "LOAD_ATTR"):
        # A call takes a second slot, which these may fill or leave to a PUSH_NULL.
        alone = int(name == "LOAD_GLOBAL")
        load, spare = [Op(name, arg, alone, offset)], [Op("PUSH_NULL", None, 1, offset)] * (effect - alone)
        yield from spare + load if alone else load + spare
    elif name == "RETURN_CONST":
        yield Op("LOAD_CONST", arg, 1, offset)
        yield Op("RETURN_VALUE", None, -1, offset)
    elif name == "LOAD_COMMON_CONSTANT":
        constant = dis._common_constants[instruction.arg]  # type: ignore[attr-defined]
        kind, value = ("LOAD_BUILTIN", constant.__name__) if callable(constant) else ("LOAD_CONST", constant)
        yield Op(kind, value, 1, offset)
    elif name == "CALL":  # Python 3.11 shares this effect with PRECALL
        yield Op(name, arg, -1 - arg, offset)
    elif name == "KW_NAMES":
        yield Op(name, code.co_consts[instruction.arg or 0], 0, offset)
    elif name == "BINARY_OP":
        symbol = instruction.argrepr
        yield Op("BINARY_SUBSCR", None, -1, offset) if symbol == "[]" else Op(name, symbol, -1, offset)
    elif instruction.opcode in _JUMPS:
        op = Op(name, None, effect, offset)
        op.target, op.jump_effect = arg, dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
        yield op
    else:
        named = instruction.opcode in dis.hasname or instruction.opcode in dis.haslocal + dis.hasfree
        if name == "LOAD_SUPER_ATTR":
            arg = (arg, (instruction.arg or 0) & 3)
        yield Op(name, arg if named or name == "LOAD_CONST" else instruction.arg, effect, offset)
