"""Equal values have equal keys and distinct values distinct keys, and the work grows with the size of the graph."""

import copy
import datetime
import decimal
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from oncemap.fingerprint import key
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.rules import functions
from oncemap.fingerprint.walk import Walk

# Few and alike, so that two draws often differ in one place only.
scalars = st.sampled_from([None, True, False, 0, 1, 2**70, 0.0, -0.0, 1.0, 1j, "", "1", "\ud800", b"", b"1", ...])
members = st.recursive(st.sampled_from([None, 2, "", "a", b"a"]), lambda inner: st.tuples(inner) | st.frozensets(inner))
nested = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(members, inner, max_size=3),
        st.sets(members, max_size=3),
        st.tuples(inner, inner).map(lambda pair: [pair[0]] * 25 + [pair[1]]),
    ),
    max_leaves=5,
)


def spelled(value):
    if isinstance(value, set | frozenset):
        return type(value).__name__, sorted(map(spelled, value), key=repr)
    if isinstance(value, dict | list | tuple):
        return type(value).__name__, [spelled(item) for item in (value.items() if isinstance(value, dict) else value)]
    return ascii(value)


@given(st.lists(nested, min_size=2, max_size=12))
def test_nested_containers(values):
    values += [pickle.loads(pickle.dumps(value)) for value in values]
    pairs = {(key(value), repr(spelled(value))) for value in values}
    assert len(pairs) == len({taken for taken, _ in pairs}) == len({text for _, text in pairs})


@given(st.lists(st.lists(st.integers(0, 4), max_size=3), min_size=5, max_size=5), st.data())
def test_cyclic_graphs(edges, data):
    nodes = [[number] for number in range(5)]
    for node, targets in zip(nodes, edges, strict=True):
        node += [nodes[target] for target in targets]
    before = key(nodes)
    assert key(copy.deepcopy(nodes)) == before
    node = nodes[data.draw(st.integers(0, 4))]
    node[-1] = nodes[(node[-1][0] + 1) % 5] if len(node) > 1 else -1
    assert key(nodes) != before


@given(arrays.arrays(arrays.scalar_dtypes() | arrays.array_dtypes(), arrays.array_shapes(max_side=3)))
def test_numpy_layouts(array):
    spread = np.repeat(array, 2, axis=0)[::2]
    assert key(array) == key(np.asfortranarray(array)) == key(spread) != key(array[1:])


DAY, TIME = datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3)
ONE, TWO = decimal.Decimal(1), decimal.Decimal(2)
SPANS = [datetime.timedelta(0), datetime.timedelta(1)]
TEXTS = ["", "a", "a string too long to be inlined"]
LEAVES = [
    *((pa.type_for_alias(f"{sign}int{bits}"), [0, 1]) for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *((kind, [0.0, -0.0, 1.5]) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, [b"", b"\0"]) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
    *((kind(5, 1), [ONE, TWO]) for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)),
    *((kind, [DAY, DAY.replace(day=3)]) for kind in (pa.date32(), pa.date64())),
    *((kind, [datetime.time(1), datetime.time(2)]) for kind in (pa.time32("s"), pa.time64("us"))),
    *((pa.timestamp("ms", zone), [TIME, TIME.replace(hour=4)]) for zone in (None, "UTC")),
    (pa.duration("s"), SPANS),
    (pa.month_day_nano_interval(), [(1, 0, 0), (0, 1, 0)]),
    (pa.binary(2), [b"ab", b"ba"]),
    (pa.bool_(), [True, False]),
    (pa.null(), [None]),
]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


def wrap(inner):
    kind, values = inner
    lists = st.lists(values, max_size=2)
    options = [(make(kind), lists) for make in LISTS]
    options += [
        (pa.list_(kind, 2), st.lists(values, min_size=2, max_size=2)),
        (pa.struct({"a": kind, "b": pa.int8()}), st.fixed_dictionaries({"a": values, "b": st.integers(0, 1)})),
        (pa.map_(pa.string(), kind), lists.map(lambda items: list(zip("ab", items, strict=False)))),
    ]
    return st.sampled_from([(kind, st.none() | values) for kind, values in options])


