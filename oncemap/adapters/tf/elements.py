"""Between the elements of a ``tf.data.Dataset`` and tuples of arrays, one for each dense component."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.util import structure

from oncemap._errors import InputError

Arrays = tuple[Any, ...]
_STORABLE = (tf.TensorSpec, tf.RaggedTensorSpec, tf.SparseTensorSpec)
# A call from TensorFlow into Python costs as much as many elements, so they cross in chunks.
_CHUNK_ELEMENTS, _CHUNK_BYTES, _CHUNK_SECONDS = 1024, 4 * 2**20, 0.1


def arrays_of(dataset: Any) -> Iterator[Arrays]:
    options = tf.data.Options()
    options.threading.private_threadpool_size = os.cpu_count() or 1  # the shared pool may be waiting for this very call
    for element in dataset.with_options(options):
        yield tuple(tensor.numpy() for tensor in tf.nest.flatten(element, expand_composites=True))


class Elements:
    def __init__(self, spec: Any) -> None:
        self.spec = spec
        for leaf in tf.nest.flatten(spec):
            if not isinstance(leaf, _STORABLE) or leaf.dtype in (tf.variant, tf.resource):
                raise InputError(
                    f"cannot snapshot a tf.data.Dataset whose elements hold a {type(leaf).__name__}. Give dense,"
                    " ragged or sparse tensors; flat_map turns windows into those."
                )
        self._parts = tf.nest.flatten(spec, expand_composites=True)

    def element(self, arrays: Iterable[Any]) -> Any:
        tensors = [tf.convert_to_tensor(array, part.dtype) for array, part in zip(arrays, self._parts, strict=True)]
        return tf.nest.pack_sequence_as(self.spec, tensors, expand_composites=True)

    def dataset(self, items: Callable[..., Iterable[Arrays]], args: tuple[Any, ...] = ()) -> Any:
        def chunks(*given: Any) -> Iterator[Arrays]:
            for chunk in _chunks(items(*given)):
                yield tuple(map(_joined, zip(*chunk, strict=True), self._parts))

        numbers = tf.TensorSpec([None], tf.int64)
        signature = tuple((tf.TensorSpec([None], part.dtype), numbers, numbers, numbers) for part in self._parts)
        chunked = tf.data.Dataset.from_generator(chunks, args=args or None, output_signature=signature)
        encoded = chunked.flat_map(tf.autograph.experimental.do_not_convert(lambda *chunk: self._split(chunk)))
        result = tf.data.experimental.from_variant(tf.data.experimental.to_variant(encoded), self.spec)
        result._oncemap_source = encoded  # TensorFlow holds the Python functions only as long as this lives
        return result

    def _split(self, chunk: Arrays) -> Any:
        """Elements in their encoded form: tracing may learn more or less of a ragged shape than the source declared."""

        def encoded(at: Any) -> Arrays:
            tensors = [
                tf.ensure_shape(tf.reshape(cells[ends[at] : ends[at + 1]], axes[ranks[at] : ranks[at + 1]]), part.shape)
                for (cells, ends, axes, ranks), part in zip(chunk, self._parts, strict=True)
            ]
            return tuple(structure.to_tensor_list(self.spec, self.element(tensors)))

        return tf.data.Dataset.range(tf.size(chunk[0][1], tf.int64) - 1).map(encoded)


def _chunks(items: Iterable[Arrays]) -> Iterator[list[Arrays]]:
    """They start small and grow, so that taking a few elements makes few more."""
    chunk: list[Arrays] = []
    most, size, started = 1, 0, time.monotonic()
    try:
        for arrays in items:
            chunk.append(arrays)
            size += sum(map(_size, arrays))
            if len(chunk) >= most or size > _CHUNK_BYTES or time.monotonic() - started > _CHUNK_SECONDS:
                yield chunk
                chunk, most, size, started = [], min(2 * most, _CHUNK_ELEMENTS), 0, time.monotonic()
    except Exception:
        if chunk:
            yield chunk  # what came before an error is the consumer's
        raise
    if chunk:
        yield chunk


def _size(array: Any) -> int:
    if isinstance(array, bytes):
        return len(array)
    return sum(map(len, array.flat)) if array.dtype == object else int(array.nbytes)


def _joined(column: Arrays, part: Any) -> Arrays:
    """One component of a chunk: all the cells and all the shapes, each with the places where its elements end."""
    arrays = [np.asarray(array, part.dtype.as_numpy_dtype) for array in column]
    axes = np.array([length for array in arrays for length in array.shape], np.int64)
    ends, ranks = (np.cumsum([0, *(getattr(array, name) for array in arrays)]) for name in ("size", "ndim"))
    return np.concatenate(arrays, axis=None), ends, axes, ranks
