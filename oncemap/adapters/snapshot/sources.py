"""What a snapshot can be taken of, and the plainest of them: a function that returns an iterable."""

import inspect
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from oncemap._errors import InputError
from oncemap.adapters.memo import arguments
from oncemap.adapters.memo.packing import Packer
from oncemap.adapters.snapshot.recording import Recording, pack
from oncemap.cache.mapping.job import name_of
from oncemap.cache.options import Options
from oncemap.fingerprint import Recipe
from oncemap.inputs import spies

Packed = Generator[bytes, None, None]


class Source:
    def __init__(self, name: str, function: Callable[..., Iterable[Any]], options: Options) -> None:
        self.name, self.function, self.options = name, function, options

    def recipe(self) -> Recipe:
        return self._recipe(self.function, fn_kwargs=dict(self.options.fn_kwargs or {}))

    def _recipe(self, function: object, **options: object) -> Recipe:
        return Recipe(function, options, self.options.ignore, self.options.depends_on, self.options.version)

    def packed(self) -> Packed:
        """Run the source, and store nothing."""
        items, packer = self.function(**self.options.fn_kwargs or {}), Packer(exact=False)
        if not isinstance(items, Iterable):
            raise InputError(f"cannot snapshot {self.name}: it returned a {type(items).__name__}. Make it yield items.")
        try:
            for number, item in enumerate(items):
                yield pack(packer, self.name, number, item)
        finally:
            if inspect.isgenerator(items):
                items.close()

    def record(self, recording: Recording) -> Packed:
        """Run the source, and give each item to the recording before the consumer has it."""
        given, folders = arguments.given_files(self.recipe())
        yield from watched(self.packed(), recording)
        for watch in (*recording.outer, recording.watch):
            watch.add_given(given, folders)


def watched(packed: Packed, recording: Recording) -> Packed:
    """What the consumer does between items is not watched."""
    with spies.opened(recording.watch), closing(packed):
        while True:
            with spies.running(recording.watch, recording.outer):
                data = next(packed, None)
            if data is None:
                return
            recording.add(data)
            yield data


def source_of(source: Any, options: Options) -> Source:
    kind = type(source)
    _refuse_unfit(source)
    # PyTorch's IterableDataset inherits a __getitem__ that only raises.
    streams = any(base.__name__ == "IterableDataset" for base in kind.__mro__)
    if hasattr(kind, "__len__") and hasattr(kind, "__getitem__") and not streams:
        from oncemap.adapters.snapshot.indexed import Indexed

        refuse_options(options, kind.__name__, "fn_kwargs")
        return Indexed(source, options)
    if callable(source):
        refuse_options(options, name_of(source), "workers")
        return Source(name_of(source), source, options)
    refuse_options(options, kind.__name__, "fn_kwargs", "workers")
    return Source(kind.__name__, source.__iter__, options)


def refuse_options(options: Options, name: str, *names: str) -> None:
    if "fn_kwargs" in names and options.fn_kwargs:
        raise InputError(f"fn_kwargs is for a generator function, which {name} is not. Drop it.")
    if "workers" in names and options.workers not in (None, 1):
        raise InputError(
            f"{name} gives its items one after another, so workers cannot share it."
            " Give an object with __len__ and __getitem__, or do the slow part in a map over the snapshot."
        )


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
