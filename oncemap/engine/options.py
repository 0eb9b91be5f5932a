"""The options of a step. Each is declared once, with its type, its default, its check and its part in the key."""

import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypedDict, cast, get_args

from oncemap._errors import InputError
from oncemap.fingerprint.recipe import Names, Paths, entries_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

BatchFormat = Literal["python", "numpy", "arrow", "pandas"]
Reuse = Literal["row", "batch", "dataset"]
OnError = Literal["raise", "skip"]
Columns = str | Sequence[str]
_PERIODS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
# Options of `datasets`. These say where it keeps a result, and cannot change its rows.
_STORAGE_OPTIONS = (
    *("keep_in_memory", "writer_batch_size", "suffix_template"),
    *("cache_file_name", "cache_file_names", "new_fingerprint"),
)
_ACCEPTED_IF_OFF = ("drop_last_batch", "disable_nullable", "with_split")
Check = Callable[[str, Any], Any]  # takes an option's name and value, and gives the value in its one spelling


class Workers:
    """How to spread a map's calls, for when a plain count will not do.

    Args:
        count: How many workers.
        kind: ``"spawn"`` for fresh processes, ``"fork"`` for copies of this one, ``"thread"``, or ``"ray"`` for actors
            on the Ray cluster that this process is connected to.
        init: Runs in each worker before the function is unpickled.
        env: Variables for each process, or a function of its rank that gives them. They are set before any import.
        timeout: The seconds that one call may take. A worker that takes longer is replaced.
        resources: What each Ray actor needs: ``num_cpus`` (1 by default), ``num_gpus``, ``memory`` and custom ones.

    Example:
        >>> one_gpu_each = oncemap.Workers(2, env=lambda rank: {"CUDA_VISIBLE_DEVICES": str(rank)})
        >>> on_a_cluster = oncemap.Workers(8, kind="ray", resources={"num_gpus": 1})
    """

    resources: Mapping[str, float] = MappingProxyType({})  # an instance has it only if given, as it may be in a key

    def __init__(
        self,
        count: int,
        *,
        kind: Literal["spawn", "fork", "thread", "ray"] = "spawn",
        init: Callable[[], object] | None = None,
        env: Mapping[str, str] | Callable[[int], Mapping[str, str]] | None = None,
        timeout: float | None = None,
        resources: Mapping[str, float | Mapping[str, float]] | None = None,
    ) -> None:
        _at_least(1)("the count of workers", count)
        _one_of("spawn", *(["fork"] if hasattr(os, "fork") else []), "thread", "ray")("kind", kind)
        if kind == "thread" and env is not None:
            raise InputError("threads share this process's environment. Drop env=, or use kind='spawn'.")
        if not (env is None or isinstance(env, Mapping) or callable(env)):
            raise InputError(f"env is a {type(env).__name__}, but must be a dict or a function of the rank.")
        if init is not None and not callable(init):
            raise InputError(f"init is {init!r}, but must be a function that takes no arguments.")
        if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
            raise InputError(f"timeout is {timeout!r}, but must be a positive number of seconds.")
        if resources is not None:
            if kind != "ray":
                raise InputError("only Ray places workers by resources. Drop resources=, or use kind='ray'.")
            self.resources = _amounts(resources)
        self.count, self.kind, self.init, self.env, self.timeout = int(count), kind, init, env, timeout

    def _variables(self, rank: int) -> dict[str, str]:
        own = self.env(rank) if callable(self.env) else self.env or {}
        if not isinstance(own, Mapping):
            raise InputError(f"env({rank}) returned {type(own).__name__}, but must return a dict of variables.")
        return {name: str(value) for name, value in own.items()}

    def __repr__(self) -> str:
        return f"Workers({self.count}, kind={self.kind!r})"


def _amounts(resources: object) -> dict[str, float]:
    """Custom resources may stand beside the others, or under "resources" as in Ray's own options."""
    if not isinstance(resources, Mapping):
        raise InputError(f'resources is {resources!r}, but must be a dict such as {{"num_gpus": 1}}.')
    amounts: dict[str, float] = {}
    for name, amount in resources.items():
        if name == "resources":
            amounts |= _amounts(amount)
        elif isinstance(name, str) and isinstance(amount, Real) and 0 <= float(amount) < math.inf:
            amounts[name] = float(amount)
        else:
            raise InputError(f"resources has {name!r}: {amount!r}, but must give a number, 0 or more, for each name.")
    return amounts


