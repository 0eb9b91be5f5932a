"""One call of ``map`` or ``filter``, and the way to leave it to ``datasets``."""

import dis
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import datasets

from oncemap.engine.latest import set_last_run
from oncemap.engine.options import MapOptions
from oncemap.engine.report import Report
from oncemap.engine.wrapper import configuration, name_of
from oncemap.fingerprint import columns_read
from oncemap.fingerprint.calling import unwrap

RETURNS_NONE = "it returns None, so it is called for its effects"
_MOST_ASYNC_CALLS = 128  # each takes a thread


class LeftToDatasets(Exception):
    """Its text is the reason."""


@dataclass(frozen=True)
class Request:
    """The arguments that say how the function is called, under the names that ``datasets`` gives them."""

    kind: Literal["map", "filter"]
    function: Callable[..., Any]
    fn_kwargs: dict[str, Any]
    input_columns: list[str] | None
    batched: bool
    with_indices: bool
    with_rank: bool = False
    desc: str | None = None

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    @property
    def plain_function(self) -> Callable[..., Any]:
        return configuration(self.function)[0]

    def key_options(self) -> MapOptions:
        """Of the options that ``oncemap.transform`` may have attached, those that leave the meaning alone."""
        attached = configuration(self.function)[1]
        return {"ignore": attached["ignore"], "depends_on": attached["depends_on"], "version": attached["version"]}

    def columns_read(self) -> Collection[str] | None:
        """None stands for all of them."""
        if self.input_columns is not None:
            return self.input_columns
        # It may delete a column that it does not read, and must then find it there.
        return None if _has_del(self.plain_function) else columns_read(self.plain_function, self.fn_kwargs)

    def check_function(self) -> None:
        """Spare a function that is there for its effects a first call, whose outcome a worker may fail to send."""
        if self.kind == "map" and _only_returns_none(self.plain_function):
            raise LeftToDatasets(RETURNS_NONE)

    def tell_left(self, reason: object) -> None:
        set_last_run(None)
        first_line = str(reason).partition("\n")[0].rstrip(".")
        Report(self.desc or name_of(self.plain_function)).say(f"left to datasets, since {first_line}")


def async_calls() -> int:
    """How many calls of an async function may overlap."""
    return int(min(_MOST_ASYNC_CALLS, datasets.config.MAX_NUM_RUNNING_ASYNC_MAP_FUNCTIONS_IN_PARALLEL))


def as_list(names: Any) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def _instructions(function: Any) -> list[dis.Instruction]:
    target = unwrap(function)[0]
    return list(dis.get_instructions(target)) if inspect.isfunction(target) else []


def _has_del(function: Any) -> bool:
    return any(instruction.opname == "DELETE_SUBSCR" for instruction in _instructions(function))


def _only_returns_none(function: Any) -> bool:
    returns = [pair for pair in pairwise(_instructions(function)) if pair[1].opname in ("RETURN_VALUE", "RETURN_CONST")]
    return bool(returns) and all(_gives_none(*pair) for pair in returns)


def _gives_none(before: dis.Instruction, leaving: dis.Instruction) -> bool:
    if leaving.opname == "RETURN_CONST":
        return leaving.argval is None
    return before.opname == "LOAD_CONST" and before.argval is None and not leaving.is_jump_target
