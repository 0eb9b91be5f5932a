"""The map and the filter of an IterableDataset. In each pass, ``datasets`` is given a stand-in for the function."""

import pickle
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import datasets
import pyarrow as pa
from datasets.formatting import TensorFormatter, get_formatter
from datasets.iterable_dataset import FilteredExamplesIterable, MappedExamplesIterable, _examples_to_batch

from oncemap._errors import CacheError, OncemapError, TransformError
from oncemap.adapters.hf.patch.lookahead import ROWS, Lookahead, PackedRows
from oncemap.adapters.hf.patch.outcomes import Handed, Outcome, of_result, of_verdict
from oncemap.adapters.hf.patch.pickling import full_pickle
from oncemap.adapters.hf.patch.recording import OUTCOME, Call, Handing, Unstorable, recorder
from oncemap.adapters.hf.patch.request import LeftToDatasets, Request, as_list, async_calls
from oncemap.cache import History, Home, Reason
from oncemap.engine.options import MapOptions
from oncemap.engine.step import current_mode, is_off
from oncemap.engine.stream import passes
from oncemap.engine.stream.mapping import MapCursor
from oncemap.engine.stream.round import Round
from oncemap.inputs.input import Input

_ROWS_AHEAD, _DECODED_ROWS_AHEAD = 2048, 64  # rows wait in memory for ``datasets``, with their images decoded
_NOT_DATA = "a cell that it reads is more than data, as an audio decoder or an instance of your own class is"
_DRAWS = "it draws random numbers, which must be new in each pass"


def cache_calls(mapped: Any, home: Home) -> None:
    """Take an IterableDataset that ``map`` or ``filter`` has just made."""
    if type(mapped._ex_iterable) in _CACHED:
        mapped._ex_iterable = _cached(mapped._ex_iterable, home)


def _cached(plain: Any, home: Home) -> Any:
    cached = object.__new__(_CACHED[type(plain)])
    vars(cached).update(vars(plain), _oncemap_home=home)
    return cached


class _Cached:
    """What is added to the iterables of ``datasets``. They still make every row, and keep their own state."""

    _oncemap_unpatched_class: type[Any]
    _oncemap_home: Home

    def _plain(self) -> Any:
        """The iterable as ``datasets`` made it. That is also what a key sees."""
        plain = object.__new__(self._oncemap_unpatched_class)
        vars(plain).update(vars(self))
        del plain._oncemap_home
        return plain

    def _init_state_dict(self) -> Any:
        self._state_dict = self._plain()._init_state_dict()
        return self._state_dict

    def shuffle_data_sources(self, *args: Any, **kwargs: Any) -> Any:
        return _cached(self._plain().shuffle_data_sources(*args, **kwargs), self._oncemap_home)

    def shard_data_sources(self, *args: Any, **kwargs: Any) -> Any:
        return _cached(self._plain().shard_data_sources(*args, **kwargs), self._oncemap_home)

    def reshard_data_sources(self) -> Any:
        return _cached(self._plain().reshard_data_sources(), self._oncemap_home)

    def _iter(self) -> Iterator[Any]:
        plain = self._plain()
        with closing(_Pass(plain, self._oncemap_home)):
            yield from plain._iter()

    def _iter_arrow(self, max_chunksize: int | None = None) -> Iterator[Any]:
        plain = self._plain()
        with closing(_Pass(plain, self._oncemap_home)):
            yield from plain._iter_arrow(max_chunksize)


class CachedMap(_Cached, MappedExamplesIterable):  # type: ignore[misc]
    _oncemap_unpatched_class = MappedExamplesIterable


class CachedFilter(_Cached, FilteredExamplesIterable):  # type: ignore[misc]
    _oncemap_unpatched_class = FilteredExamplesIterable


_CACHED = {MappedExamplesIterable: CachedMap, FilteredExamplesIterable: CachedFilter}


