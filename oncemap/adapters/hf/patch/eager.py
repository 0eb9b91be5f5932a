"""``Dataset.map`` and ``Dataset.filter``: record the function's calls, then let the method play them back."""

import copy
import glob
import os
import re
from collections.abc import Callable, Iterable
from string import Formatter
from typing import Any, Literal

import datasets
import multiprocess
import numpy as np
from datasets.arrow_dataset import transmit_format
from datasets.fingerprint import update_fingerprint

from oncemap._errors import CacheError, OncemapError, TransformError
from oncemap.adapters.hf.patch.batches import Batches
from oncemap.adapters.hf.patch.handing import DatasetHanding
from oncemap.adapters.hf.patch.recording import Unstorable, recorder
from oncemap.adapters.hf.patch.replaying import Recording
from oncemap.adapters.hf.patch.request import LeftToDatasets, Request, as_list, async_calls
from oncemap.adapters.hf.reading import from_hf
from oncemap.cache import Home, Manifest
from oncemap.cache.board import Board
from oncemap.engine.map.shared import SharedMap
from oncemap.engine.options import MapOptions, Workers
from oncemap.engine.report import Run
from oncemap.engine.step import current_mode
from oncemap.inputs.input import Input
from oncemap.table import Mismatch

Options = dict[str, Any]  # every argument of the method but the dataset, by name
_TABLE_FORMATS = ("arrow", "pandas", "polars")
_FORMAT_ATTRIBUTES = ("_format_type", "_format_kwargs", "_format_columns", "_output_all_columns")
_WRITTEN_AT_ONCE = 1000
# The key or the outcomes stand for some of these, and the others do not change the result.
_NOT_IN_FINGERPRINT = (
    *("function", "fn_kwargs", "num_proc", "suffix_template", "desc"),
    *("load_from_cache_file", "cache_file_name", "new_fingerprint"),
)


def apply(method: Callable[..., Any], kind: Literal["map", "filter"], data: Any, options: Options, home: Home) -> Any:
    """What ``method(data, **options)`` gives."""
    if not len(data) or _is_refused(data, options):
        return method(data, **options)
    request = Request(
        kind,
        options["function"],
        dict(options["fn_kwargs"] or {}),
        as_list(options["input_columns"]),
        batched=bool(options["batched"]),
        with_indices=bool(options["with_indices"]),
        with_rank=bool(options["with_rank"]),
        desc=options["desc"],
    )
    step = _record(request, data, options, home)
    if step is None:
        return method(data, **options)
    if step.users_error is not None:
        raise step.users_error
    if step.unstorable is not None:
        request.tell_left(step.unstorable.reason)
        rest = {"function": step.recording.or_else(request), "with_indices": True}
        return method(data, **options | rest | {"new_fingerprint": _fingerprint(data, options, step, None)})
    fingerprint = _fingerprint(data, options, step, step.recording.digest())
    return _play(method, request, data, options | {"new_fingerprint": fingerprint}, step.recording)


def _is_refused(data: Any, options: Options) -> bool:
    """Whether ``datasets`` raises an error of its own for these arguments, before any call."""
    named = {*(as_list(options["input_columns"]) or ()), *(as_list(options.get("remove_columns")) or ())}
    fields = {field for _, field, _, _ in Formatter().parse(options["suffix_template"]) if field}
    return bool(
        not named <= set(data.column_names)
        or (options["keep_in_memory"] and options["cache_file_name"] is not None)
        or (options["num_proc"] or 0) < 0
        or fields != {"rank", "num_proc"}
    )


def _record(request: Request, data: Any, options: Options, home: Home) -> "_Step | None":
    """None, if it is all left to ``datasets``."""
    step = None
    try:
        _check(request, data, options)
        step = _Step(request, data, options, home)
        step.record()
    except (LeftToDatasets, OncemapError) as error:
        if isinstance(error, CacheError) and current_mode().compares:  # the difference that it was asked to look for
            raise
        if step and step.has_lost_state:  # datasets could not start from the beginning either
            raise
        request.tell_left(error)
        return None
    return step


