"""pandas, Polars, Arrow, DuckDB and plain Python, in and out."""

import datetime
import decimal
import sys

import numpy as np
import pyarrow as pa
import pytest

import oncemap as om

duckdb = pytest.importorskip("duckdb")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")


def double(row):
    return {"twice": row["n"] * 2}


def fails_on_two(row):
    return {"inverse": 1 / (row["n"] - 2)}


def explode(batch):
    return {"each": [n for n in batch["n"] for _ in range(n)]}


@pytest.fixture
def frame():
    columns = {
        "n": np.array([1, 2, 3], np.int16),
        "nullable": pd.array([1, None, 3], "Int8"),
        "flag": pd.array([True, None, False], "boolean"),
        "kind": pd.Categorical(["b", "a", "b"], ["b", "c", "a"], ordered=True),
        "text": ["x", None, "z"],
        "objects": np.array(["x", "y", None], object),
        "lists": [[1, 2], [], None],
        "dicts": [{"a": 1}, {"b": 2}, None],
        "when": pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
        "month": pd.period_range("2024-01", periods=3, freq="M"),
        "money": [decimal.Decimal("1.50"), None, decimal.Decimal("2")],
        "arrow": pd.array([1.5, None, 2], "float32[pyarrow]"),
    }
    frame = pd.DataFrame(columns, index=pd.date_range("2024-01-01", periods=3, freq="D", name="day"))
    frame.attrs["unit"], frame.columns.name = "kg", "field"
    return frame


def test_pandas_keeps_its_index_dtypes_and_cells(frame):
    original = frame.copy()
    for options in ({}, {"max_calls": 0}):
        result = om.map(frame, double, **options)
        pd.testing.assert_frame_equal(result, frame.assign(twice=np.array([2, 4, 6])))
        assert result.index.freq == "D" and result.attrs == {"unit": "kg"}
        assert result["lists"].iloc[0] == [1, 2] and result["dicts"].iloc[0] == {"a": 1}
        result.iloc[0, [0, -1]] = 9
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize(
    "index", [[5, 5, 1], pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 0)], names=["k", "n"])]
)
def test_replaced_and_removed_columns_under_any_index(index):
    frame = pd.DataFrame({"n": [1, 2, 3], "gone": 0, "kept": list("abc")}, index=index)

    def change(row):
        row["n"], row["width"] = row["n"] / 2, len(row)
        return row

    expected = frame.drop(columns="gone").assign(n=[0.5, 1, 1.5], width=3)
    pd.testing.assert_frame_equal(om.map(frame, change, remove_columns="gone"), expected)


def test_new_pandas_cells_are_what_the_function_returned():
    def make(row):
        n = row["n"]
        return {"list": [n] * n, "vector": np.full(2, n, np.float32), "big": 2**60 + 1 if n else None, "dict": {"n": n}}

    result = om.map(pd.DataFrame({"n": [0, 2]}), make)
    assert list(result) == ["n", "list", "vector", "big", "dict"]
    assert result["list"].tolist() == [[], [2, 2]] and result["dict"].tolist() == [{"n": 0}, {"n": 2}]
    assert result["vector"][1].dtype == np.float32 and result["big"].tolist() == [pd.NA, 2**60 + 1]


def test_tensors_keep_their_shape_in_pandas():
    grids = np.arange(12.0).reshape(2, 2, 3)
    frame = om.dataset({"array": grids, "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(grids)}).to_pandas()
    assert np.array_equal(np.stack(frame["array"]), grids) and np.array_equal(np.stack(frame["tensor"]), grids)


def test_skipped_rows_take_their_labels_with_them_and_new_rows_get_new_ones(frame):
    expected = frame.iloc[[0, 2]].assign(inverse=[-1.0, 1.0])
    pd.testing.assert_frame_equal(om.map(frame, fails_on_two, on_error="skip"), expected)
    exploded = om.map(frame, explode, batched=True, remove_columns=frame.columns)
    pd.testing.assert_frame_equal(exploded, pd.DataFrame({"each": [1, 2, 2, 3, 3, 3]}))


def test_frames_without_rows_or_columns(frame):
    pd.testing.assert_frame_equal(om.map(frame.iloc[:0], double), frame.iloc[:0])
    assert om.map(frame[[]], lambda row: {"one": 1})["one"].to_dict() == dict.fromkeys(frame.index, 1)


def test_a_dataset_has_the_named_levels_of_an_index():
    frame = pd.DataFrame({"k": ["a", "a", "b"], "n": [1, 2, None]})
    assert om.dataset(frame.iloc[::-1])[:] == {"k": ["b", "a", "a"], "n": [None, 2, 1]}
    assert om.dataset(frame.groupby("k").sum())[:] == {"k": ["a", "b"], "n": [3, 0]}
    pd.testing.assert_frame_equal(om.dataset(frame).to_pandas(), frame)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named 'a'"),
        (pd.DataFrame([[1, 2]]), "name 0 is not text.*set_axis"),
        (pd.DataFrame({("a", "b"): [1]}), r"name \('a', 'b'\) is not text"),
        (pd.DataFrame({"a": [1, 2, "three"]}), "column 'a', row 2.*astype"),
        (pd.DataFrame({"a": [{1}]}), "column 'a', row 0: .*set.* cannot be stored"),
        (pd.DataFrame({"a": [1j]}), "column 'a'"),
        (pd.DataFrame({"a": pd.arrays.SparseArray([0, 1])}), "column 'a'"),
        (pd.Series([1]), "to_frame"),
        (pl.Series([1]), "to_frame"),
        (pl.DataFrame({"a": [object()]}), "column 'a' holds Python objects"),
        (pa.chunked_array([[1]]), "cannot read a ChunkedArray as a table"),
        ({"a": [1], "b": []}, "differ in length"),
        ([{"a": 1}, 2], "row 1 is of type int"),
        (iter([{"a": 1}]), "snapshot"),
    ],
)
def test_what_is_not_a_table_is_refused_with_the_remedy(data, message):
    for attempt in (om.dataset, lambda data: om.map(data, double)):
        with pytest.raises(om.InputError, match=message):
            attempt(data)


