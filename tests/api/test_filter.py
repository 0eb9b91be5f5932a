"""``oncemap.filter``, ``last_run``, and what ``oncemap.map`` does for someone who comes from ``datasets``."""

import threading
import warnings

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oncemap as om

COLUMNS = {"n": [1, 2, 3], "text": ["a", "b", "c"]}


def is_odd(row):
    return row["n"] % 2


@pytest.mark.parametrize(
    ("make", "numbers"),
    [
        (dict, lambda kept: kept["n"]),
        (lambda columns: pa.table(columns).to_pylist(), lambda kept: [row["n"] for row in kept]),
        (pa.table, lambda kept: kept["n"].to_pylist()),
        (pd.DataFrame, lambda kept: list(kept["n"])),
        (pl.DataFrame, lambda kept: list(kept["n"])),
        (om.dataset, lambda kept: kept["n"]),
        (lambda columns: om.stream(pa.table(columns).to_pylist()), lambda kept: [row["n"] for row in kept]),
    ],
)
def test_filter_returns_the_kind_that_it_was_given(make, numbers):
    data = make(COLUMNS)
    for reused in (0, 3):
        kept = om.filter(data, is_odd)
        assert type(kept) is type(data) and numbers(kept) == [1, 3]
        assert (om.last_run().rows, om.last_run().rows_reused) == (3, reused)
    assert numbers(om.filter(data, lambda row: False)) == []
    assert numbers(om.filter(data, lambda row: True)) == [1, 2, 3]


def test_a_frame_keeps_its_index_and_types_also_beside_failed_rows():
    frame = pd.DataFrame({"n": [1, 0, 2, 4], "kind": pd.Categorical(list("abab"))}, index=list("wxyz"))
    for _ in range(2):
        pd.testing.assert_frame_equal(om.filter(frame, is_odd), frame.iloc[[0]])
        kept = om.filter(frame, lambda row: 4 / row["n"] < 3, on_error="skip")
        pd.testing.assert_frame_equal(kept, frame.iloc[[2, 3]])


def test_last_run_is_each_threads_own():
    om.map(COLUMNS, lambda row: {}, desc="here")
    elsewhere = []
    thread = threading.Thread(target=lambda: elsewhere.extend([om.last_run(), om.filter(COLUMNS, is_odd)]))
    thread.start()
    thread.join()
    assert elsewhere[0] is None and om.last_run().name == "here"


def test_options_that_cannot_change_rows_are_accepted_and_the_others_are_refused():
    expected = om.map(COLUMNS, dict)
    harmless = {"keep_in_memory": True, "writer_batch_size": 1, "new_fingerprint": "x", "drop_last_batch": False}
    assert om.map(COLUMNS, dict, **harmless) == expected and om.last_run().rows_reused == 3
    with pytest.raises(om.InputError, match=r"drop_last_batch=True.*patch_datasets"):
        om.map(COLUMNS, dict, batched=True, drop_last_batch=True)


def assigns_late(row):
    if row["n"] == 90:
        row["text"] = "late"
    return {"x": 1}


def shout(row):
    row.update(text=row["text"] + "!")


def assigns_in_a_helper(row):
    shout(row)
    return {"x": 1}


def assigns_to_a_cell(batch):
    batch["text"][0] = "first"
    return {"x": batch["n"]}


async def assigns_and_awaits(row):
    row["text"] = "new"
    return {"x": 1}


HUNDRED = {"n": list(range(100)), "text": ["a"] * 100}


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (assigns_late, {}),
        (assigns_late, {"workers": 2}),
        (assigns_in_a_helper, {}),
        (assigns_to_a_cell, {"batched": True}),
        (assigns_and_awaits, {}),
    ],
)
def test_an_assignment_that_is_dropped_is_warned_of(function, options):
    with pytest.warns(UserWarning, match=r'assigns to \["text"\]') as caught:
        assert om.map(HUNDRED, function, **options)["text"] == HUNDRED["text"]
    assert len(caught) == 1


def test_an_assignment_that_is_kept_or_removed_is_not():
    with warnings.catch_warnings(action="error"):
        assert om.map(COLUMNS, lambda row: shout(row) or row)["text"][0] == "a!"
        assert om.map(COLUMNS, lambda row: shout(row) or {"text": row["text"]})["text"][0] == "a!"
        assert "text" not in om.map(COLUMNS, assigns_in_a_helper, remove_columns="text")
