"""The options of a map, which check themselves."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypedDict

from oncemap._errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pyarrow as pa

BatchFormat = Literal["python", "numpy", "arrow", "pandas"]
Reuse = Literal["row", "batch", "dataset"]
Names = str | Sequence[str]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Environment = Mapping[str, str] | Callable[[int], Mapping[str, str]]


class Codec(Protocol):
    """How cells that are more than their stored form, such as images, reach users' code and come back from it."""

    def schema(self, given: Any) -> pa.Schema:
        """The ``schema`` option, however it was spelt."""

    def decoder(self, field: pa.Field) -> Callable[[Any], Any] | None:
        """What turns a stored cell into the one to hand over, or None if they are the same."""

    def encode(self, name: str, cells: Any, declared: pa.Field | None) -> tuple[pa.Field, pa.Array] | None:
        """A returned column in its stored form, or None for ordinary values. ``declared`` is from ``schema``."""


class Workers:
    """How to spread calls: ``count`` fresh processes (``spawn``), copies of this one (``fork``), or threads.

    ``env``, a mapping or a function of the rank, is in place before a spawned worker imports anything, and ``init``
    runs before the function is unpickled. A worker whose call takes over ``timeout`` seconds is replaced.
    """

    def __init__(
        self,
        count: int,
        *,
        kind: Literal["spawn", "fork", "thread"] = "spawn",
        init: Callable[[], object] | None = None,
        env: Environment | None = None,
        timeout: float | None = None,
    ) -> None:
        _whole("the count of workers", count, 1)
        _one_of("kind", kind, ("spawn", "fork", "thread") if hasattr(os, "fork") else ("spawn", "thread"))
        if kind == "thread" and env is not None:
            raise InputError("threads share this process's environment. Drop env=, or use kind='spawn'.")
        if not (env is None or isinstance(env, Mapping) or callable(env)):
            raise InputError(f"env is a {type(env).__name__}, but must be a dict or a function of the rank.")
        if init is not None and not callable(init):
            raise InputError(f"init is {init!r}, but must be a function that takes no arguments.")
        if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
            raise InputError(f"timeout is {timeout!r}, but must be a positive number of seconds.")
        self.count, self.kind, self.init, self.env, self.timeout = int(count), kind, init, env, timeout

    def __repr__(self) -> str:
        return f"Workers({self.count}, kind={self.kind!r})"


class MapOptions(TypedDict, total=False):
    """The keyword arguments of ``map``, ``filter`` and ``transform``."""

    batched: bool
    batch_size: int | None
    input_columns: Names | None
    with_indices: bool
    fn_kwargs: Mapping[str, Any] | None
    batch_format: BatchFormat
    schema: Any
    reuse: Reuse | None
    ignore: Names
    depends_on: Paths
    file_columns: Names
    version: object
    remove_columns: Names | None
    with_rank: bool
    workers: int | Workers | Executor | None
    retries: int
    on_error: Literal["raise", "skip"]
    refresh: bool | Callable[[dict[str, Any]], object]
    max_calls: int | None
    desc: str | None
    progress: bool
    num_proc: int | None
    features: Any
    load_from_cache_file: bool | None