def _check(request: Request, data: Any, options: Options) -> None:
    if not datasets.is_caching_enabled():
        raise LeftToDatasets("datasets.disable_caching() is in force")
    if options["load_from_cache_file"] in (None, True) and (path := _named_file(data, options)):
        raise LeftToDatasets(f"cache_file_name or new_fingerprint names a result that exists: {path}")
    if request.with_rank and _shards(data, options) > 1:
        raise LeftToDatasets("with_rank and num_proc tie each row to one process")
    if data.list_indexes() and (request.kind == "filter" or request.batched):
        raise LeftToDatasets("the dataset has a search index")
    if request.kind == "filter" and not request.batched and data._format_type == "custom":
        raise LeftToDatasets("the rows of a per-row filter depend on what with_transform makes of their whole batch")
    request.check_function()


def _named_file(data: Any, options: Options) -> str | None:
    """The file that ``datasets`` would load without a call, or one of its shards."""
    name = options["cache_file_name"]
    if name is None and options["new_fingerprint"] is not None and data.cache_files:
        name = data._get_cache_file_path(options["new_fingerprint"])
    if name is None:
        return None
    stem, extension = map(glob.escape, os.path.splitext(name))
    any_shard = re.sub(r"\{.*?\}", "[0-9]*", glob.escape(options["suffix_template"]))
    return next(iter(glob.glob(stem + extension) or glob.glob(stem + any_shard + extension)), None)


def _shards(data: Any, options: Options) -> int:
    return int(min(options["num_proc"] or 1, len(data)))


class _Step(SharedMap):
    """The map that makes the calls. Afterwards it has a ``recording``, or else the ``users_error``."""

    recording: Recording
    users_error: BaseException | None = None
    unstorable: Unstorable | None = None

    def __init__(self, request: Request, data: Any, options: Options, home: Home) -> None:
        shards = _shards(data, options)
        self._is_on_disk = bool(data.cache_files) and not options["keep_in_memory"]  # the result, that is
        self.batches = None
        if request.batched:
            self.batches = Batches(len(data), options["batch_size"], options.get("drop_last_batch", False), shards)
            if not self.batches.bounds:
                raise LeftToDatasets("drop_last_batch leaves no batch")
        self._starts = self.batches.starts if self.batches else np.arange(len(data))
        handing = DatasetHanding(request, data, self.batches)
        for name, feature in handing.features.items():
            if _hides_files(feature):
                raise LeftToDatasets(f"column {name!r} has sounds or videos in a struct, whose files cannot be checked")
        rows = _stored(data, handing.features, home)
        given: MapOptions = request.key_options() | {
            "input_columns": handing.names,
            "remove_columns": handing.names,
            "with_indices": handing.needs_index,
            "batch_format": "python" if handing.is_plain else "arrow",
            "workers": _workers(request, shards, len(self._starts)),
            "load_from_cache_file": options["load_from_cache_file"],
            "desc": request.desc,
        }
        if self.batches:
            given |= {"batched": True, "batch_size": self.batches.size}
            if not self.batches.are_even or self.batches.lengths.sum() < len(data):
                rows = rows.select(self.batches.positions())
        super().__init__(home, rows, "map", recorder(handing), given)

    @property
    def board(self) -> Board | None:
        """A map in memory may yet be left to ``datasets``, which needs the function's state untouched."""
        return super().board if self._is_on_disk and (self.batches is None or self.batches.are_even) else None

    def record(self) -> None:
        try:
            self.recording = Recording(self.run()[0], self._starts)
        except TransformError as error:
            self._take_failure(error)

    def _take_failure(self, error: TransformError) -> None:
        has_begun = hasattr(self, "_miss") and hasattr(self._miss, "collector")
        failures = self._miss.collector.failures if has_begun else []
        cause = error.__cause__
        if isinstance(cause, Mismatch) or not any(it.error is cause and not it.fatal for it in failures):
            raise error
        if not isinstance(cause, Unstorable):
            self.users_error = cause
            return
        held = {int(self._starts[it.calls[0]]): it.error.outcome for it in failures if isinstance(it.error, Unstorable)}
        made = self._miss.found.shard >= 0
        self.unstorable, self.recording = cause, Recording(self._miss.result.manifest, self._starts[made], held)

    def reuse(self, used: list[Input], filled: Iterable[str] = ()) -> None:
        """``datasets`` always makes the calls for a result in memory, so a script may rely on what they build up."""
        if filled and not self._is_on_disk:
            raise LeftToDatasets(f"it changes {', '.join(filled)}, which a stored result would not do")
        super().reuse(used, filled)

    @property
    def _summary(self) -> Run:
        """The rows that fill up uneven batches do not count."""
        run = super()._summary
        if self.batches is None or self.batches.are_even:
            return run
        rows = int(self.batches.lengths.sum())
        computed = int(self.batches.lengths[self._miss.collector.computed].sum()) if run.rows_computed else 0
        return run._replace(rows=rows, rows_computed=computed, rows_reused=rows - computed)


