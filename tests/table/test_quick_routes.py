"""The quick routes for plain data give just what the general ones would."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from xxhash import xxh3_128_digest

from oncemap.engine.call.own import type_bytes
from oncemap.table.digests import row_digests
from oncemap.table.formats import to_numpy
from oncemap.table.shapes import shape_of, type_of_record
from oncemap.table.values import to_array, to_column


@pytest.mark.parametrize("distinct", [3, 5000])
def test_a_rows_digest_does_not_depend_on_the_rows_around_it(distinct):
    numbers = [number % distinct for number in range(5000)]
    texts = [str(number) * (1 + number % 90) for number in numbers]
    encoded = [b"\x01" + number.to_bytes(8, "little") for number in numbers]
    assert row_digests([pa.array(numbers)], 5000).tobytes() == b"".join(map(xxh3_128_digest, encoded))
    encoded = [b"\x01" + len(text).to_bytes(8, "little") + text.encode() for text in texts]
    assert row_digests([pa.array(texts)], 5000).tobytes() == b"".join(map(xxh3_128_digest, encoded))


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8", "f2", "f4"])
def test_vectors_are_found_whatever_was_sliced_off_at_each_level(dtype):
    pairs = pa.FixedSizeListArray.from_arrays(pa.array(np.arange(63).astype(dtype))[1:], 2)
    matrices = pa.FixedSizeListArray.from_arrays(pairs[1:], 3)[2:7]
    array = to_numpy(matrices)
    assert (array.shape, array.dtype, array.tolist()) == ((5, 3, 2), np.dtype(dtype), matrices.to_pylist())
    array[...] = 0
    assert matrices[0][0][0].as_py() == 15


@pytest.mark.parametrize(
    "values",
    [[True, False] * 5, [True, None], [0.5, -0.0, float("inf")], [0.5, None], [-(2**63), 2**63 - 1], [[1], None, []]],
)
def test_plain_values_are_stored_as_arrow_would(values):
    assert repr(to_array(values).to_pylist()) == repr(values)
    assert to_array(values).equals(pa.array(values))


def test_an_array_that_is_not_contiguous_or_native():
    array = np.arange(24, dtype=">f4").reshape(4, 6)[::2, ::-2]
    assert to_column(array).to_pylist() == array.tolist()


def test_the_type_of_a_record_is_the_one_that_converting_it_gives():
    for values in itertools.product([None, 1, 0.5, "a", True], repeat=2):
        record = dict(zip("ba", values, strict=True))
        assert type_of_record(shape_of(record)) == to_array([record]).type
    for other in ({}, {"a": 2**63}, {"a": [1]}, {1: 1}, [1], 1):
        assert type_of_record(shape_of(other)) is None


@pytest.mark.parametrize("kind", [pa.int8(), pa.json_(), pa.struct({"a": pa.dictionary(pa.int8(), pa.string())})])
def test_an_own_type_is_the_stream_that_arrow_would_write(kind):
    field, sink = pa.field("x", kind, metadata={"a": "b"}), pa.BufferOutputStream()
    pa.ipc.new_stream(sink, pa.schema([field])).close()
    assert type_bytes(field) == sink.getvalue().to_pybytes()