class Options(NamedTuple):
    """The same, with defaults, one spelling for each, and tuples for names."""

    batched: bool = False
    batch_size: int | None = 1000  # None is all the rows
    input_columns: tuple[str, ...] | None = None
    with_indices: bool = False
    fn_kwargs: Mapping[str, Any] | None = None
    batch_format: BatchFormat = "python"
    schema: Any = None
    reuse: Reuse | None = None
    ignore: tuple[str, ...] = ()
    depends_on: tuple[str | os.PathLike[str], ...] = ()
    file_columns: tuple[str, ...] = ()
    version: object = None
    remove_columns: tuple[str, ...] = ()
    with_rank: bool = False
    workers: int | Workers | Executor | None = None
    retries: int = 0
    on_error: Literal["raise", "skip"] = "raise"
    refresh: bool | Callable[[dict[str, Any]], object] = False
    max_calls: int | None = None
    desc: str | None = None
    progress: bool = True

    def updated(self, given: Mapping[str, Any]) -> Options:
        """These options, overridden by keyword arguments as a user writes them."""
        changes = dict(given)
        if unknown := [name for name in changes if name not in MapOptions.__annotations__]:
            from difflib import get_close_matches

            close = get_close_matches(unknown[0], MapOptions.__annotations__, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The options are: {', '.join(self._fields)}."
            hint = "Give it to read, dataset or oncemap.map instead." if unknown[0] == "cache" else hint
            raise InputError(f"there is no option {unknown[0]!r}. {hint}")
        if (cached := changes.pop("load_from_cache_file", None)) is not None and not cached:
            changes["refresh"] = True
        for theirs, ours in (("num_proc", "workers"), ("features", "schema")):
            if (value := changes.pop(theirs, None)) is not None and value != 0:
                if changes.get(ours) is not None:
                    raise InputError(f"{theirs} and {ours} are the same option. Give only one.")
                changes[ours] = value
        for name in ("input_columns", "ignore", "depends_on", "file_columns", "remove_columns"):
            if name in changes:
                changes[name] = self._field_defaults[name] if changes[name] is None else as_tuple(changes[name], name)
        if changes.get("batch_size") is not None and _whole("batch_size", changes["batch_size"], None) <= 0:
            changes["batch_size"] = None
        if not callable(changes.get("refresh", bool)):
            changes["refresh"] = bool(changes["refresh"])
        return self._replace(**changes).check()

    def check(self) -> Options:
        _one_of("batch_format", self.batch_format, ("python", "numpy", "arrow", "pandas"))
        _one_of("reuse", self.reuse or "row", ("row", "batch", "dataset"))
        _one_of("on_error", self.on_error, ("raise", "skip"))
        _whole("retries", self.retries, 0)
        _whole("max_calls", self.max_calls or 0, 0)
        if self.batch_size is not None:
            _whole("batch_size", self.batch_size, 1)
        if not (self.workers is None or isinstance(self.workers, Workers) or hasattr(self.workers, "submit")):
            _whole("workers (unless a Workers or an Executor)", self.workers, 1)
        if not isinstance(self.fn_kwargs or {}, Mapping):
            raise InputError(f"fn_kwargs is a {type(self.fn_kwargs).__name__}, but must be a dict.")
        workers = self.workers
        if (
            self.reuse == "dataset"
            and isinstance(workers, Workers)
            and (workers.init or workers.env or workers.timeout)
        ):
            raise InputError('reuse="dataset" runs in this process, so init, env and timeout cannot apply. Drop them.')
        return self

    @property
    def unit(self) -> Reuse:
        return self.reuse or ("batch" if self.batched else "row")

    def keyed(self) -> dict[str, object]:
        """The options that can change a result, less those at their defaults or without effect."""
        shaping: dict[str, object] = {
            "batched": bool(self.batched),
            "input_columns": self.input_columns,
            "with_indices": bool(self.with_indices),
            "batch_format": self.batch_format,
            "reuse": None if self.unit == self._replace(reuse=None).unit else self.unit,
            "file_columns": self.file_columns,
        }
        keyed = {name: value for name, value in shaping.items() if value != self._field_defaults[name]}
        if self.batched or self.unit == "batch":
            keyed["batch_size"] = self.batch_size
        if self.fn_kwargs:
            keyed["fn_kwargs"] = dict(self.fn_kwargs)
        if self.schema is not None:
            keyed["schema"] = self.schema
        return keyed


def as_tuple(value: Any, name: str = "columns") -> tuple[Any, ...]:
    if not isinstance(value, os.PathLike | Iterable):
        raise InputError(f"{name} is {value!r}, but must be a name or a list of names.")
    return (value,) if isinstance(value, str | os.PathLike) else tuple(value)


def _one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}, but must be one of: {', '.join(choices)}.")


def _whole(name: str, value: Any, least: int | None) -> int:
    if hasattr(value, "__index__") and (least is None or value >= least):
        return operator.index(value)
    raise InputError(f"{name} is {value!r}, but must be a whole number{'' if least is None else f', {least} or more'}.")
