"""Chats and tool calls come back exactly: keys, their order, and 1 apart from 1.0."""

import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import oncemap as om

from ...systems import FORK

ARGUMENTS = [{"city": "Oslo"}, {"b": 2, "a": 1}, {"a": 0.5, "b": 2}, {}, None]
CHATS = [
    [{"role": "user", "content": "hi"}, {"role": "bot", "calls": [{"n": 1}, {"n": 1.5, "é": None}]}],
    [{"content": [{"type": "text", "text": "a"}, {"type": "image", "url": "b"}], "role": "user"}],
    [],
]
pytestmark = pytest.mark.filterwarnings("error")


def same(found, wanted):
    assert json.dumps(found) == json.dumps(wanted)


def returning(values, **options):
    def pick(row):
        return {"y": [values[k] for k in row["k"]] if options.get("batched") else values[row["k"]]}

    return om.dataset({"k": range(len(values))}).map(pick, **options)


@pytest.mark.parametrize("options", [{}, {"batched": True, "batch_size": 1}, {"workers": om.Workers(2, kind=FORK)}])
@pytest.mark.parametrize(
    "values", [CHATS, [{}, {}], [{"a": {}}], ["text", ["a"]], [[1, "a"]], [{"n": 2**70}, {"n": 1}]]
)
def test_nested_values_that_share_no_type_are_json(values, options):
    same(returning(values, **options)["y"], values)
    same(om.dataset({"y": values})["y"], values)


@pytest.mark.parametrize("values", [ARGUMENTS, [1, "1", 1.0, True, "null", "\ud83d"]])
def test_json_can_be_asked_for(values):
    same(returning(values, schema={"y": "json"})["y"], values)
    same(om.dataset({"y": values}, schema={"y": "json"})["y"], values)
    same(
        om.map([{"y": value} for value in values], lambda row: {"n": 1}, schema={"y": "json"}),
        [{"y": it, "n": 1} for it in values],
    )


def test_padding_warns_once_and_its_advice_costs_no_call():
    with pytest.warns(UserWarning, match="""pass schema={'y': "json"}""") as caught:
        assert returning(ARGUMENTS)["y"][0] == {"city": "Oslo", "b": None, "a": None}
    assert len(caught) == 1
    cured = returning(ARGUMENTS, schema={"y": "json"})
    same(cured["y"], ARGUMENTS)
    assert cured.run.calls == 0
    with pytest.warns(UserWarning, match="different keys"):
        returning([CHATS[0]])
    with pytest.warns(UserWarning, match="different keys"):
        om.dataset({"y": ARGUMENTS})
    returning([{"a": 1, "b": None}, {"b": 2, "a": None}, None])


@pytest.mark.parametrize(
    "values, message", [([{1: 2}], "must be text"), ([{"a": b"1"}, {"a": 1}], "row 1"), ([3, "N/A"], '"json"')]
)
def test_what_is_still_an_error(values, message):
    with pytest.raises(om.TransformError, match=message):
        returning(values)


@pytest.mark.parametrize("form", ["python", "numpy", "pandas", "arrow"])
def test_a_json_column_stays_one(form):
    def edit(batch):
        if form == "arrow":
            return {"y": batch["y"].take([1, 0])}
        return {"y": [{**cell, "new": 1} for cell in batch["y"]]}

    data = om.dataset({"y": ARGUMENTS[:2]}, schema={"y": "json"})
    done = data.map(edit, batched=True, batch_format=form)
    same(done["y"], ARGUMENTS[1::-1] if form == "arrow" else [{**cell, "new": 1} for cell in ARGUMENTS[:2]])
    assert done.schema.field("y").equals(data.schema.field("y"), check_metadata=True)


def test_a_json_column_that_only_some_rows_change_and_frames():
    data = om.dataset({"k": range(5), "y": ARGUMENTS}, schema={"y": "json"})
    wanted = [*ARGUMENTS[:1], {"z": 1}, *ARGUMENTS[2:]]
    same(data.map(lambda row: {"y": {"z": 1}} if row["k"] == 1 else {})["y"], wanted)
    same(data.to_pandas()["y"].tolist(), ARGUMENTS)
    same(om.map(pd.DataFrame({"y": CHATS}), lambda row: {"z": row["y"]})["z"].tolist(), CHATS)


def test_json_beside_typed_rows_in_concat():
    one, two = om.dataset({"y": CHATS}), om.dataset({"y": [[{"role": "user"}]]})
    same(one.concat(two)["y"], [*CHATS, [{"role": "user"}]])
    same(two.concat(om.dataset({"y": [[{"role": 1}]]}))["y"], [[{"role": "user"}], [{"role": 1}]])


def test_the_json_feature_of_datasets():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"chat": datasets.List(datasets.Json()), "tools": datasets.Json()})
    with warnings.catch_warnings(action="ignore"):
        data = datasets.Dataset.from_dict({"chat": CHATS, "tools": ARGUMENTS[:3]}, features=features)

        def edit(row):
            row["chat"].insert(0, {"role": "system"})
            return {"chat": row["chat"], "tools": {**row["tools"], "more": 1}}

        ours, theirs = om.map(data, edit), data.map(edit)
        assert ours.features == theirs.features == features
        same(ours[:], theirs[:])
        assert om.map(data, lambda row: {"chat": str(len(row["chat"]))}).features["chat"] == datasets.Value("string")
        same(returning(CHATS).to_hf()["y"][:], CHATS)
    assert om.dataset(data).schema.field("tools").type == pa.json_()


@pytest.mark.parametrize("function", [lambda row: {"y": row["y"]}, lambda row: {"y": "b"} if row["k"] else {}])
def test_a_schema_casts_the_values_of_a_json_column_and_not_their_text(function):
    data = om.dataset({"k": [0, 1], "y": ["a", "b"]}, schema={"y": "json"})
    assert data.map(function, schema={"y": pa.string()})["y"] == ["a", "b"]


def test_json_through_polars():
    polars = pytest.importorskip("polars")
    frame = om.map(polars.DataFrame({"k": [0, 1, 2]}), lambda row: {"y": CHATS[row["k"]]})
    same(om.dataset(frame)["y"], CHATS)
    assert om.map(frame, lambda row: {"n": len(row["y"])})["n"].to_list() == [2, 1, 0]


def test_the_advice_on_padding_holds_for_concat_and_snapshots():
    with pytest.warns(UserWarning, match="concat: .*different keys"):
        om.dataset({"y": ARGUMENTS[:1]}).concat(om.dataset({"y": ARGUMENTS[1:2]}))
    items = om.snapshot([{"y": value} for value in ARGUMENTS])
    with pytest.warns(UserWarning, match="pass schema="):
        items.to_dataset()
    same(items.to_dataset(schema={"y": "json"})["y"], ARGUMENTS)


@pytest.mark.parametrize("values", [[np.ones((1, 4)), np.array([])], [np.ones(2, "f4"), float("nan")]])
def test_arrays_of_numbers_do_not_become_json_unasked(values):
    with pytest.raises(om.TransformError, match="row 1"):
        returning(values)
    with pytest.raises(om.InputError, match="row 1"):
        om.dataset({"y": values})


def test_a_column_of_maps_stays_one():
    kind = pa.map_(pa.string(), pa.int64())
    data = om.dataset(pa.table({"k": [0, 1], "y": pa.array([[("a", 1)], [("b", 2)]], kind)}))
    done = data.map(lambda row: {"y": row["y"] if row["k"] else None})
    assert (done.schema.field("y").type, done["y"]) == (kind, [None, [("b", 2)]])
