"""A hit equals the miss, or there is no hit."""

import collections
import datetime as dt
import decimal
import fractions
import pathlib
import uuid
import zoneinfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oncemap as om
from oncemap.engine.packing.packer import Packer, Unpacker

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pl_testing = pytest.importorskip("polars.testing")

Point = collections.namedtuple("Point", "x y")
PARIS = zoneinfo.ZoneInfo("Europe/Paris")


def twice(make):
    calls = []

    @om.memoize(ignore="make")
    def step():
        calls.append(1)
        return make()

    first, second = step(), step()
    return first, second, len(calls)


def hit(make):
    first, second, calls = twice(make)
    assert calls == 1
    assert type(second) is type(first)
    return first, second


PLAIN = [
    None,
    [True, 1, 1.0, -0.0, float("nan"), float("inf"), 2**100, "é\0\ud83d\ude00", b"\xff", bytearray(b"a"), 1j],
    {1: "a", "1": (2, [3]), (1, 2): {4}, None: frozenset({5}), "tag": ["list", "dict"]},
    (dt.date(2020, 1, 2), dt.time(1, 2, 3, 4), dt.timedelta(-1, 2, 3), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)),
    dt.datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=PARIS),
    dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2), "two")),
    [decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=5), pathlib.Path("a/b"), range(1, 9, 2)],
    [collections.Counter("aab"), collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1])],
    [np.float32(1.5), np.int8(3), np.str_("a"), np.str_(""), np.datetime64("2020-01-01"), np.True_, np.float64(2)],
    [pd.NA, pd.NaT, pd.Timestamp("2020-01-01 00:00:00.000000001", tz=PARIS), pd.Timedelta(1, "s")],
    [pd.Period("2020-03", "M"), pd.Interval(1, 2)],
    b"x" * 300_000,
]


@pytest.mark.parametrize("value", PLAIN, ids=range(len(PLAIN)))
def test_plain_values(value):
    assert repr(hit(lambda: value)[1]) == repr(value)


def test_named_tuple():
    assert hit(lambda: Point(1, [2]))[1] == Point(1, [2])


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.datetimes()


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(LEAVES, inner)))
def test_any_nesting_comes_back(value):
    assert repr(Unpacker().loads(Packer().dumps(value))) == repr(value)


def read_only():
    array = np.arange(3)
    array.flags.writeable = False
    return array


ARRAYS = {
    "large": lambda: np.arange(100_000.0).reshape(100, -1),
    "fortran": lambda: np.asfortranarray(np.arange(6).reshape(2, 3)),
    "strided": lambda: np.arange(10)[::-2],
    "scalar": lambda: np.array(3),
    "empty": lambda: np.empty((0, 3), np.float16),
    "big-endian": lambda: np.arange(3, dtype=">i4"),
    "text": lambda: np.array(["a", "b\0c"]),
    "variable text": lambda: np.array(["a", "bc"], dtype="T"),
    "dates": lambda: np.array(["2020-01-01", "NaT"], "M8[D]"),
    "records": lambda: np.array([(1, [2.0, 3.0])], [("a", "i1"), ("b", "f8", 2)]),
    "objects": lambda: np.array([[1, "a"], [None, (2, 3)]], object),
    "masked": lambda: np.ma.array([1, 2, 3], mask=[0, 1, 0], fill_value=7),
    "read-only": read_only,
}


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_arrays(make):
    first, second = hit(make)
    assert (second.dtype, second.shape, repr(second)) == (first.dtype, first.shape, repr(first))
    assert second.tobytes() == first.tobytes() or first.dtype.hasobject
    assert second.flags.writeable == first.flags.writeable
    assert np.isfortran(second) == np.isfortran(first)


def every_dtype():
    return pd.DataFrame(
        {
            "int": np.array([1, 2, 3], "int16"),
            "nullable": pd.array([1, None, 3], "UInt8"),
            "float": pd.array([1.5, None, 3], "Float32"),
            "flag": pd.array([True, None, False]),
            "str": ["a", None, "c"],
            "string": pd.array(["a", None, "c"], "string[python]"),
            "string arrow": pd.array(["a", None, "c"], "string[pyarrow]"),
            "object text": pd.Series(["a", None, "c"], dtype=object),
            "object dates": pd.Series([dt.datetime(2020, 1, day) for day in (1, 2, 3)], dtype=object),
            "mixed": [1, "a", 2.5],
            "lists": [[1], [], [2, 3]],
            "category": pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True),
            "bins": pd.cut([1, 5, 9], 2),
            "time": pd.to_datetime(["2020-01-01", None, "2020-01-03"]).as_unit("s"),
            "zoned": pd.date_range("2020-10-25", periods=3, freq="h", tz="Europe/Paris"),
            "delta": pd.to_timedelta([1, None, 3], "s"),
            "period": pd.period_range("2020", periods=3, freq="Q"),
            "sparse": pd.arrays.SparseArray([0, 0, 2]),
            "arrow": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
        }
    )


def with_attrs():
    frame = pd.DataFrame({"a": [1]}).set_flags(allows_duplicate_labels=False)
    frame.attrs["unit"] = "m"
    return frame


def long_text(missing):
    cells = [missing if row % 7 == 0 else f"row {row}" for row in range(30_000)]
    return pd.DataFrame(
        {"unique": cells, "repeated": [cell and str(cell)[:5] for cell in cells[1:]] + [missing]}, dtype=object
    )


