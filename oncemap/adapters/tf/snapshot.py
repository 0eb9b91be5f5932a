"""A ``tf.data.Dataset`` as a source, and the snapshot as one again. An element is stored as its dense components."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import tensorflow as tf

from oncemap._errors import InputError, TransformError, UnhashableError
from oncemap.adapters.tf.elements import Elements, arrays_of
from oncemap.adapters.tf.graphs import Graph
from oncemap.engine.options import MapOptions
from oncemap.engine.snapshot import passes
from oncemap.engine.snapshot.replay import Settings, Shard
from oncemap.engine.snapshot.sources import ItemSource, Packed, Recording, refuse_options, watched
from oncemap.engine.watched import WatchedStep
from oncemap.fingerprint import Recipe, recipe_key
from oncemap.inputs.input import look
from oncemap.inputs.names import has_wildcard, is_url

_NAME = "tf.data.Dataset"


def snapshot_of(dataset: Any, options: MapOptions, settings: Settings) -> Any:
    refuse_options(options, f"a {_NAME}", "fn_kwargs", "workers")
    if (count := int(dataset.cardinality())) == tf.data.INFINITE_CARDINALITY:
        raise InputError(f"cannot snapshot a {_NAME} that never ends. Call repeat() on the snapshot instead.")
    elements, source = Elements(dataset.element_spec), _Source(dataset, options)
    recipe_key(source.recipe())  # so that a refusal is raised here, and not from inside an iterator
    shard_func, reader_func = settings.shard_func, settings.reader_func
    settings = settings._replace(
        shard_func=shard_func and _ShardFunction(elements, shard_func),
        reader_func=reader_func and partial(_read, elements, reader_func),
    )
    result = elements.dataset(partial(passes.items, source, settings))
    return result.apply(tf.data.experimental.assert_cardinality(count)) if count >= 0 and not reader_func else result


class _Source(ItemSource):
    def __init__(self, dataset: Any, options: MapOptions) -> None:
        super().__init__(_NAME, partial(arrays_of, dataset), options)
        self._dataset = dataset

    def recipe(self) -> Recipe:
        graph = Graph(self._dataset)
        if graph.doubt and self.options["version"] is None:
            raise UnhashableError(
                f"cannot make a key for this {_NAME}: {graph.doubt}.\n"
                '  Give it version="a name of its own", and change that whenever its elements would change.\n'
                "  Files that it reads can be declared too, with depends_on=."
            )
        described = {"graph": graph.digest, "spec": repr(self._dataset.element_spec)}
        return self._recipe(tf.data.Dataset, **described, functions=[Recipe(function) for function in graph.functions])

    def record(self, step: WatchedStep, recording: Recording) -> Packed:
        paths = [path for path in Graph(self._dataset).paths() if os.path.isfile(path) or _is_pattern(path)]
        inputs = [look("content" if os.path.isfile(path) else "tree", path) for path in paths]
        step.add_known(inputs)
        yield from watched(self.packed(), step, recording)


def _is_pattern(text: str) -> bool:
    return not is_url(text) and has_wildcard(text) and bool(text.strip("*?[]/."))


class _ShardFunction:
    """As in ``tf.data``, it is given an element, and a tuple is spread over its arguments."""

    def __init__(self, elements: Elements, function: Callable[..., Any]) -> None:
        self._elements, self._function = elements, function

    def __oncemap_key__(self) -> object:
        return self._function

    def __call__(self, arrays: tuple[Any, ...]) -> Any:
        element = self._elements.element(arrays)
        return self._function(*element) if type(element) is tuple else self._function(element)


def _read(elements: Elements, reader_func: Callable[[Any], Any], shards: list[Shard]) -> Iterator[tuple[Any, ...]]:
    """As in ``tf.data``, ``reader_func`` is given a dataset of datasets, and returns one of elements."""
    datasets = tf.data.Dataset.range(len(shards)).map(lambda at: elements.dataset(shards.__getitem__, (at,)))
    result = reader_func(datasets)
    if not isinstance(result, tf.data.Dataset) or result.element_spec != elements.spec:
        raise TransformError(
            f"reader_func must return a {_NAME} of the source's elements, as shards.flat_map(lambda shard: shard) does."
        )
    return arrays_of(result)
