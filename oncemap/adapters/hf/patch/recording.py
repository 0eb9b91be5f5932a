"""The transform that the engine maps. It calls the user's function, and returns the outcome as one row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import datasets
import pyarrow as pa
from xxhash import xxh3_64_digest, xxh32_intdigest

from oncemap.adapters.hf.patch.encoding import NoEncoding
from oncemap.adapters.hf.patch.outcomes import Outcome, can_refill
from oncemap.adapters.hf.patch.request import RETURNS_NONE, Request
from oncemap.engine.wrapper import name_of
from oncemap.fingerprint import Recipe

OUTCOME, DIGEST, SHAPE = "call outcome", "call digest", "call shape"  # the columns of that row
NO_SHAPE = -1
_CALLING = ("kind", "fn_kwargs", "batched", "with_indices", "with_rank")
_FORMAT = 2  # of a stored outcome


class Unstorable(Exception):
    """It ends oncemap's part of a map. It carries the call's outcome, so that the call need not be made again."""

    def __init__(self, reason: str, outcome: Outcome) -> None:
        super().__init__(reason, outcome)
        self.reason, self.outcome = reason, outcome


class Call(NamedTuple):
    arguments: list[Any]
    outcome_of: Callable[[Any], Outcome]  # takes what the function returned


class Handing(ABC):
    """How the engine's arguments become those that ``datasets`` would give the function."""

    request: Request
    keeps_types = False  # whether the reader gets the function's own values, and not what Arrow makes of them

    @abstractmethod
    def call(self, given: tuple[Any, ...]) -> Call: ...

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that it depends on beside the engine's arguments, for the key."""


def recorder(handing: Handing) -> "Recorder":
    return _AsyncRecorder(handing) if handing.request.is_async else Recorder(handing)


class Recorder:
    def __init__(self, handing: Handing) -> None:
        self._handing, self._request = handing, handing.request
        self._function = self._request.plain_function
        self.__qualname__ = name_of(self._function)

    def __oncemap_key__(self) -> Recipe:
        request = self._request
        options = {name: getattr(request, name) for name in _CALLING} | self._handing.settings()
        options["arguments from"] = repr(request.input_columns)
        options |= {"datasets": datasets.__version__, "outcome format": _FORMAT}
        return Recipe(self._function, {name: value for name, value in options.items() if value})

    def __call__(self, /, *given: Any) -> Any:
        arguments, outcome_of = self._handing.call(given)
        return self._as_row(outcome_of(self._function(*arguments, **self._request.fn_kwargs)))

    def _as_row(self, outcome: Outcome) -> dict[str, Any]:
        data = self._encoded(outcome)
        shape = None if self._request.batched else outcome.shape()
        row = {
            OUTCOME: data,
            DIGEST: xxh3_64_digest(data),
            SHAPE: xxh32_intdigest(shape.encode()) if shape else NO_SHAPE,
        }
        return {name: [cell] for name, cell in row.items()} if self._request.batched else row

    def _encoded(self, outcome: Outcome) -> bytes:
        returned = outcome.returned
        if self._request.kind == "map" and outcome.form == "value" and not isinstance(returned, pa.Table):
            raise Unstorable(RETURNS_NONE if returned is None else f"it returns a {type(returned).__name__}", outcome)
        for cell in outcome.altered.values():
            if not can_refill(cell):
                raise Unstorable(f"it changes a {type(cell).__name__} in place", outcome)
        try:
            return outcome.to_bytes(exact=self._handing.keeps_types)
        except NoEncoding as error:
            raise Unstorable(f"oncemap cannot store the {error} that it gives", outcome) from None


class _AsyncRecorder(Recorder):
    async def __call__(self, /, *given: Any) -> Any:
        arguments, outcome_of = self._handing.call(given)
        return self._as_row(outcome_of(await self._function(*arguments, **self._request.fn_kwargs)))
