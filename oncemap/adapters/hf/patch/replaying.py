"""The stand-ins that the methods of a Dataset are given in place of the user's function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._digests import digest_of
from oncemap.adapters.hf.patch.outcomes import Outcome, as_batch
from oncemap.adapters.hf.patch.recording import DIGEST, NO_SHAPE, OUTCOME, SHAPE
from oncemap.adapters.hf.patch.request import Request
from oncemap.cache import Manifest
from oncemap.table import Positions
from oncemap.table.digests import column_digest

_BLOCK = 1024  # outcomes that are fetched at once


class Recording:
    """The outcomes of a map's calls. Row ``i`` of ``stored`` is that of the call which starts at row ``starts[i]``.

    If one could not be stored, it is ``held`` under its first row, and the calls after it have not been made.
    """

    def __init__(self, stored: Manifest, starts: Positions, held: dict[int, Outcome] | None = None) -> None:
        self._stored, self._starts, self._held = stored, starts, held or {}
        self._block: tuple[int, Any] = -1, None

    def digest(self) -> str:
        """Of what the calls did, however they are stored."""
        return digest_of(column_digest(self._column(DIGEST).chunks).hex())

    def has_one_shape(self) -> bool:
        shapes = self._column(SHAPE).to_numpy()
        return bool(shapes[0] != NO_SHAPE and (shapes == shapes[0]).all())

    def _column(self, name: str) -> pa.ChunkedArray:
        return self._stored.only([name]).to_arrow()[name]

    def at(self, row: int) -> Outcome | None:
        place = int(np.searchsorted(self._starts, row))
        if place == len(self._starts) or self._starts[place] != row:
            return self._held.get(row)
        first = place - place % _BLOCK
        if self._block[0] != first:
            self._block = first, self._stored.slice(first, min(first + _BLOCK, self._stored.length))[OUTCOME]
        return Outcome.from_bytes(self._block[1][place - first].as_py())

    def play_call(self, row: Any, index: int | list[int]) -> Any:
        outcome = self.at(_first(index))
        assert outcome is not None
        return outcome.play(row)

    def play_rows(self, batch: Any, indices: list[int]) -> Any:
        """The calls of a per-row function, a batch at a time. That spares ``datasets`` most of its work for a row."""
        cells = self._stored.slice(indices[0], indices[-1] + 1)[OUTCOME].to_pylist()
        return as_batch([Outcome.from_bytes(cell) for cell in cells], batch).play(batch)

    def or_else(self, request: Request) -> Callable[..., Any]:
        """A function that plays back the calls which were made, and makes the others. It must be given the index."""
        return partial(_play_or_await if request.is_async else _play_or_call, self, request)


def _first(index: int | list[int]) -> int:
    return index[0] if isinstance(index, list) else index


def _find(recording: Recording, request: Request, arguments: tuple[Any, ...]) -> tuple[Outcome | None, list[Any]]:
    """A call's outcome if there is one, and the arguments that the user's function takes."""
    own = list(arguments)
    place = -2 if request.with_rank else -1
    index = own[place] if request.with_indices else own.pop(place)
    return recording.at(_first(index)), own


def _play_or_call(recording: Recording, request: Request, /, *arguments: Any, **kwargs: Any) -> Any:
    outcome, own = _find(recording, request, arguments)
    return request.function(*own, **kwargs) if outcome is None else outcome.play(arguments[0])


async def _play_or_await(recording: Recording, request: Request, /, *arguments: Any, **kwargs: Any) -> Any:
    outcome, own = _find(recording, request, arguments)
    return await request.function(*own, **kwargs) if outcome is None else outcome.play(arguments[0])
