"""Which kind of source an object is."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oncemap._errors import InputError
from oncemap.engine.options import MapOptions
from oncemap.engine.snapshot.indexed import Indexed
from oncemap.engine.snapshot.sources import ItemSource, refuse_options
from oncemap.engine.wrapper import name_of


def source_of(source: Any, options: MapOptions) -> ItemSource:
    kind = type(source)
    _refuse_unfit(source)
    # PyTorch's IterableDataset inherits a __getitem__ that only raises.
    streams = any(base.__name__ == "IterableDataset" for base in kind.__mro__)
    if hasattr(kind, "__len__") and hasattr(kind, "__getitem__") and not streams:
        refuse_options(options, kind.__name__, "fn_kwargs")
        return Indexed(source, options)
    if callable(source):
        refuse_options(options, name_of(source), "workers")
        return ItemSource(name_of(source), source, options)
    refuse_options(options, kind.__name__, "fn_kwargs", "workers")
    return ItemSource(kind.__name__, source.__iter__, options)


def _refuse_unfit(source: object) -> None:
    kind = type(source).__name__
    if isinstance(source, Iterator):
        raise InputError(
            f"cannot snapshot a {kind} object: it is already running, so it has no key and cannot be started again.\n"
            "  Give the function that makes it:  oncemap.snapshot(function, fn_kwargs={...})"
        )
    if inspect.isasyncgenfunction(source) or inspect.iscoroutinefunction(source):
        raise InputError("cannot snapshot an async function. Wrap it in a plain generator function that runs its loop.")
    indexable = hasattr(type(source), "__len__") and hasattr(type(source), "__getitem__")
    unfit = isinstance(source, str | bytes | os.PathLike | Mapping) or hasattr(type(source), "iloc")
    if unfit or not (indexable or callable(source) or isinstance(source, Iterable)):
        raise InputError(
            f"cannot snapshot a {kind}. Give a generator function, or an object with __len__ and __getitem__ by"
            " position. For files use oncemap.read, and for tables oncemap.dataset."
        )
