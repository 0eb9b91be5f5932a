"""A Dataset as a ``tf.data.Dataset``, with the options of ``to_tf_dataset`` in ``datasets``."""

import itertools
import operator
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncemap._errors import InputError, TransformError
from oncemap._extras import require
from oncemap.adapters.arrays import Reader
from oncemap.adapters.tf.batches import Batcher, Element
from oncemap.adapters.tf.workers import Collators
from oncemap.cache import Manifest
from oncemap.table import Positions, family

tf = require("tensorflow", "to_tf")

_LABELS = ("label", "label_ids", "labels")  # the collators of transformers rename the first two to the third
_PROBES = 16
_TASK_ROWS = 256  # small batches are read, and sent between processes, several at a time


class Outputs(NamedTuple):
    inputs: tuple[str, ...]
    labels: tuple[str, ...]
    signature: Mapping[str, Any] | None


class Epochs(NamedTuple):
    batch_size: int | None
    shuffle: bool
    seed: int | None
    drop_remainder: bool
    num_workers: int
    prefetch: bool


def to_tf(manifest: Manifest, collate: Any, exact_dtypes: bool, outputs: Outputs, epochs: Epochs) -> Any:
    if epochs.batch_size is not None and operator.index(epochs.batch_size) < 1:
        raise InputError(f"to_tf: batch_size is {epochs.batch_size}, but must be 1 or more, or None for single rows.")
    if operator.index(epochs.num_workers) < 0:
        raise InputError(f"to_tf: num_workers is {epochs.num_workers}, but must be 0 or more.")
    if not manifest.length:
        raise InputError("to_tf: the dataset has no rows, so the shapes of its tensors are unknown.")
    inputs, labels = outputs.inputs, outputs.labels
    wanted = frozenset((*inputs, *labels, *(_LABELS if collate else ()))) if inputs else None
    if collate is None:
        manifest.require((*inputs, *labels), "to_tf")
    if wanted and set(inputs) & set(manifest.columns):
        manifest = manifest.only(name for name in manifest.columns if name in wanted)

    batcher = Batcher(Reader(manifest, exact_dtypes), epochs.batch_size, collate, wanted)
    specs = _signature(batcher, epochs.drop_remainder) | dict(outputs.signature or {})
    labels = _outputs(labels, specs)
    inputs = _outputs(inputs, specs) or tuple(name for name in specs if name not in labels)
    specs = {name: specs[name] for name in (*inputs, *labels)}

    feeder = _Feeder(batcher, specs, epochs)
    result = tf.data.Dataset.from_generator(feeder.next_epoch, output_signature=specs)
    if feeder.collators:  # TensorFlow never lets go of a generator, but all that is built on a dataset holds that
        weakref.finalize(result, feeder.collators.close)
    result = result.apply(tf.data.experimental.assert_cardinality(feeder.length))
    if outputs.inputs or labels:
        result = result.map(tf.autograph.experimental.do_not_convert(lambda element: _split(element, inputs, labels)))
    return result.prefetch(tf.data.AUTOTUNE) if epochs.prefetch else result


def _outputs(names: tuple[str, ...], specs: Mapping[str, Any]) -> tuple[str, ...]:
    names = tuple("labels" if name in _LABELS and name not in specs and "labels" in specs else name for name in names)
    if missing := [name for name in names if name not in specs]:
        raise InputError(f"to_tf: collate_fn returns no {missing[0]!r}. Return it, or name only what it does return.")
    return tuple(dict.fromkeys(names))


def _split(element: dict[str, Any], inputs: tuple[str, ...], labels: tuple[str, ...]) -> Any:
    x, y = (element[names[0]] if len(names) == 1 else {n: element[n] for n in names} for names in (inputs, labels))
    return (x, y) if labels else x


