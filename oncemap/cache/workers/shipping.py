"""Sending a job to another process, along with the values that were set on the user's modules at run time."""

import enum
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from oncemap._errors import OncemapError, TransformError
from oncemap.cache.mapping.job import Job
from oncemap.cache.workers.pickling import Unsendable, dumps, path_to
from oncemap.cache.wrapper import recipe
from oncemap.fingerprint import key, module_values

_THIS_PROCESS = os.urandom(16)


class _Setting(NamedTuple):
    owner: bytes
    name: str
    key: str | None
    value: bytes


def pack(job: Job) -> bytes:
    job = job._replace(options=job.options._replace(workers=None, refresh=False))
    data = send(job, {job.name: job.function, f"{job.name} -> fn_kwargs": job.options.fn_kwargs})
    return pickle.dumps(((_THIS_PROCESS, os.getpid()), list(_settings(job)), data))


def send(value: object, roots: dict[str, object]) -> bytes:
    """A pickle, or an error with the way from one of ``roots`` to what cannot be pickled."""
    try:
        return dumps(value)
    except Unsendable as error:
        kind, path = type(error.culprit), path_to(error.culprit, roots) or "something that it holds"
        raise TransformError(
            f"cannot send {next(iter(roots))} to a worker process: {path} is a {kind.__module__}.{kind.__qualname__}"
            f' ({error}).\n  Use threads, which share it: workers=oncemap.Workers(count, kind="thread").\n'
            "  Or make it inside the function, or at the top of an imported module, so that each worker has its own."
        ) from error.__cause__


def unpack(package: bytes) -> Job:
    """Only the values that differ are set: a copy of a sentinel, say, would no longer be the default that it was."""
    sender, settings, job = pickle.loads(package)
    values: dict[bytes, object] = {}
    for setting in settings if sender != (_THIS_PROCESS, os.getpid()) else ():
        owner = pickle.loads(setting.owner)
        if setting.key is None or setting.name not in vars(owner) or _key(vars(owner)[setting.name]) != setting.key:
            if setting.value not in values or len(setting.value) < 64:
                values[setting.value] = pickle.loads(setting.value)
            setattr(owner, setting.name, values[setting.value])
    return pickle.loads(job)  # type: ignore[no-any-return]


def _key(value: object) -> str | None:
    with suppress(OncemapError):
        return str(key([value]))  # in a list, so that all of a callable counts
    return None


def _settings(job: Job) -> Iterator[_Setting]:
    for owner, name in module_values(recipe(job.function, job.options)):
        if name in vars(owner) and _is_imported(owner) and not _comes_with(owner, name, value := vars(owner)[name]):
            # What cannot be sent may well be made again by the import. If not, the worker's key shows it.
            with suppress(Unsendable):
                yield _Setting(dumps(owner), name, _key(value), dumps(value))


def _is_imported(owner: Any) -> bool:
    """cloudpickle sends all else by value, as it is now."""
    if isinstance(owner, ModuleType):
        return owner.__name__ != "__main__" and sys.modules.get(owner.__name__) is owner
    return owner.__module__ != "__main__" and "<locals>" not in owner.__qualname__ and not issubclass(owner, enum.Enum)


def _comes_with(owner: Any, name: str, value: Any) -> bool:
    """Whether this is code that the import defines, rather than a value that could have been set."""
    home = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    if isinstance(owner, type) and hasattr(type(value), "__get__"):
        return getattr(value, "__module__", home) == home
    defined = (
        callable(value) and getattr(value, "__name__", None) == name and getattr(value, "__module__", None) == home
    )
    return defined or (name.startswith("__") and name.endswith("__"))
