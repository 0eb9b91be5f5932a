"""The order in which a function's instructions can run."""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from oncemap.fingerprint.code.bytecode import Op
from oncemap.fingerprint.code.symbols import Symbol

JUMPS = {"JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_FORWARD"}
ENDS = {*JUMPS, "RAISE_VARARGS", "RERAISE", "RETURN_VALUE"}


class Action(NamedTuple):
    """An instruction, with the symbols that it deals with."""

    op: Op
    operands: list[Symbol]  # the top two of the stack before it
    symbol: Symbol  # what it assigns to, or else the top of the stack after it
    handler: int | None  # where an exception leads


def successors(actions: list[Action], place: int) -> list[int]:
    """Where an instruction leads, if it does not raise."""
    op = actions[place].op
    onward = [] if op.name in ENDS else [place + 1]
    return onward if op.target is None else [*onward, op.target]


def reachable(
    actions: list[Action], starts: Iterable[int], leads_to: Callable[[int], list[int]], avoided: Container[int] = ()
) -> set[int]:
    """By way of exceptions too."""
    found: set[int] = set()
    pending = list(starts)
    while pending:
        place = pending.pop()
        if place not in found and place not in avoided and place < len(actions):
            found.add(place)
            handler = actions[place].handler
            pending += leads_to(place) if handler is None else [*leads_to(place), handler]
    return found


def start_of_operand(actions: list[Action], place: int) -> int:
    """The first instruction of the expression whose value an instruction takes."""
    start, depth = place, 0
    while start and depth != 1:
        start -= 1
        depth += actions[start].op.effect
    return start