def _signature(batcher: Batcher, drop_remainder: bool) -> dict[str, Any]:
    """Types and shapes from trial elements. A size is fixed if it is the same in all, since Keras needs it so."""
    length, size = batcher.reader.manifest.length, batcher.batch_size
    rows = {*np.linspace(0, length - 1, _PROBES).astype(int).tolist(), *_extremes(batcher.reader.manifest)}
    # Each row is its own batch, so that padding shows. It is there twice, for a function that compares rows.
    trials = [np.full(min(size or 1, 2), row) for row in sorted(rows)] + [np.arange(min(size or 1, length))]
    elements = [element for trial in trials for element in batcher.elements(trial)]
    specs = {}
    for name in elements[0]:
        found = [element[name] for element in elements if name in element]
        if len({array.ndim for array in found}) > 1:
            raise TransformError(f"to_tf: {name!r} does not always have the same number of axes. Reshape it.")
        axes = zip(*(one.shape for one in found), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
        if size and shape and all(len(one) == len(trial) for one, trial in zip(found, trials, strict=False)):
            shape[0] = size if drop_remainder else None
        kind = np.result_type(*[one.dtype for one in found if one.size] or [found[0].dtype])
        kind = kind if batcher.reader.exact or kind != np.float64 else np.dtype(np.float32)
        specs[name] = tf.TensorSpec(shape, tf.string if kind.kind == "O" else tf.as_dtype(kind))
    return specs


def _extremes(manifest: Manifest) -> Iterator[int]:
    """The rows with the shortest and the longest list or text in each column, which a sample would miss."""
    for field in manifest.schema:
        if family(field.type) in ("list", "text") and not pa.types.is_fixed_size_list(field.type):
            measure = pc.binary_length if family(field.type) == "text" else pc.list_value_length
            tables = manifest.only([field.name]).tables()
            lengths = np.concatenate([measure(table.column(0)).fill_null(0).to_numpy() for table in tables])
            yield from (int(lengths.argmin()), int(lengths.argmax()))


class _Feeder:
    def __init__(self, batcher: Batcher, specs: dict[str, Any], epochs: Epochs) -> None:
        self._batcher, self._shuffle, self._numbers = batcher, epochs.shuffle, itertools.count()
        self._seed = np.random.SeedSequence(epochs.seed).entropy
        self._specs = {name: (tuple(spec.shape), np.dtype(spec.dtype.as_numpy_dtype)) for name, spec in specs.items()}
        manifest, size = batcher.reader.manifest, batcher.batch_size or 1
        self._rows = manifest.length - (manifest.length % size if epochs.drop_remainder else 0)
        self.length = -(-self._rows // size)
        self._step = size * max(1, min(1 if batcher.reader.decoded else _TASK_ROWS, manifest.block) // size)
        self.collators = Collators(batcher, epochs.num_workers) if epochs.num_workers else None

    def next_epoch(self) -> Iterator[Element]:
        order = self._order()[: self._rows]
        tasks = (order[at : at + self._step] for at in range(0, len(order), self._step))
        for elements in self.collators.map(tasks) if self.collators else map(self._batcher.elements, tasks):
            yield from map(self._checked, elements)

    def _order(self) -> Positions:
        length = self._batcher.reader.manifest.length
        if not self._shuffle:
            return np.arange(length)
        seed = np.random.SeedSequence(self._seed, spawn_key=[next(self._numbers)])
        return np.random.default_rng(seed).permutation(length)

    def _checked(self, element: Element) -> Element:
        """TensorFlow would cut floats to integers without a word, and not say how to fix a shape."""
        checked = {}
        for name, (shape, kind) in self._specs.items():
            if (array := element.get(name)) is None:
                raise TransformError(f"to_tf: collate_fn returned no {name!r} for a batch. Return it for every one.")
            fits = array.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, array.shape, strict=True))
            if not fits or (array.size and not np.can_cast(array.dtype, kind, "same_kind")):
                raise TransformError(
                    f"to_tf: {name!r} is {array.dtype} of shape {array.shape}, where {kind} of shape {shape} was"
                    f" expected. Declare it: output_signature={{{name!r}: tf.TensorSpec(shape, dtype)}}."
                )
            checked[name] = array.astype(kind, copy=False)
        return checked
