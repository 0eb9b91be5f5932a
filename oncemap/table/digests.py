"""The logical value of Arrow data as bytes, whatever its chunks, offsets, dictionaries or what lies under its nulls.

An array unfolds, from the top of its type down, into streams: which values are present, how long each is, and then
the values. Each stream's extent follows from those before it, so for a given type their concatenation is unambiguous.
Types are not in the streams: whoever uses a digest from here adds the type.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_128, xxh3_128_digest

_HASHED_ROWS, _HASHED_BYTES = 2048, 2**18
_SAMPLE_ROWS = 1024
_Bounds = NDArray[np.int64]
_Stream = tuple[Any, _Bounds]  # bytes, and where in them each group of rows starts


def column_digest(chunks: Iterable[pa.Array]) -> bytes:
    """The digest of one column's values, read chunk by chunk."""
    hashers: list[xxh3_128] = []
    for chunk in chunks:
        if len(chunk):
            for number, (data, _) in enumerate(_streams(chunk, np.zeros(1, np.int64))):
                if number == len(hashers):
                    hashers.append(xxh3_128())
                hashers[number].update(data)
    return xxh3_128_digest(b"".join(hasher.digest() for hasher in hashers))


def row_digests(columns: Sequence[pa.Array], rows: int) -> NDArray[np.uint64]:
    """The digest of each row of some columns, as an array of shape (rows, 2)."""
    if len(columns) == 1 and pa.types.is_integer(columns[0].type) and _has_repeats(columns[0]):
        coded = columns[0].dictionary_encode("encode")  # labels: each value need be encoded only once
        return _spread(_row_digests([coded.dictionary], len(coded.dictionary)), coded)
    return _row_digests(columns, rows)


def _has_repeats(array: pa.Array) -> bool:
    """Whether so many values seem to repeat that it pays to find them. Identifiers do not."""
    sample = array[:_SAMPLE_ROWS]
    return len(sample.unique()) < 0.95 * len(sample)


def _spread(digests: NDArray[np.uint64], coded: pa.Array) -> NDArray[np.uint64]:
    return digests.take(_view(coded.indices, 4).view(np.int32), axis=0)


def _row_digests(columns: Sequence[pa.Array], rows: int) -> NDArray[np.uint64]:
    bounds = np.arange(rows + 1)
    streams = [_binary(*stream) for column in columns for stream in _streams(column, bounds)]
    nothing = _binary(b"", np.zeros(rows + 1, np.int64))
    cells = pc.binary_join_element_wise(*streams, nothing) if streams else nothing
    if cells.nbytes > 32 * rows or not _has_repeats(cells):
        return _digests(cells)
    coded = cells.dictionary_encode()
    return _spread(_digests(coded.dictionary), coded)


def list_parts(array: pa.Array) -> tuple[pa.Array, _Bounds]:
    """The values of some lists, end to end, and how many each list has. A null has none."""
    if pa.types.is_fixed_size_list(array.type) and not array.null_count:  # vectors, many batches a second
        size = array.type.list_size
        return array.values.slice(array.offset * size, len(array) * size), np.full(len(array), size, np.int64)
    lengths = _lengths(pc.list_value_length(array))
    return array.flatten(), lengths * _flags(array.is_valid()) if array.null_count else lengths


def _digests(cells: pa.Array) -> NDArray[np.uint64]:
    """A few at a time, so that Python reuses the memory of their objects rather than ask the system for more."""
    step = max(1, min(_HASHED_ROWS, _HASHED_BYTES * len(cells) // (1 + cells.nbytes)))
    parts = (cells[start : start + step].to_numpy(zero_copy_only=False) for start in range(0, len(cells), step))
    digests = b"".join([b"".join(map(xxh3_128_digest, part.tolist())) for part in parts])
    return np.frombuffer(digests, "<u8").reshape(-1, 2)


def _binary(data: Any, bounds: _Bounds) -> pa.Array:
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])