def same_key_exactly_when_equal(make, rows):
    """Each list of rows gives one key, in whatever layout, and no other list gives that key."""
    pairs = set()
    for values in rows:
        plain, half = make(values), len(values) // 2
        sliced = make([*values[-1:], *values, *values[:1]])[len(values[-1:]) :][: len(values)]
        assert key(plain) == key(sliced)
        assert key(pa.chunked_array([plain])) == key(pa.chunked_array([sliced[:half], sliced[:0], make(values[half:])]))
        pairs.add((key(plain), repr(plain.to_pylist())))
    assert len(pairs) == len({taken for taken, _ in pairs}) == len({text for _, text in pairs})


leaves = st.sampled_from([(kind, st.sampled_from([None, *values])) for kind, values in LEAVES])


@given(st.recursive(leaves, lambda inner: inner.flatmap(wrap), max_leaves=2), st.data())
def test_nested_arrow_types(typed, data):
    kind, values = typed
    rows = data.draw(st.lists(st.lists(values, max_size=3), min_size=2, max_size=5))
    same_key_exactly_when_equal(lambda items: pa.array(items, kind), rows)


@pytest.mark.parametrize(("kind", "values"), LEAVES, ids=[str(kind) for kind, _ in LEAVES])
def test_every_flat_arrow_type(kind, values):
    rows = [[], [None], values, values[::-1], [*values, None], [None, *values]]
    same_key_exactly_when_equal(lambda items: pa.array(items, kind), rows)


@pytest.mark.parametrize("make", LISTS)
def test_nested_views_beside_nulls(make):
    texts = [[TEXTS, None, [None], None, TEXTS[:1]], [None], [None, TEXTS], [TEXTS, None]]
    same_key_exactly_when_equal(lambda items: pa.array(items, make(pa.string_view())), texts)
    records = [[None, *({"a": item} for item in items)] for items in texts]
    same_key_exactly_when_equal(lambda items: pa.array(items, pa.struct({"a": make(pa.string_view())})), records)


def union(items, dense):
    codes = pa.array([isinstance(item, str) for item in items], pa.bool_()).cast(pa.int8())
    children = [pa.array([item if isinstance(item, cls) else None for item in items], kind) for cls, kind in SIDES]
    if dense:
        return pa.UnionArray.from_dense(codes, pa.array(range(len(items)), pa.int32()), children)
    return pa.UnionArray.from_sparse(codes, children)


SIDES = ((int, pa.int8()), (str, pa.string()))
ENCODED = {
    "dictionary": lambda items: pa.array(map(str, items), pa.string()).dictionary_encode(),
    "run ends": lambda items: pa.array(list(map(str, items)), pa.run_end_encoded(pa.int32(), pa.string())),
    "extension": lambda items: pa.array(map(ascii, items), pa.string()).cast(pa.json_()),
    "sparse union": lambda items: union(items, False),
    "dense union": lambda items: union(items, True),
}


@pytest.mark.parametrize("make", ENCODED.values(), ids=ENCODED)
@given(rows=st.lists(st.lists(st.sampled_from([1, 2, "a", "b"]), max_size=4), min_size=2, max_size=4))
def test_encoded_arrow_types(make, rows):
    same_key_exactly_when_equal(make, rows)


def test_arrow_types_are_told_apart():
    kinds = [kind for kind, _ in LEAVES] + [make(pa.int8()) for make in LISTS]
    assert len({key(pa.nulls(1, kind)) for kind in kinds}) == len(kinds)


def nodes_walked(value):
    pending = [Walk().run(functions.recipe, Recipe(value), "root")]
    seen = set(pending)
    for node in pending:
        fresh = {child for _, child in node.edges} - seen
        seen |= fresh
        pending += fresh
    return len(seen)


def test_shared_and_cyclic_parts_are_walked_once():
    doubling = []
    for _ in range(200):
        doubling = [doubling, doubling]
    clique = [[] for _ in range(60)]
    for node in clique:
        node += clique
    text = "x" * 1_000_000
    assert (nodes_walked(doubling), nodes_walked(clique), nodes_walked([text] * 10_000)) == (203, 63, 4)
    assert key(doubling) != key(clique)
