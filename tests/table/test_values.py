"""Values become Arrow columns, and columns widen, without loss and whatever the order."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oncemap as om
from oncemap.table.types import common_type, conform
from oncemap.table.values import to_array

LEAVES = [
    st.integers(-9, 9) | st.floats(-9, 9, width=16),
    st.text("ab", max_size=2),
    st.booleans(),
    st.dates(),
    st.none(),
]
# Each strategy gives values of one shape, in which any part may be null and any key absent.
SHAPES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        inner.map(lambda item: st.lists(st.none() | item, max_size=3))
        | st.tuples(inner, inner).map(
            lambda two: st.fixed_dictionaries({}, optional={"p": st.none() | two[0], "q": two[1]})
        )
    ),
    max_leaves=5,
)


def trimmed(value):
    """Without the keys that are null, since a struct cannot tell them from those that are absent."""
    if isinstance(value, dict):
        return {key: trimmed(part) for key, part in value.items() if part is not None}
    return [trimmed(part) for part in value] if isinstance(value, list) else value


@settings(max_examples=300)
@given(SHAPES.flatmap(lambda shape: st.lists(st.none() | shape, max_size=6)), st.integers(0, 6))
def test_parts_widen_to_the_whole(values, cut):
    whole, parts = to_array(values), [to_array(values[:cut]), to_array(values[cut:])]
    kind = common_type(*(part.type for part in parts))
    widened = [conform(part, kind) for part in parts]
    for array in (whole, *widened):
        array.validate(full=True)
    assert kind == whole.type
    assert trimmed(pa.concat_arrays(widened).to_pylist()) == trimmed(whole.to_pylist()) == trimmed(values)


def test_a_list_of_structs_with_an_untyped_key_widens():
    array = to_array([[{"p": None, "q": None}, {"p": None}], [{"q": None}]])
    widened = conform(array, pa.list_(pa.struct([("p", pa.int64()), ("q", pa.null())])))
    widened.validate(full=True)
    assert widened.to_pylist() == array.to_pylist()


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([None, 1, 1.5], pa.float64()),
        ([np.int8(-1), np.uint8(200), None], pa.int64()),
        ([np.float32(0.5), 2, None], pa.float64()),
        ([np.ones(2, "f4"), np.ones(3, "f4"), None], pa.list_(pa.float32())),
        ([np.ones(2, "i2"), None, np.ones(2, "i4")], pa.list_(pa.int32(), 2)),
        ([np.ones(2, "i2"), [0.5], []], pa.list_(pa.float64())),
        ([2**63, 2**64 - 1, None], pa.uint64()),
    ],
)
def test_the_type_does_not_depend_on_the_order(values, kind):
    for order in itertools.permutations(range(3)):
        result = om.dataset({"i": list(order)}).map(lambda row: {"y": values[row["i"]]}, refresh=True)
        assert result.schema.field("y").type == kind
        assert result["y"] == [np.asarray(values[i]).tolist() for i in order]