FRAMES = {
    "dtypes": every_dtype,
    "no rows": lambda: every_dtype().iloc[:0],
    "no columns": lambda: pd.DataFrame(index=["a", "b"]),
    "frequency": lambda: pd.DataFrame({"a": range(3)}, pd.date_range("2020", periods=3, freq="W-TUE", name="day")),
    "repeated names": lambda: pd.DataFrame([[1, "a"], [2, "b"]], index=[5, 5], columns=["x", "x"]),
    "grouped": lambda: every_dtype().groupby(["str", "category"], observed=False).agg({"int": ["sum", "max"]}),
    "range": lambda: pd.DataFrame(np.ones((6, 2)))[::2],
    "tuples": lambda: pd.DataFrame({"a": [1]}, pd.Index([(1, 2)], tupleize_cols=False)),
    "attrs": with_attrs,
    "text and None": lambda: long_text(None),
    "text and NaN": lambda: long_text(np.nan),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_pandas_frames(make):
    first, second = hit(make)
    pd.testing.assert_frame_equal(second, first, check_exact=True, check_index_type=True, check_column_type=True)
    assert (second.attrs, repr(second.head(20).to_numpy().tolist())) == (
        first.attrs,
        repr(first.head(20).to_numpy().tolist()),
    )


def test_pandas_series_and_indexes():
    frame = every_dtype()
    first, second = hit(lambda: [(frame[name], frame.set_index(name).index) for name in frame.columns.drop("lists")])
    for (series, index), (stored_series, stored_index) in zip(first, second, strict=True):
        pd.testing.assert_series_equal(stored_series, series, check_exact=True)
        pd.testing.assert_index_equal(stored_index, index, exact=True)


def test_changing_a_hit_changes_no_later_hit():
    @om.memoize
    def step():
        return pd.concat([every_dtype().drop(columns="sparse")] * 20_000, ignore_index=True).iloc[:, :6], np.zeros(
            10**5
        )

    expected, _ = step()
    frame, array = step()
    frame.iloc[0] = frame.iloc[2]
    array += 1
    assert frame.iloc[0, 0] == 3
    pd.testing.assert_frame_equal(step()[0], expected)
    assert not step()[1].any()


@pytest.mark.parametrize("copies", [0, 1, 20_000])
def test_polars(copies):
    frame = pl.DataFrame(
        {
            "text": ["a rather long piece of text", None],
            "enum": pl.Series(["b", "a"], dtype=pl.Enum(["z", "b", "a"])),
            "category": pl.Series(["b", "a"], dtype=pl.Categorical),
            "array": pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2)),
            "struct": [{"a": [1]}, None],
            "time": pl.Series([dt.datetime(2020, 1, 1), None]).dt.replace_time_zone("Europe/Paris"),
            "decimal": [decimal.Decimal("1.10"), None],
            "null": [None, None],
        }
    )[[0, 1] * copies]
    _, (stored, series) = hit(lambda: (frame, frame["enum"].alias("")))
    pl_testing.assert_frame_equal(stored, frame)
    pl_testing.assert_series_equal(series, frame["enum"].alias(""))


def test_arrow():
    table = pa.table({"a": range(100_000), "b": pa.array(["x"] * 100_000).dictionary_encode()}, metadata={"k": "v"})
    small = table.slice(3, 2)
    values = [table, small, small.to_batches()[0], small["a"], small["b"].chunk(0), pa.array([], pa.int8())]
    first, second = hit(lambda: [*values, small["a"][0], table.schema])
    assert [(type(value), value) for value in second] == [(type(value), value) for value in first]
    assert second[0].schema.metadata == {b"k": b"v"}


def test_torch():
    torch = pytest.importorskip("torch")
    first, second = hit(lambda: [torch.arange(6).reshape(2, 3).T, torch.tensor(1.5).bfloat16(), torch.empty(0, 2)])
    for tensor, stored in zip(first, second, strict=True):
        torch.testing.assert_close(stored, tensor, rtol=0, atol=0)


def test_datasets_from_any_cache(tmp_path):
    _, second = hit(lambda: {"here": om.dataset({"a": [1, 2]}), "there": om.dataset({"b": ["x"]}, cache="other")})
    (tmp_path / "other").rename(tmp_path / "gone")
    assert (second["here"][:], second["there"][:]) == ({"a": [1, 2]}, {"b": ["x"]})


class Model:
    def __init__(self, weight):
        self.weight = weight


class Manifest(pd.DataFrame):
    pass


def holds_itself():
    items = []
    items.append(items)
    return items


REFUSED = {
    r"result\['models'\]\[1\] is a .*Model": lambda: {"models": [0, Model(1)]},
    r"result\['a'\]\[0\] is a .*Model": lambda: pd.DataFrame({"a": [Model(1)]}),
    "result is a .*Manifest": lambda: Manifest({"a": [1]}),
    "result is a generator": lambda: (row for row in [1]),
    "result is a .*LazyFrame": lambda: pl.LazyFrame({"a": [1]}),
    "Polars column of Object": lambda: pl.Series([Model(1)], dtype=pl.Object),
    "result is a numpy.*recarray": lambda: np.rec.array([(1, 2)]),
    "holds itself": holds_itself,
    "has the frequency": lambda: pd.bdate_range("2020", periods=3, freq="C", holidays=["2020-01-02"]),
}


@pytest.mark.parametrize("why", REFUSED)
def test_what_would_not_come_back_is_returned_uncached(why):
    with pytest.warns(UserWarning, match=why) as caught:
        first, _, calls = twice(REFUSED[why])
    assert calls == 2
    assert type(first) is type(REFUSED[why]())
    assert caught[0].filename == __file__