class MemoOptions(NamedTuple):
    """Those of a memoized function that are not in its key."""

    pickle: bool = False
    progress: bool = True
    may_change_arguments: bool = False


def as_names(option: str, value: Any) -> tuple[Any, ...]:
    if not isinstance(value, Iterable):
        raise InputError(f"{option} is {value!r}, but must be a name or a list of names.")
    return (value,) if isinstance(value, str) else tuple(value)


def _one_of(*choices: str) -> Check:
    def check(option: str, value: Any) -> Any:
        if value not in choices:
            raise InputError(f"{option} is {value!r}, but must be one of: {', '.join(choices)}.")
        return value

    return check


def _at_least(least: int) -> Check:
    def check(option: str, value: Any) -> int:
        if not hasattr(value, "__index__") or value < least:
            raise InputError(f"{option} is {value!r}, but must be a whole number, {least} or more.")
        return operator.index(value)

    return check


def _flag(option: str, value: Any) -> bool:
    return bool(value)


def _batch_size(option: str, value: Any) -> Any:
    """As in ``datasets``, a size below 1 means all the rows."""
    if value is not None and not hasattr(value, "__index__"):
        raise InputError(f"{option} is {value!r}, but must be a whole number.")
    return None if value is None or value < 1 else operator.index(value)


def _arguments(option: str, value: Any) -> dict[str, Any] | None:
    if not isinstance(value or {}, Mapping):
        raise InputError(f"{option} is a {type(value).__name__}, but must be a dict.")
    return dict(value or {}) or None


def seconds_apart(rate: str) -> float:
    """The time from the start of one call to that of the next."""
    match = re.fullmatch(r"(\d[\d_,]*(?:\.\d+)?) ?/ ?(\w+)", rate.strip()) if isinstance(rate, str) else None
    if not match or match[2] not in _PERIODS or not (calls := float(re.sub("[_,]", "", match[1]))):
        raise InputError(f'rate is {rate!r}, but must be like "10/s", "500/min" or "2000/h".')
    return _PERIODS[match[2]] / calls


def _rate(option: str, value: Any) -> Any:
    seconds_apart(value)
    return value


def _workers(option: str, value: Any) -> Any:
    is_count = not isinstance(value, Workers) and not hasattr(value, "submit")
    return _at_least(1)("workers (unless a Workers or an Executor)", value) if is_count else value


class _Option(NamedTuple):
    default: Any = None
    check: Check = lambda option, value: value
    keyed: bool = False  # whether it is in the key when it is not at its default


class KeyOptions(TypedDict, total=False):
    """What to leave out of a key, and what to add to it."""

    ignore: Annotated[Names, _Option((), entries_of)]
    depends_on: Annotated[Paths, _Option((), entries_of)]
    version: Annotated[object, _Option()]


class MapOptions(KeyOptions, total=False):
    """The keyword arguments of ``map``, ``filter`` and ``transform``. From ``updated``, all of them are there."""

    batched: Annotated[bool, _Option(False, _flag, keyed=True)]
    batch_size: Annotated[int | None, _Option(1000, _batch_size)]
    batch_format: Annotated[BatchFormat, _Option("python", _one_of(*get_args(BatchFormat)), keyed=True)]
    input_columns: Annotated[Columns | None, _Option(None, as_names, keyed=True)]
    with_indices: Annotated[bool, _Option(False, _flag, keyed=True)]
    fn_kwargs: Annotated[Mapping[str, Any] | None, _Option(None, _arguments, keyed=True)]
    schema: Annotated[Any, _Option(keyed=True)]
    reuse: Annotated[Reuse | None, _Option(None, _one_of(*get_args(Reuse)))]
    file_columns: Annotated[Columns, _Option((), as_names, keyed=True)]
    remove_columns: Annotated[Columns | None, _Option((), as_names)]
    workers: Annotated["int | Workers | Executor | None", _Option(None, _workers)]
    with_rank: Annotated[bool, _Option(False, _flag)]
    retries: Annotated[int, _Option(0, _at_least(0))]
    on_error: Annotated[OnError, _Option("raise", _one_of(*get_args(OnError)))]
    max_calls: Annotated[int | None, _Option(None, _at_least(0))]
    limit: Annotated[int | None, _Option(None, _at_least(0))]
    rate: Annotated[str | None, _Option(None, _rate)]
    max_errors: Annotated[int | None, _Option(None, _at_least(0))]
    distinct: Annotated[bool, _Option(False, _flag)]
    verify: Annotated[int, _Option(0, _at_least(0))]
    refresh: Annotated[bool | Callable[..., object], _Option(False, lambda _, it: it if callable(it) else bool(it))]
    desc: Annotated[str | None, _Option()]
    progress: Annotated[bool, _Option(True, _flag)]
    # The spellings of `datasets`, which `updated` turns into ours.
    num_proc: int | None
    features: Any
    load_from_cache_file: bool | None
    # Those of its options that have no effect here.
    keep_in_memory: bool
    writer_batch_size: int | None
    cache_file_name: str | None
    cache_file_names: Mapping[str, str | None] | None
    suffix_template: str
    new_fingerprint: str | None
    drop_last_batch: Literal[False]
    disable_nullable: Literal[False]
    with_split: Literal[False]


