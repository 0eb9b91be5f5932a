"""An error names the row or column, keeps the traceback, and loses no finished work."""

import datetime
import traceback

import numpy as np
import pyarrow as pa
import pytest

import oncemap as om


@pytest.fixture
def data():
    return om.dataset({"id": list(range(100)), "text": ["x"] * 100})


def test_an_exception_names_the_row_and_keeps_its_traceback(data):
    def divide(row):
        return {"y": 1 / (row["id"] - 37)}

    with pytest.raises(om.TransformError, match="divide raised ZeroDivisionError on row 37") as caught:
        data.map(divide)
    assert 'return {"y": 1 / (row["id"] - 37)}' in "".join(traceback.format_exception(caught.value))
    assert data.select(range(37)).map(divide).run.rows_reused == 37


def test_an_unknown_column_lists_the_known_ones(data):
    with pytest.raises(om.TransformError, match=r"'txet'(.|\n)*\['id', 'text'\]"):
        data.map(lambda row: {"y": row["txet"]})
    for option in ("input_columns", "remove_columns", "file_columns"):
        with pytest.raises(om.InputError, match=rf"{option}.*'txet'.*\['id', 'text'\]"):
            data.map(lambda row: {}, **{option: "txet"})


@pytest.mark.parametrize("at", [1, 60])
@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        (1, "one", "string values cannot share a column with int64"),
        (1.5, True, "bool values"),
        (b"a", "a", "string values"),
        ([b"a"], "a", "string values"),
        ([b"a"], ["a"], "string values"),
        ({"k": b"1"}, {"k": [1]}, "list<int64> values"),
        (datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 5), "timestamp"),
        (datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), "timestamp"),
        (0.5, 2**53 + 1, "9007199254740993"),
        (1, 2**70, "cannot be stored"),
        (1, {1, 2}, "set values cannot be stored"),
        ({"k": 1}, {2: 1}, "must be text"),
        ("a", "\ud800", "surrogates"),
        (np.ones(2), np.ones(2, complex), "cannot be stored"),
    ],
)
def test_a_value_that_does_not_fit_names_its_row_and_column(data, usual, odd, message, at):
    for _ in range(2):
        with pytest.raises(om.TransformError, match=f"row {at}, column 'y'.*{message}"):
            data.map(lambda row: {"y": odd if row["id"] == at else usual})
    with pytest.raises(om.TransformError, match=f"row {at}, column 'y'"):
        data.map(lambda b: {"y": [odd if i == at else usual for i in b["id"]]}, batched=True)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (1.5, pa.int64()),
        (300, pa.int8()),
        (1e300, pa.float32()),
        ("1", pa.int64()),
        (1, pa.string()),
        ({"a": 1.5}, pa.map_(pa.string(), pa.int64())),
        ([1.5], pa.list_(pa.int64())),
        ([1, 2, 3], pa.list_(pa.int64(), 2)),
        ({"a": 1, "b": 2}, pa.struct([("a", pa.int64())])),
        (datetime.datetime(2020, 1, 1, 0, 0, 0, 5), pa.timestamp("s")),
    ],
)
def test_a_lossy_cast_to_the_schema_is_refused(data, value, kind):
    with pytest.raises(om.TransformError, match="row 42, column 'y'"):
        data.map(lambda row: {"y": value if row["id"] == 42 else None}, schema={"y": kind})


@pytest.mark.parametrize(
    ("result", "message"), [(None, "is None, not a dict; is a `return` missing"), (3, "type int"), ([("a", 1)], "list")]
)
def test_a_wrong_return_type(data, result, message):
    with pytest.raises(om.TransformError, match=f"row 5: .*{message}"):
        data.map(lambda row: result if row["id"] == 5 else {"y": 1})


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "is None"),
        ([{"y": 1}], "type list"),
        ({"y": 1}, "column 'y': expected a list"),
        ({"y": "text"}, "column 'y': expected a list"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({1: [1]}, "1 cannot be the name"),
    ],
)
def test_a_wrong_batch(data, result, message):
    with pytest.raises(om.TransformError, match=f"rows 0 to 9.*{message}"):
        data.map(lambda batch: result, batched=True, batch_size=10)


def test_a_conflict_is_not_cached(data):
    broken = {5}

    def flaky(row):
        return {"y": "n/a" if row["id"] in broken else None if row["id"] < 3 else 1}

    with pytest.raises(om.TransformError, match="row 5"):
        data.map(flaky, ignore="broken")
    broken.clear()
    assert data.map(flaky, ignore="broken")[5]["y"] == 1
    broken.add(500)  # the rows that are reused here are all null, whatever their shard's type
    assert om.dataset({"id": [1, 2, 500]}).map(flaky, ignore="broken")["y"] == [None, None, "n/a"]


def test_independent_rows_must_keep_their_number(data):
    with pytest.raises(om.TransformError, match=r'gave 1 rows for 100.*reuse="batch"'):
        data.map(lambda batch: {"y": [1]}, batched=True, reuse="row")


def test_a_batched_filter_needs_an_answer_a_row(data):
    with pytest.raises(om.TransformError, match="1 answers for 100 rows"):
        data.filter(lambda batch: [True], batched=True)
    with pytest.raises(om.TransformError, match="type bool"):
        data.filter(lambda batch: True, batched=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bached": True}, "Did you mean 'batched'"),
        ({"cache": "here"}, "Give it to read"),
        ({"batch_format": "torch"}, "one of: python, numpy, arrow, pandas"),
        ({"batch_size": 1.5}, "whole number"),
        ({"workers": 0}, "1 or more"),
        ({"workers": 2, "num_proc": 2}, "only one"),
        ({"remove_columns": 5}, "a name or a list"),
        ({"reuse": "dataset", "workers": om.Workers(1, timeout=1)}, "cannot apply"),
        ({"workers": om.Workers(1, env=lambda rank: None)}, "must return a dict"),
        ({"reuse": "rows"}, "one of"),
        ({"schema": 3}, "pyarrow schema"),
    ],
)
def test_a_bad_option(data, options, message):
    with pytest.raises(om.InputError, match=message):
        data.map(lambda row: {}, **options)


def test_a_missing_file_is_named():
    with pytest.raises(om.InputError, match=r"nowhere\.csv"):
        om.map("nowhere.csv", lambda row: {})


def test_a_bad_mode(data, monkeypatch):
    monkeypatch.setenv("ONCEMAP_MODE", "of")
    with pytest.raises(om.InputError, match="on, off, readonly"):
        data.map(lambda row: {})


@pytest.mark.parametrize("options", [{}, {"batched": True, "reuse": "row"}])
def test_a_cell_that_python_cannot_hold_is_a_failure_of_its_row(options):
    days = om.dataset({"day": pa.array([1, 2, 2**30, 3], pa.date32())})
    result = days.map(lambda row: {"copy": row["day"]}, on_error="skip", **options)
    assert (len(result), [failure.row for failure in result.run.errors]) == (3, [2])


def test_mistakes_that_would_otherwise_pass_in_silence(data, capsys):
    with pytest.raises(om.TransformError, match="row 0: it is a dict, where a filter"):
        data.filter(lambda row: {"y": 1})
    with pytest.warns(UserWarning, match="every call"):
        data.map(lambda row: row["txet"], on_error="skip")
    assert "left out row 0 and others: KeyError('txet')" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="no path in file_columns names a file"):
        data.map(lambda row: {}, file_columns="text")
    with pytest.raises(om.TransformError, match=r"refresh test raised KeyError\('y'\) on stored row 0"):
        data.map(dict).map(dict, refresh=lambda row: row["y"])
