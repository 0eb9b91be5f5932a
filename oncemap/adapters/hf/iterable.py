"""``oncemap.map`` and ``oncemap.filter`` in place of the methods of a ``datasets.IterableDataset``."""

from collections.abc import Callable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import Any, Literal

import datasets
import pyarrow as pa
from datasets.iterable_dataset import _BaseExamplesIterable

from oncemap._errors import InputError
from oncemap.adapters.hf.formatted import Form, formatted
from oncemap.adapters.hf.streaming import cursor_over, order_of
from oncemap.adapters.hf.view import features_of
from oncemap.cache import Home
from oncemap.engine.options import MapOptions
from oncemap.engine.stream import passes
from oncemap.engine.stream.cursor import Cursor
from oncemap.engine.stream.mapping import checked_options
from oncemap.engine.stream.plan import Apply
from oncemap.engine.stream.sending import Sendable
from oncemap.engine.stream.sources import Tables, split
from oncemap.engine.stream.widening import misfit
from oncemap.engine.wrapper import configuration
from oncemap.table import Mismatch, declared_schema
from oncemap.table.joining import widened


def apply_to_iterable(
    kind: Literal["map", "filter"], data: Any, function: Callable[..., Any], home: Home, given: MapOptions
) -> Any:
    options = checked_options(function, kind, given)
    is_formatted = data._formatting and options["batch_format"] == "python" and "batch_format" not in given
    form = data._formatting.format_type if is_formatted else None
    info = data.info.copy()
    info.features = _features_after(kind, data.features, options)
    stage = Sendable(Apply(kind, function, given))
    examples = MappedExamples(data._ex_iterable, home, stage, form, data.features, info.features)
    tokens = data._token_per_repo_id
    return datasets.IterableDataset(
        examples, info, data.split, data._formatting, token_per_repo_id=tokens, **order_of(data)
    )


def _features_after(kind: str, before: Any, options: MapOptions) -> Any:
    """Before a call, only ``features=`` can say which columns the function returns."""
    kept = {name: feature for name, feature in (before or {}).items() if name not in (options["remove_columns"] or ())}
    if not isinstance(given := options["schema"], datasets.Features):
        return datasets.Features(kept) if kind == "filter" and before and given is None else None
    return given.copy() if set(kept) <= set(given) else datasets.Features(kept | given)