def _hides_files(feature: Any, is_in_struct: bool = False) -> bool:
    """FFmpeg opens these files unseen, and the engine does not look for their paths in a struct."""
    if isinstance(feature, dict):
        return any(_hides_files(part, is_in_struct=True) for part in feature.values())
    if isinstance(feature, datasets.List | datasets.LargeList):
        return _hides_files(feature.feature, is_in_struct)
    return is_in_struct and isinstance(feature, datasets.Audio | datasets.Video) and feature.decode


def _stored(data: Any, features: Any, home: Home) -> Manifest:
    """Only some columns, so that the others are not copied into the cache."""
    info = datasets.DatasetInfo(features=features, dataset_name=data.info.dataset_name)
    table = data.data.select(list(features))
    return from_hf(datasets.Dataset(table, info, indices_table=data._indices, fingerprint=data._fingerprint), home)


def _workers(request: Request, shards: int, calls: int) -> int | Workers | None:
    """Processes are as many as ``datasets`` would start, and are started in the same way."""
    if request.is_async:
        return min(calls, async_calls())
    if shards == 1:
        return None
    method = multiprocess.get_start_method(allow_none=True) or multiprocess.get_all_start_methods()[0]
    return Workers(shards, kind="fork" if method == "fork" else "spawn")


def _fingerprint(data: Any, options: Options, step: _Step, outcomes: str | None) -> str:
    """``datasets`` finds its own file of a result by this. It covers the outcomes, so that file is never stale."""
    if options["new_fingerprint"] is not None:
        return str(options["new_fingerprint"])
    parts = {name: value for name, value in options.items() if name not in _NOT_IN_FINGERPRINT}
    parts |= {"key": str(step.key), "outcomes": outcomes}
    return str(update_fingerprint(data._fingerprint, "oncemap", parts))


def _play(method: Callable[..., Any], request: Request, data: Any, options: Options, recording: Recording) -> Any:
    """The outcomes need no formatted rows, so the method gets the dataset without its format."""
    bare = copy.copy(data)
    bare._format_type, bare._format_kwargs, bare._format_columns, bare._output_all_columns = None, {}, None, False
    options = options | {"function": recording.play_call, "fn_kwargs": None, "input_columns": None}
    options |= {"with_indices": True, "with_rank": False}
    if request.kind == "filter":
        if not request.batched:
            options |= {"function": recording.play_rows, "batched": True, "batch_size": _WRITTEN_AT_ONCE}
        result = method(bare, **options)
        for name in _FORMAT_ATTRIBUTES:
            setattr(result, name, copy.copy(getattr(data, name)))
        return result
    if data._format_type in _TABLE_FORMATS:  # what the function returns is then the whole result
        options["remove_columns"] = data.column_names
    if not request.batched and (options["writer_batch_size"] or 0) > 0 and recording.has_one_shape():
        # The writer gathers that many rows into a batch anyway, and then tries their old types whatever it was told.
        options |= {"function": recording.play_rows, "batched": True, "batch_size": options["writer_batch_size"]}
        options |= {"drop_last_batch": False, "try_original_type": True}
    return transmit_format(lambda _: method(bare, **options))(data)
