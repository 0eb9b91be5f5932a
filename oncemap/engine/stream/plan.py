"""What a stream is: a source and stages, which make a chain of cursors for each pass."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from oncemap._errors import InputError
from oncemap.cache import Home
from oncemap.engine.options import MapOptions, Workers, unit_of, updated
from oncemap.engine.stream.choosing import ColumnsCursor, ShareCursor, TakeCursor
from oncemap.engine.stream.cursor import Cursor, Share
from oncemap.engine.wrapper import configuration, is_async, name_of, recipe

_ALL = Share()
_SHAPE_ROWS = ("remove_columns", "on_error", "limit", "distinct")  # in no call's key, but they change what is given


class Source(Protocol):
    """Where rows come from. It has a ``repr``, and a key or a reason why it cannot."""

    def open(self) -> Cursor:
        """Start a pass. Nothing is read yet."""


class Stage:
    is_positional = False  # whether what it gives for a row depends on which rows came before it

    def open(self, upstream: Cursor, home: Home) -> Cursor:
        raise NotImplementedError

    def rows_needed(self, count: int) -> int | None:
        """How many rows give the first ``count`` of its own and no more, if that is sure."""
        return None


@dataclass(frozen=True)
class Apply(Stage):
    kind: Literal["map", "filter"]
    function: Callable[..., Any]
    given: MapOptions
    share: Share = _ALL
    is_part: bool = False  # whether it is given only some shard's rows

    @property
    def _options(self) -> MapOptions:
        return updated(configuration(self.function, self.kind)[1], self.given)

    @property
    def is_positional(self) -> bool:  # type: ignore[override]
        options = self._options
        return self.share != _ALL or unit_of(options) != "row" or options["with_indices"]

    def open(self, upstream: Cursor, home: Home) -> Cursor:
        from oncemap.engine.stream.mapping import MapCursor

        return MapCursor(home, upstream, self.kind, self.function, self._given_here(), self.share, self.is_part)

    def _given_here(self) -> MapOptions:
        """A loader's worker cannot start processes. The loader has spread the calls already."""
        import multiprocessing

        workers = self._options["workers"]
        if not multiprocessing.current_process().daemon:
            return self.given
        if isinstance(workers, Workers) and workers.kind != "thread":
            raise InputError(
                f"{name_of(self.function)} has workers={workers!r}, but a loader's worker cannot start processes."
                " Drop workers=, or load with num_workers=0."
            )
        if isinstance(workers, int) and not is_async(configuration(self.function)[0]):
            return self.given | {"workers": None, "num_proc": None}
        return self.given

    def rows_needed(self, count: int) -> int | None:
        options = self._options
        may_drop_rows = self.kind == "filter" or options["on_error"] == "skip" or options["limit"] is not None
        if may_drop_rows or unit_of(options) != "row":
            return None
        return Deal(self.share).rows_needed(count)

    def __oncemap_key__(self) -> object:
        options: dict[str, Any] = dict(self._options)
        function = recipe(configuration(self.function)[0], self._options)
        return self.kind, function, {name: options[name] for name in _SHAPE_ROWS}, Deal(self.share).__oncemap_key__()

    def __repr__(self) -> str:
        shared = "" if self.share == _ALL else f".{Deal(self.share)!r}"
        return f"{self.kind}({name_of(self.function)}){shared}"


@dataclass(frozen=True)
class Take(Stage):
    count: int
    is_positional = True

    def open(self, upstream: Cursor, home: Home) -> Cursor:
        return TakeCursor(upstream, self.count)

    def rows_needed(self, count: int) -> int:
        return min(count, self.count)

    def __oncemap_key__(self) -> object:
        return self.count

    def __repr__(self) -> str:
        return f"take({self.count})"


@dataclass(frozen=True)
class Deal(Stage):
    share: Share
    is_positional = True

    def open(self, upstream: Cursor, home: Home) -> Cursor:
        return ShareCursor(upstream, self.share)

    def rows_needed(self, count: int) -> int:
        return count and self.share.index + (count - 1) * self.share.count + 1

    def __oncemap_key__(self) -> object:
        return self.share.count, self.share.index

    def __repr__(self) -> str:
        return f"shard({self.share.count}, {self.share.index})"


@dataclass(frozen=True)
class Reshape(Stage):
    """For ``rename_column``, the names are the old one and the new one."""

    method: Literal["select_columns", "remove_columns", "rename_column"]
    names: tuple[str, ...]

    def open(self, upstream: Cursor, home: Home) -> Cursor:
        required = self.names[:1] if self.method == "rename_column" else self.names
        return ColumnsCursor(upstream, self.method, required, self._renaming)

    def _renaming(self, columns: list[str]) -> dict[str, str]:
        if self.method == "select_columns":
            return {name: name for name in self.names if name in columns}
        if self.method == "remove_columns":
            return {name: name for name in columns if name not in self.names}
        old, new = self.names
        if new in columns:
            raise InputError(f"rename_column: there is already a column {new!r}. Remove it, or choose another name.")
        return {name: new if name == old else name for name in columns}

    def rows_needed(self, count: int) -> int:
        return count

    def __oncemap_key__(self) -> object:
        return self.method, self.names

    def __repr__(self) -> str:
        arguments = self.names if self.method == "rename_column" else [list(self.names)]
        return f"{self.method}({', '.join(map(repr, arguments))})"


@dataclass(frozen=True)
class Plan:
    source: Source
    stages: tuple[Stage, ...] = ()

    def then(self, stage: Stage) -> "Plan":
        return replace(self, stages=(*self.stages, stage))

    def shared(self, share: Share) -> "Plan":
        """The plan for one share of the rows. It is taken as early as is right, which spares the others' calls."""
        if share == _ALL:
            return self
        stages = _with_early_takes(self.stages)
        earliest = max((place for place, stage in enumerate(stages) if stage.is_positional), default=0)
        for place, stage in enumerate(stages[earliest:], earliest):
            if isinstance(stage, Apply):
                stages[place] = replace(stage, share=_within(stage.share, share))
                later = (replace(it, is_part=True) if isinstance(it, Apply) else it for it in stages[place + 1 :])
                return replace(self, stages=(*stages[: place + 1], *later))
        return self.then(Deal(share))

    def open(self, home: Home) -> Cursor:
        stages = self.stages
        if Take(0) in stages:  # a map that is asked for no rows would not learn the columns
            stages = (Take(0), *(stage for stage in stages if stage != Take(0)))
        with ExitStack() as on_failure:
            cursor = self.source.open()
            for stage in stages:
                on_failure.callback(cursor.close)
                cursor = stage.open(cursor, home)
            on_failure.pop_all()
        return cursor

    def __oncemap_key__(self) -> object:
        return self.source, self.stages

    def __repr__(self) -> str:
        return ".".join([f"Stream({self.source!r})", *map(repr, self.stages)])


def _with_early_takes(stages: tuple[Stage, ...]) -> list[Stage]:
    """The same rows, with each take moved before the stages for which it can count the rows that they need."""
    moved: list[Stage] = []
    for stage in stages:
        place = len(moved)
        while isinstance(stage, Take) and place and (needed := moved[place - 1].rows_needed(stage.count)) is not None:
            stage, place = Take(needed), place - 1
        moved.insert(place, stage)
    return moved


def _within(outer: Share, inner: Share) -> Share:
    return Share(outer.count * inner.count, outer.index + outer.count * inner.index)