class MappedExamples(_BaseExamplesIterable):  # type: ignore[misc]
    """It maps whichever shards ``datasets`` gives it, in their order.

    It reads ahead, so its state is a count of the rows given. To resume it passes over those, whose calls are stored.
    """

    def __init__(
        self, examples: Any, home: Home, stage: Sendable[Apply], form: str | None, before: Any, after: Any
    ) -> None:
        super().__init__()
        self.ex_iterable = examples  # by this name, `datasets` finds the generators to seed anew
        self._home, self._stage, self._form = home, stage, form
        self._features_before, self._features = before, after

    def __oncemap_key__(self) -> object:
        return self.ex_iterable, self._stage.value, self._form, self._features_before, self._features

    @property
    def features(self) -> Any:
        return self._features

    @property
    def is_typed(self) -> bool:
        return self._features is not None

    @property
    def num_shards(self) -> int:
        return int(self.ex_iterable.num_shards)

    def shuffle_data_sources(self, *args: Any, **kwargs: Any) -> "MappedExamples":
        return self._over(self.ex_iterable.shuffle_data_sources(*args, **kwargs))

    def shard_data_sources(self, *args: Any, **kwargs: Any) -> "MappedExamples":
        part = self._over(self.ex_iterable.shard_data_sources(*args, **kwargs))
        part._stage = Sendable(replace(self._stage.value, is_part=True))
        return part

    def reshard_data_sources(self) -> "MappedExamples":
        return self._over(self.ex_iterable.reshard_data_sources())

    def _over(self, examples: Any) -> "MappedExamples":
        return MappedExamples(examples, self._home, self._stage, self._form, self._features_before, self._features)

    def _init_state_dict(self) -> dict[str, Any]:
        self._state_dict: dict[str, Any] = {"rows_given": 0, "type": type(self).__name__}
        return self._state_dict

    @property
    def rows_given(self) -> int:
        return int(self._state_dict["rows_given"]) if self._state_dict else 0

    def open_cursor(self) -> Cursor:
        """A pass from the first row."""
        examples = copy(self.ex_iterable)
        examples._init_state_dict()
        upstream = cursor_over(examples, self._features_before)
        if self._form is None:
            return self._stage.value.open(upstream, self._home)
        return _FormattedMap(upstream, self._home, self._stage.value, self._form)

    @property
    def iter_arrow(self) -> Callable[[], Iterator[tuple[int, pa.Table]]] | None:
        """Without features, ``datasets`` could not decode the cells of a table."""
        return self._iter_arrow if self.is_typed else None

    def _iter_arrow(self) -> Iterator[tuple[int, pa.Table]]:
        state = self._state_dict or {"rows_given": 0}
        for table in self._tables(state["rows_given"]):
            state["rows_given"] += len(table)
            yield state["rows_given"], table

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        state = self._state_dict or {"rows_given": 0}
        for table in self._tables(state["rows_given"]):
            for row in passes.python_rows(table):
                state["rows_given"] += 1
                yield state["rows_given"], row

    def _tables(self, first_row: int) -> Tables:
        schema, rows = declared_schema(self._features), 0
        with closing(passes.tables(self.open_cursor())) as tables:
            for table in tables:
                _, wanted = split(table, min(len(table), max(0, first_row - rows)))
                rows += len(table)
                if len(wanted):
                    yield _in_features(wanted, schema, rows - len(wanted)) if self.is_typed else wanted


def _in_features(table: pa.Table, schema: pa.Schema, first_row: int) -> pa.Table:
    if unlisted := [name for name in table.column_names if name not in schema.names]:
        raise InputError(f"the map of an IterableDataset gives a column {unlisted[0]!r}. Add it to features=.")
    try:
        return widened(table, schema)
    except Mismatch as error:
        raise misfit(error, first_row) from None


class _FormattedMap(Cursor):
    """A formatter needs the columns and their features, which are those of the first row."""

    def __init__(self, upstream: Cursor, home: Home, stage: Apply, form: str) -> None:
        self._input, self._home, self._stage, self._form = _Peeking(upstream), home, stage, form
        self._mapped: Cursor | None = None

    def read(self, most: int | None) -> pa.Table | None:
        if self._mapped is None:
            if (schema := self._input.first_schema()) is None:
                return None
            options = checked_options(self._stage.function, self._stage.kind, self._stage.given)
            plain, _ = configuration(self._stage.function)
            function = formatted(self._stage.kind, Form(self._form, {}, features_of(schema)), plain, options)
            self._mapped = replace(self._stage, function=function, given={}).open(self._input, self._home)
        return self._mapped.read(most)

    def close(self) -> None:
        (self._mapped or self._input).close()


class _Peeking(Cursor):
    def __init__(self, upstream: Cursor) -> None:
        self._upstream = upstream
        self._first: pa.Table | None = None
        self._columns: set[str] = set()

    def first_schema(self) -> pa.Schema | None:
        while (table := self._upstream.read(1)) is not None:
            if len(table):
                self._first, self._columns = table, set(table.column_names)
                return table.schema
        return None

    def read(self, most: int | None) -> pa.Table | None:
        if self._first is not None and most != 0:
            table, self._first = self._first, None
            return table
        table = self._upstream.read(most)
        if table is not None and (late := [name for name in table.column_names if name not in self._columns]):
            raise InputError(
                f"the first row of an IterableDataset with a format lacks the column {late[0]!r}, which later rows"
                " have. Give the dataset features."
            )
        return table

    def close(self) -> None:
        self._upstream.close()