class _Pass:
    """It puts a lookahead and a stand-in into ``plain``, an iterable of ``datasets`` that serves this pass alone."""

    def __init__(self, plain: Any, home: Home) -> None:
        is_filter = isinstance(plain, FilteredExamplesIterable)
        function = plain.mask_function if is_filter else plain.function
        calling = as_list(plain.input_columns), bool(plain.batched), bool(plain.with_indices)
        self._request = request = Request("filter" if is_filter else "map", function, plain.fn_kwargs, *calling)
        self._outcomes: Generator[Outcome, None, None] | None = None
        self._lookahead: Lookahead | None = None
        if is_off():
            return
        try:
            _check(request, plain)
            self._start(plain, home)
        except (LeftToDatasets, OncemapError) as reason:
            request.tell_left(reason)
            return
        stand_in = self._play_or_await if request.is_async else self._play_or_call
        plain.ex_iterable = self._lookahead
        plain.function = partial(plain.function.func, stand_in, **plain.function.keywords) if is_filter else stand_in

    def _start(self, plain: Any, home: Home) -> None:
        request, state = self._request, plain._state_dict
        handing = _IterableHanding(request, plain.formatting, state["previous_state_example_idx"] if state else 0)
        step = plain.batch_size if request.batched else 1
        self._lookahead = Lookahead(plain.ex_iterable, state, handing.has_tables)
        rows = PackedRows(self._lookahead, handing.pack, step, bool(plain.drop_last_batch))
        given: MapOptions = request.key_options() | {"input_columns": ROWS, "remove_columns": ROWS}
        given |= {"with_indices": request.with_indices, "batched": request.batched, "batch_size": step}
        given |= {"workers": async_calls() if request.is_async else None}
        cursor = _Cursor(home, rows, "map", recorder(handing), given)
        features = plain.ex_iterable.features
        is_decoded = features and any(features._column_requires_decoding.values())
        cursor.calls_ahead = max(1, (_DECODED_ROWS_AHEAD if is_decoded else _ROWS_AHEAD) // step)
        self._outcomes = self._recorded(cursor)

    def _recorded(self, cursor: "_Cursor") -> Generator[Outcome, None, None]:
        """The outcomes of the calls in order, for as long as oncemap makes them."""
        reason: object = _NOT_DATA  # nothing else ends the engine's rows too soon
        failure: BaseException | None = None
        try:
            with closing(passes.tables(cursor)) as tables:
                for table in tables:
                    yield from (Outcome.from_bytes(cell.as_py(), keeps_devices=True) for cell in table[OUTCOME])
        except (LeftToDatasets, OncemapError) as error:
            if isinstance(error, CacheError) and current_mode().compares:
                raise
            reason, failure = error, error.__cause__ if isinstance(error, TransformError) else None
        if isinstance(failure, Unstorable):
            self._request.tell_left(failure.reason)
            yield failure.outcome
        elif failure is not None:
            raise failure
        else:
            self._request.tell_left(reason)

    def _next(self, arguments: tuple[Any, ...]) -> tuple[Outcome | None, Any]:
        assert self._outcomes
        names = self._request.input_columns
        return next(self._outcomes, None), arguments[0] if names is None else dict(zip(names, arguments, strict=False))

    def _play_or_call(self, /, *arguments: Any, **kwargs: Any) -> Any:
        outcome, row = self._next(arguments)
        return self._request.function(*arguments, **kwargs) if outcome is None else outcome.play(row)

    async def _play_or_await(self, /, *arguments: Any, **kwargs: Any) -> Any:
        outcome, row = self._next(arguments)
        return await self._request.function(*arguments, **kwargs) if outcome is None else outcome.play(row)

    def close(self) -> None:
        if self._outcomes:
            self._outcomes.close()
        if self._lookahead:
            self._lookahead.close()


def _check(request: Request, plain: Any) -> None:
    if not datasets.is_caching_enabled():
        raise LeftToDatasets("datasets.disable_caching() is in force")
    if request.batched and (plain.batch_size or 0) <= 0:
        raise LeftToDatasets("its one batch is the whole stream")
    if request.with_indices and plain.formatting and plain.formatting.is_table:
        raise LeftToDatasets("the indices of a stream of tables depend on how it is read")


class _IterableHanding(Handing):
    """The engine's rows are pickles of what the function reads, so the function sees exactly what names its call."""

    keeps_types = True

    def __init__(self, request: Request, formatting: Any, first_index: int) -> None:
        self.request = request
        self._format = formatting.format_type if formatting else None
        self.has_tables = bool(formatting and formatting.is_table)
        self._first_index = first_index if request.with_indices else 0
        self._read = None if self.has_tables else request.columns_read()

    def settings(self) -> dict[str, Any]:
        return {"rows": "streamed", "format": self._format, "first index": self._first_index}

    def pack(self, content: Any) -> list[bytes | None] | None:
        """A table is a whole call's input, so it goes in the place of its first row."""
        if self._read is not None:
            content = {name: cell for name, cell in content.items() if name in self._read}
        data = full_pickle(content)
        if data is None:
            return None
        return [data, *[None] * (len(content) - 1)] if self.has_tables else [data]

    def call(self, given: tuple[Any, ...]) -> Call:
        request, names = self.request, self.request.input_columns
        contents = [pickle.loads(data) for data in (given[0] if request.batched else given[:1]) if data is not None]
        if self.has_tables:
            table = contents[0]
            row = table if names is not None else get_formatter(self._format).format_batch(table)
        else:
            row = self._batch(contents) if request.batched else contents[0]
        arguments = [row] if names is None else [row[name] for name in names]
        if request.with_indices:
            first = self._first_index
            arguments.append([first + index for index in given[1]] if request.batched else first + given[1])
        if self.has_tables:
            return Call(arguments, of_result)
        handed = Handed()
        for name, cell in row.items():
            handed.hand(name, cell)
        return Call(arguments, partial(self._outcome, handed, row))

    def _batch(self, rows: list[dict[str, Any]]) -> Any:
        batch, formatter = _examples_to_batch(rows), get_formatter(self._format)
        return formatter.recursive_tensorize(batch) if isinstance(formatter, TensorFormatter) else batch

    def _outcome(self, handed: Handed, row: dict[str, Any], result: Any) -> Outcome:
        if self.request.kind == "filter":
            result = of_verdict(result, self.request.batched).returned
        return handed.of_dict_row(row, result)


class _Round(Round):
    def plan(self, history: History) -> Reason | None:
        reason = super().plan(history)
        if _has_draws(self._miss.found.all_inputs()):
            raise LeftToDatasets(_DRAWS)
        return reason


class _Cursor(MapCursor):
    """It stops once the function turns out to need a call for each row as that row is read."""

    round_class = _Round
    calls_ahead = 1

    def read(self, most: int | None) -> pa.Table | None:
        if self._latest and not self._ready and not self._error:
            if _has_draws(self._latest.inputs):
                raise LeftToDatasets(_DRAWS)
            if self._pass.has_drifted:
                raise LeftToDatasets("it keeps state from call to call")
        return super().read(self.calls_ahead)


def _has_draws(inputs: list[Input]) -> bool:
    return any(seen.aspect == "generator" for seen in inputs)
