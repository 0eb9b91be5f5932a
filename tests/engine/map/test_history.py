"""A used cache gives exactly what an empty one does: values, types, categories, the order of columns, and errors."""

import datetime as dt
import tempfile
import warnings
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import oncemap as om

from ...systems import FORK

NOON = dt.datetime(2020, 1, 1, 12)
# Each family is the values that one function returns, by the row's number.
RETURNED = [
    [1, 0.5, None, 2],
    [1, 2**63, 7],
    [1, 0.5, 2**60 + 1],
    [True, None, False],
    [3, "N/A", None],
    ["a", None, ""],
    [b"a", bytearray(b"b"), None],
    [Decimal("1.5"), Decimal("1.125"), Decimal(300), 2],
    [NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo")), NOON.replace(tzinfo=ZoneInfo("Europe/Paris")), None],
    [NOON, pd.Timestamp(NOON) + pd.Timedelta(1), NOON.date()],
    [dt.timedelta(1), pd.Timedelta(1), None],
    [[], [1], [0.5, 1], None, [None]],
    [{"a": 1}, {"a": 1, "error": "x"}, {"b": 2, "a": 0.5}, {}, None, {"a": None}],
    [{"a": 1}, {"a": "one"}, {"a": [1]}, {"a": b"1"}, {"a": 1.0}],
    [
        [{"role": "user"}, {"content": "hi", "role": "bot"}],
        [{"content": [{"text": "hi"}, {"url": 1}]}],
        [{"content": "a"}],
    ],
    ["text", [1, "a"], {"a": {}}, None],
    [np.float32(0.1), 0.1, np.int8(1), None],
    [np.ones(2, "f4"), np.ones(3, "f4"), np.ones(2, "f8"), [1.0], np.ones(0, "f4")],
    [np.ones((1, 2), "i2"), np.ones((2, 2), "i2"), np.ones((2, 1), "i2")],
    [pd.Period("2020-01"), None, pd.Period("2020-02"), pd.Period("2020-01-01")],
    [pd.Interval(0, 1), pd.Interval(1, 2), None],
    [pa.scalar(1, pa.int8()), pa.scalar(None, pa.int16()), 5],
]
KEYS = range(8)


def column(values, kind=None):
    return pa.array([values[k % len(values)] for k in KEYS], kind)


GIVEN = [
    *(column([1, None, 2, 100], kind) for kind in (pa.int8(), pa.uint64(), pa.int32())),
    *(column([0.5, None, float("nan"), 9.0], kind) for kind in (pa.float32(), pa.float64())),
    column([True, None, False]),
    *(column(["a", None, "bb", ""], kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    column([b"ab", None, b"cd"], pa.binary(2)),
    column([Decimal("1.50"), None, Decimal("20.25")], pa.decimal128(9, 2)),
    *(
        column([NOON, None, NOON.replace(hour=1)], pa.timestamp(unit, zone))
        for unit, zone in (("s", None), ("ns", "Asia/Tokyo"))
    ),
    column([NOON.date(), None]),
    column([NOON.time(), None], pa.time32("s")),
    column([dt.timedelta(1), None, dt.timedelta(2)], pa.duration("ms")),
    column([None]),
    column([[1], None, [], [2, None]], pa.list_(pa.int16())),
    column([[1, 2], [3, 4], None], pa.list_(pa.float32(), 2)),
    column([{"a": 1, "b": "x"}, None, {"a": None, "b": "y"}], pa.struct({"a": pa.int8(), "b": pa.string()})),
    column([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
    column(["x", None, "y", "w"]).dictionary_encode(),
    pa.DictionaryArray.from_arrays(column([2, 0, None], pa.int8()), ["low", "mid", "high"], ordered=True),
    pa.ListArray.from_arrays(list(range(9)), column(["x", "y", None]).dictionary_encode()),
    pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(32, dtype="f4").reshape(8, 2, 2)),
]


def number(cell):
    """A row's `k`, in any format."""
    return int(np.asarray(cell).item())


def returning(family):
    def of_row(row):
        value = family[number(row["k"]) % len(family)]
        return {"y": value}

    return of_row, lambda batch: {"y": [family[k % len(family)] for k in np.asarray(batch["k"]).tolist()]}


def replacing(in_place):
    """The cells of rows 2 and 5 become those of the other."""

    def of_row(row):
        changed = {"x": None} if number(row["k"]) == 5 else {"x": [row["x"]][0]}
        if in_place and isinstance(row, dict):
            row.update(changed)
            return row
        return changed if number(row["k"]) != 2 else {}

    def of_batch(batch):
        cells = batch["x"]
        if isinstance(batch, pa.Table):
            places = [None if k == 5 else place for place, k in enumerate(batch["k"].to_pylist())]
            return {"x": cells.take(pa.array(places, pa.int64()))}
        if isinstance(batch, pd.DataFrame):
            return {"x": cells.mask(batch["k"] == 5) if cells.dtype.kind not in "iu" else cells, "copy": batch["k"]}
        return {"x": [None if k == 5 else cell for k, cell in zip(batch["k"], cells, strict=True)]}

    return of_row, of_batch


def shuffling_columns(row):
    k = number(row["k"])
    if k % 3 == 0 and isinstance(row, dict):
        row["n"] = 1
        return row
    return {"a": 1, "b": 2, "k": row["k"]} if k % 2 else {"b": 1, "a": 2}


def failing(row):
    k = number(row["k"])
    if k in (3, 6):
        raise ValueError(k)
    return {"y": "odd" if k == 5 else k}


def as_categories(batch):
    labels = ["fox", "eel", "dog", "cat"]
    return {"c": pd.Series([labels[k % 4] for k in np.asarray(batch["k"]).ravel().tolist()]).astype("category")}


def exploding(batch):
    keys = np.asarray(batch["k"]).tolist()
    kept = [k for k in keys if k > 4]
    return {"k": kept, "x": [k / 2 if k % 2 else k for k in kept], **({"z": []} if not kept else {})}


FUNCTIONS = [
    *map(returning, RETURNED),
    *[replacing(False), replacing(True)] * 6,
    (shuffling_columns, as_categories),
    (failing, exploding),
]


def outcome(table, function, cache, options):
    try:
        with warnings.catch_warnings(action="ignore"):
            result = om.dataset(table, cache=cache).map(function, progress=False, **options)
    except om.TransformError as error:
        return str(error).splitlines()[0]
    columns = {
        field.name: (field.type, field.metadata, repr(om_cells), categories(cells))
        for field, cells in zip(result.schema, result.to_arrow().columns, strict=True)
        for om_cells in [result[field.name]]
    }
    return list(columns.items()), [failure.row for failure in result.run.errors]


def categories(cells):
    chunks = (chunk.values if pa.types.is_list(chunk.type) else chunk for chunk in cells.chunks)
    return {tuple(chunk.dictionary.to_pylist()) for chunk in chunks if pa.types.is_dictionary(chunk.type)}


class History(RuleBasedStateMachine):
    """One function is mapped over one choice of rows after another."""

    @initialize(
        given=st.sampled_from(GIVEN),
        functions=st.sampled_from(FUNCTIONS),
        form=st.sampled_from(["python", "python", "numpy", "pandas", "arrow"]),
        way=st.sampled_from(
            [(False, "row"), (False, "row"), (True, "row"), (True, "batch"), (False, "batch"), (True, "dataset")]
        ),
        more=st.sampled_from([{}, {}, {"remove_columns": ["k"]}, {"on_error": "skip"}, {"distinct": True}]),
    )
    def choose(self, given, functions, form, way, more):
        self.folder = tempfile.TemporaryDirectory()
        self.table = om.dataset({"k": KEYS, "x": given}, cache=self.folder.name).to_arrow()
        self.function = functions[way[0]]
        self.options = {"batch_format": form, "batched": way[0], "reuse": way[1], "batch_size": 2}
        self.options |= more if way != (False, "batch") else {}
        if self.function is exploding and way[1] == "row":
            self.options["reuse"] = "batch"

    @rule(
        rows=st.lists(st.sampled_from(KEYS), min_size=1, max_size=8),
        threads=st.booleans(),
        size=st.sampled_from([1, 3, 100]),
    )
    def compare(self, rows, threads, size):
        table, options = self.table.take(rows), dict(self.options)
        if threads and options["reuse"] != "dataset":
            options["workers"] = om.Workers(2, kind="thread")
        if options["reuse"] == "row":
            options["batch_size"] = size
        with tempfile.TemporaryDirectory() as empty:
            assert outcome(table, self.function, self.folder.name, options) == outcome(
                table, self.function, empty, self.options
            )

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()


def test_a_used_cache_equals_an_empty_one():
    case = History.TestCase
    case.settings = settings(max_examples=120, stateful_step_count=5)
    case().runTest()


@pytest.mark.filterwarnings("ignore:.*different keys")
@pytest.mark.parametrize("family", RETURNED, ids=repr)
def test_each_row_alone_is_as_its_function_gave_it_whatever_was_stored_beside_it(family):
    function, table = returning(family)[0], pa.table({"k": range(len(family))})
    outcome(table, function, "used", {"on_error": "skip"})
    for k in range(len(family)):
        assert outcome(table[k : k + 1], function, "used", {}) == outcome(table[k : k + 1], function, f"empty {k}", {})


@pytest.mark.parametrize("workers", [None, om.Workers(3, kind="thread"), om.Workers(2, kind=FORK)])
def test_the_error_is_that_of_the_first_row_to_fail(workers):
    def slow_at_first(row):
        __import__("time").sleep(0.3 if row["k"] == 0 else 0)
        return 1 / 0

    with pytest.raises(om.TransformError, match="on row 0:"):
        om.dataset({"k": range(9)}).map(slow_at_first, workers=workers)


def test_a_null_float_that_numpy_is_given_stays_null_only_if_no_cell_changes():
    def clip(row):
        return {"x": min(row["x"], np.float32(5))}

    data = om.dataset({"x": pa.array([None, 1, 9] + [None] * 40, pa.float32())})
    assert str(data.map(clip, batch_format="numpy")["x"]) == str([float("nan"), 1.0, 5.0] + [float("nan")] * 40)
    assert data.select([0, 1]).map(clip, batch_format="numpy")["x"] == [None, 1.0]


@pytest.mark.parametrize("leaves_out", [False, True])
def test_a_tensor_column_that_only_some_rows_change(leaves_out):
    images = np.arange(16, dtype="f4").reshape(4, 2, 2)

    def flip(row):
        return {"image": row["image"][:, ::-1]} if row["k"] == 1 else {} if leaves_out else row

    data = om.dataset(pa.table({"k": range(4), "image": pa.FixedShapeTensorArray.from_numpy_ndarray(images)}))
    found = next(data.map(flip, batch_format="numpy").iter_batches(batch_format="numpy"))["image"]
    images[1] = images[1][:, ::-1].copy()
    assert (found.dtype, found.tolist()) == (images.dtype, images.tolist())


@pytest.mark.parametrize("form", ["python", "numpy"])
def test_periods_and_intervals_reach_a_function_and_come_back(form, script):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M"), "band": pd.cut([1, 9], [0, 2, 4])})
    result = om.map(frame, lambda row: {"next": row["month"] + 1, "label": str(row["band"])}, batch_format=form)
    assert list(map(str, result["next"])) == ["2020-02", "2020-03"]
    assert result["label"].tolist() == ["(0, 2]", "None"]
    assert result["band"].dtype == frame["band"].dtype
    digest = om.dataset(frame).digest
    assert script(f"import oncemap as om; print(om.load('{digest}')['month'][0])").stdout == "2020-01\n"


def test_ordered_categories_keep_their_order_and_those_that_no_row_has():
    def grade(frame):
        return {"grade": pd.cut(frame["k"], [-1, 2, 5, 9], labels=["low", "mid", "high"])}

    for rows in (range(8), [7, 0]):
        done = om.dataset({"k": rows}).map(grade, batched=True, batch_format="pandas", reuse="row")
        assert done.to_pandas()["grade"].cat.categories.tolist() == ["low", "mid", "high"]


@pytest.mark.parametrize("family", [RETURNED[2], RETURNED[9], RETURNED[13], RETURNED[19]], ids=repr)
def test_the_error_is_the_same_however_rows_are_packed(family):
    function, table = returning(family)[1], pa.table({"k": [7, 1, 4, 3, 2, 5, 6]})
    options = [{"batched": True, "reuse": "row", "batch_size": size} for size in (1, 2, 3, 100)]
    errors = {outcome(table, function, f"cache {place}", each) for place, each in enumerate(options)}
    assert len(errors) == 1
    assert "cannot be kept" in errors.pop()


def test_a_conflict_among_stored_calls_comes_after_an_earlier_failure():
    def parse(row):
        return {"y": [1, 1, 1, "a"][row["k"]] if row["k"] != 9 else 1 / 0}

    for rows in ([1], [3]):
        om.dataset({"k": rows}).map(parse)
    with pytest.raises(om.TransformError, match="ZeroDivisionError on row 2"):
        om.dataset({"k": [0, 1, 9, 3]}).map(parse)


def test_a_missing_interval_is_missing_in_a_frame():
    def band(frame):
        return {"band": pd.cut(frame["age"], [0, 18])}

    frame = om.map(pd.DataFrame({"age": [5, 200]}), band, batched=True, batch_format="pandas")
    assert frame["band"].tolist() == [pd.Interval(0, 18), None]


def test_a_period_inside_a_dict_is_refused():
    with pytest.raises(om.TransformError, match="give it a column"):
        om.dataset({"k": [0]}).map(lambda row: {"y": {"month": pd.Period("2020-01")}})


@pytest.mark.filterwarnings("error")
def test_a_first_batch_that_gives_no_rows_sets_the_order_of_columns():
    def late(batch):
        return {"k": [], "a": [], "b": []} if batch["k"] == [0] else {"k": [1], "b": [1], "a": [2]}

    assert om.dataset({"k": [0, 1]}).map(late, batched=True, batch_size=1).column_names == ["k", "a", "b"]


def test_declared_codes_that_are_unsigned():
    kind = pa.dictionary(pa.uint8(), pa.string())
    assert (
        om.dataset({"k": range(200)}).map(lambda row: {"k": str(row["k"])}, schema={"k": kind}).schema[0].type == kind
    )