_OPTIONS: dict[str, _Option] = {
    name: hint.__metadata__[0] for name, hint in MapOptions.__annotations__.items() if hasattr(hint, "__metadata__")
}
DEFAULTS = cast(MapOptions, {name: option.default for name, option in _OPTIONS.items()})


def updated(options: MapOptions, given: Mapping[str, Any]) -> MapOptions:
    """Some options, overridden by keyword arguments as a user writes them."""
    changes = _in_our_spelling(dict(given))
    for name, value in changes.items():
        if name not in _OPTIONS:
            raise InputError(f"there is no option {name!r}. {_hint(name)}")
        default, check, _ = _OPTIONS[name]
        changes[name] = default if value is None and default in (None, ()) else check(name, value)
    options = cast(MapOptions, options | changes)
    workers = options["workers"]
    sets_up_workers = isinstance(workers, Workers) and (workers.init or workers.env or workers.timeout)
    if options["reuse"] == "dataset" and sets_up_workers:
        raise InputError('reuse="dataset" runs in this process, so init, env and timeout cannot apply. Drop them.')
    if options["distinct"] and not options["batched"] and unit_of(options) != "row":
        raise InputError(f'with reuse="{options["reuse"]}" a row depends on others, so distinct cannot apply. Drop it.')
    return options


def _in_our_spelling(given: dict[str, Any]) -> dict[str, Any]:
    for name in _STORAGE_OPTIONS:
        given.pop(name, None)
    for name in _ACCEPTED_IF_OFF:
        if given.pop(name, False):
            raise InputError(
                f"{name}=True can change the result, and only datasets has it. Drop it, or call the dataset's own map"
                " under oncemap.patch_datasets()."
            )
    if (cached := given.pop("load_from_cache_file", None)) is not None and not cached:
        given["refresh"] = True
    for theirs, ours in (("num_proc", "workers"), ("features", "schema")):
        if (value := given.pop(theirs, None)) is not None and value != 0:
            if given.get(ours) is not None:
                raise InputError(f"{theirs} and {ours} are the same option. Give only one.")
            given[ours] = value
    return given


def _hint(unknown: str) -> str:
    from difflib import get_close_matches

    if unknown == "cache":
        return "Give it to read, dataset or oncemap.map instead."
    close = get_close_matches(unknown, MapOptions.__annotations__, 1)
    return f"Did you mean {close[0]!r}?" if close else f"The options are: {', '.join(_OPTIONS)}."


def unit_of(options: MapOptions) -> Reuse:
    return options["reuse"] or ("batch" if options["batched"] else "row")


def keyed(options: MapOptions) -> dict[str, object]:
    """The options that can change a result, less those at their defaults or without effect."""
    values: dict[str, object] = dict(options)
    found = {name: values[name] for name, option in _OPTIONS.items() if option.keyed and values[name] != option.default}
    if unit_of(options) != unit_of(options | {"reuse": None}):
        found["reuse"] = options["reuse"]
    if options["batched"] or options["reuse"] == "batch":
        found["batch_size"] = options["batch_size"]
    return found