def test_no_level_of_an_index_is_lost_to_another_of_the_same_name():
    frame = pd.DataFrame({"n": [1]}, index=pd.MultiIndex.from_tuples([(1, 2)], names=["id", "id"]))
    with pytest.raises(om.InputError, match="more than one level named 'id'"):
        om.dataset(frame)


@pytest.fixture
def polars_frame():
    return pl.DataFrame(
        {
            "n": pl.Series([1, 2, 3], dtype=pl.UInt8),
            "text": ["a", None, "a long string that is not inlined"],
            "enum": pl.Series(["y", "x", "y"], dtype=pl.Enum(["y", "z", "x"])),
            "kind": pl.Series(["p", "q", "p"], dtype=pl.Categorical),
            "lists": [["a"], [], None],
            "array": pl.Series([[1, 2]] * 3, dtype=pl.Array(pl.Int32, 2)),
            "struct": [{"s": "a"}] * 3,
            "day": [datetime.date(2024, 1, 1)] * 3,
        }
    )


def test_polars_eager_and_lazy(polars_frame):
    expected = polars_frame.with_columns(twice=pl.Series([2, 4, 6]))
    lazy = om.map(polars_frame.lazy(), double)
    assert isinstance(lazy, pl.LazyFrame)
    for result in (om.map(polars_frame, double, max_calls=0), lazy.collect()):
        assert result.schema == expected.schema and result.equals(expected)
    assert om.dataset(polars_frame.lazy().filter(pl.col("n") > 1)).to_polars().equals(polars_frame[1:])
    assert list(om.dataset(polars_frame)) == polars_frame.to_dicts()


def test_polars_with_skipped_changed_and_new_rows(polars_frame):
    skipped = om.map(polars_frame, fails_on_two, on_error="skip")
    assert skipped.equals(polars_frame[[0, 2]].with_columns(inverse=pl.Series([-1.0, 1.0])))
    assert om.map(polars_frame, lambda row: row).equals(polars_frame)
    exploded = om.map(polars_frame, explode, batched=True, remove_columns=polars_frame.columns)
    assert exploded.to_dict(as_series=False) == {"each": [1, 2, 2, 3, 3, 3]}


def test_duckdb_in_and_out():
    connection = duckdb.connect()
    doubled = om.map(connection.sql("select range as n, 'row ' || range as name from range(5000)"), double)
    assert isinstance(doubled, om.Dataset) and doubled[4999] == {"n": 4999, "name": "row 4999", "twice": 9998}
    for _ in range(2):
        assert connection.sql("select sum(twice) from doubled where n < 10").fetchall() == [(90,)]
    assert om.dataset(connection.sql("select 1 as n where false")).column_names == ["n"]


def test_arrow_and_plain_python_come_back_as_they_came():
    columns, expected = {"n": [1, 2]}, {"n": [1, 2], "twice": [2, 4]}
    assert om.map(pa.table(columns), double).equals(pa.table(expected))
    assert om.map(pa.record_batch(columns), double, max_calls=0).equals(pa.record_batch(expected))
    assert om.map(columns, double, max_calls=0) == expected
    assert om.transform(double).map([{"n": 1}, {"n": 2}], max_calls=0) == [{"n": 1, "twice": 2}, {"n": 2, "twice": 4}]
    assert om.map({"n": np.array([1, 2])}, double, max_calls=0)["n"].dtype == np.int64
    assert om.map(columns, fails_on_two, on_error="skip") == {"n": [1], "inverse": [-1]}
    assert om.map([], double) == []


@pytest.mark.parametrize(
    ("method", "library", "extra"),
    [
        ("to_pandas", "pandas", "pandas"),
        ("to_polars", "polars", "polars"),
        ("to_hf", "datasets", "hf"),
        ("to_torch", "torch", "torch"),
        ("to_tf", "tensorflow", "tensorflow"),
        ("to_mindspore", "mindspore", "mindspore"),
    ],
)
def test_a_missing_library_gives_the_install_command(method, library, extra, monkeypatch):
    data = om.dataset({"n": [1]})
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"oncemap.adapters.{library}", raising=False)
    with pytest.raises(om.InputError, match=rf"{method} needs {library}.*pip install 'oncemap\[{extra}\]'"):
        getattr(data, method)()


def test_a_table_of_views_is_mapped_and_streamed():
    table = pa.table({"text": pa.array(["a" * 30, "b"], pa.string_view())})

    def measure(row):
        return {"size": len(row["text"])}

    assert om.map(table, measure)["size"].to_pylist() == [30, 1]
    assert [row["size"] for row in om.stream(table).map(measure)] == [30, 1]


def test_json_goes_to_any_polars():
    frame = om.dataset({"chat": [{"a": 1}, [2]]}, schema={"chat": "json"}).to_polars()
    assert [text.replace(" ", "") for text in frame["chat"].to_arrow().to_pylist()] == ['{"a":1}', "[2]"]