def _view(array: pa.Array, width: int) -> NDArray[np.uint8]:
    if not len(array) or not width:
        return np.empty(0, np.uint8)
    return np.frombuffer(array.buffers()[1], np.uint8, len(array) * width, array.offset * width)


def _starts(lengths: NDArray[Any]) -> _Bounds:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _flags(array: pa.Array) -> NDArray[np.uint8]:
    return _view(array.cast(pa.uint8()), 1)


def _lengths(array: pa.Array) -> _Bounds:
    return _view(array.cast(pa.int64()), 8).view(np.int64)


def _plain(array: pa.Array) -> pa.Array:
    """The same values without the encodings that only save space or add meaning."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(array.storage)
    if pa.types.is_dictionary(kind):
        return _plain(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        return _plain(array.values).take(np.searchsorted(_lengths(array.run_ends), rows, side="right"))
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return array.cast(pa.large_binary())
    if pa.types.is_map(kind):
        entries = pa.list_(array.values.type)
        return pa.Array.from_buffers(entries, len(array), array.buffers()[:2], -1, array.offset, [array.values])
    return array


def _streams(array: pa.Array, bounds: _Bounds) -> Iterator[_Stream]:
    array = _plain(array)
    kind = array.type
    if pa.types.is_union(kind):
        yield from _union_streams(array, bounds)
        return
    present = _flags(array.is_valid()) if array.null_count else np.ones(len(array), np.uint8)
    yield present, bounds
    if pa.types.is_null(kind):
        return
    inner = _starts(present)[bounds] if array.null_count else bounds
    if pa.types.is_struct(kind):
        for child in array.flatten():
            yield from _streams(_where_valid(_plain(child), array), inner)
    elif kind.num_fields:  # every kind of list
        values, lengths = list_parts(_where_valid(array, array))
        yield lengths, inner * 8
        yield from _streams(values, _starts(lengths)[inner])
    else:
        yield from _leaf_streams(array.drop_null() if array.null_count else array, inner)


def _where_valid(array: pa.Array, owner: pa.Array) -> pa.Array:
    if not owner.null_count:
        return array
    try:
        return array.filter(owner.is_valid())
    except pa.ArrowNotImplementedError:  # Arrow cannot gather nested views, but can join runs of them
        edges = np.flatnonzero(np.diff(_flags(owner.is_valid()), prepend=0, append=0))
        return pa.concat_arrays([array[:0], *(array[start:stop] for start, stop in edges.reshape(-1, 2))])


def _leaf_streams(array: pa.Array, bounds: _Bounds) -> Iterator[_Stream]:
    kind = array.type
    if pa.types.is_boolean(kind):
        yield _flags(array), bounds
    elif kind.num_buffers == 2:
        yield _view(array, kind.byte_width), bounds * kind.byte_width
    else:
        offsets = np.zeros(1, np.int64)
        if len(array):
            width = "<i8" if kind in (pa.large_string(), pa.large_binary()) else "<i4"
            offsets = np.frombuffer(array.buffers()[1], width, array.offset + len(array) + 1)[array.offset :]
        first, last = int(offsets[0]), int(offsets[-1])
        yield np.diff(offsets).astype(np.int64), bounds * 8
        yield array.buffers()[2][first:last] if last > first else b"", offsets[bounds].astype(np.int64) - first


def _union_streams(array: pa.Array, bounds: _Bounds) -> Iterator[_Stream]:
    rows = slice(array.offset, array.offset + len(array))
    codes = np.frombuffer(array.buffers()[1] or b"", np.uint8)[rows]
    dense = array.type.mode == "dense"
    places = np.frombuffer(array.buffers()[2] or b"", np.int32)[rows] if dense else np.arange(len(array))
    yield codes, bounds
    for number, code in enumerate(array.type.type_codes):
        chosen = codes == code
        yield from _streams(_plain(array.field(number)).take(places[chosen]), _starts(chosen)[bounds])
