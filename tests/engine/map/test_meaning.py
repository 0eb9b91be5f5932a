"""A map gives what a plain loop gives."""

import datetime
import decimal
from collections import UserDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import oncemap as om

ROWS = [{"id": i, "text": "word " * (i % 5) + str(i), "label": i % 3} for i in range(50)]


def loop(function, rows=ROWS):
    merged = [{**row, **function(dict(row))} for row in rows]
    names = dict.fromkeys(name for row in merged for name in row)
    return [{name: row.get(name) for name in names} for row in merged]


def in_place(row):
    row["n"] = len(row["text"])
    return row


def changes_some(row):
    row["text"] = row["text"].upper() if row["id"] > 30 else row["text"]
    return row


@pytest.mark.parametrize(
    "function",
    [
        lambda row: {"n": len(row["text"].split())},
        lambda row: {},
        lambda row: {"text": row["text"].upper()},
        lambda row: {**row, "twice": row["id"] * 2},
        lambda row: {"label": -1} if row["id"] % 7 == 0 else {},
        lambda row: {"late": row["id"]} if row["id"] > 40 else {"early": "x"},
        lambda row: {"x": None if row["id"] < 30 else 1 if row["id"] < 40 else 1.5},
        lambda row: UserDict(n=row["id"]),
        lambda row: {"constant": 1},
        lambda row: {"nested": [{"a": [row["id"]] * (row["id"] % 3)}, None]},
        in_place,
        changes_some,
    ],
)
def test_rows_equal_the_loop_cold_warm_and_rearranged(function):
    for rows in (ROWS, ROWS, ROWS[::-1], ROWS[:20], ROWS[45:]):
        result = om.dataset(rows).map(function)
        assert list(result) == loop(function, rows)
        assert result.column_names == list(loop(function, rows)[0])


def test_batches_are_fixed_ranges_of_rows():
    result = om.dataset(ROWS).map(lambda b: {"first": [b["id"][0]] * len(b["id"])}, batched=True, batch_size=8)
    assert result["first"] == [i // 8 * 8 for i in range(50)]
    whole = om.dataset(ROWS).map(lambda b: {"size": [len(b["id"])] * 50}, batched=True, batch_size=None)
    assert set(whole["size"]) == {50}


def test_a_first_run_calls_on_equal_rows_too():
    calls = []

    def sample(row):
        calls.append(row["prompt"])
        return {"draw": np.random.default_rng().random()}

    first = om.dataset({"prompt": ["a"] * 20}).map(sample)
    assert len(calls) == len(set(first["draw"])) == 20
    assert om.dataset({"prompt": ["a"] * 25}).map(sample)["draw"][:20] == first["draw"]
    assert len(calls) == 25


def test_the_function_receives_only_the_columns_that_it_reads():
    result = om.dataset(ROWS).map(in_place)
    changed = om.dataset([row | {"label": 9} for row in ROWS]).map(in_place)
    assert (changed.run.rows_computed, changed["label"], changed["n"]) == (0, [9] * 50, result["n"])


def test_a_returned_dict_may_be_filled_again():
    out = {}

    def fill(row):
        out["n"] = row["id"]
        return out

    assert om.dataset(ROWS).map(fill, ignore="out")["n"] == list(range(50))


def test_a_returned_buffer_may_be_filled_again():
    buffer = np.zeros(10)

    def fill(batch):
        buffer[:] = batch["id"]
        return {"x": buffer}

    assert om.dataset(ROWS).map(fill, batched=True, batch_size=10, ignore="buffer")["x"] == list(range(50))


def test_a_list_changed_in_place_is_stored():
    def widen(row):
        row["xs"][0] = float(row["xs"][0]) + row["xs"][1] / 2
        return row

    assert om.dataset({"xs": [[1, 0], [2, 0]]}).map(widen).schema.field("xs").type == pa.list_(pa.float64())


TYPED = pa.table(
    {
        "small": pa.array([1, None], pa.int8()),
        "single": pa.array([0.1, None], pa.float32()),
        "ids": pa.array([[1], None], pa.list_(pa.int32())),
        "pairs": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int16())),
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "day": pa.array([datetime.date(2020, 1, 2), None]),
        "price": pa.array([decimal.Decimal("1.50"), None], pa.decimal128(9, 2)),
        "point": pa.array([{"x": 1}, None], pa.struct([("x", pa.uint8())])),
    }
)


@pytest.mark.parametrize("form", ["python", "numpy", "arrow", "pandas"])
@pytest.mark.parametrize("batched", [False, True])
def test_columns_handed_back_keep_their_type_and_take_no_space(form, batched):
    if form == "pandas":
        pytest.importorskip("pandas")
    data = om.dataset(TYPED)
    result = data.map(lambda x: [x][0], batched=batched, batch_format=form)
    assert result.to_arrow().equals(TYPED)
    assert result._manifest.refs == data._manifest.refs


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("form", "function"),
    [
        ("numpy", lambda b: {"y": b["id"] * 2}),
        ("arrow", lambda t: {"y": pc.multiply(t["id"], 2)}),
        ("arrow", lambda t: t.append_column("y", pc.multiply(t["id"], 2))),
        ("pandas", lambda df: df.assign(y=df.id * 2)),
        ("pandas", lambda df: {"y": df["id"] * 2}),
    ],
)
def test_every_format(form, function, batched):
    if form == "pandas":
        pytest.importorskip("pandas")
    result = om.dataset(ROWS).map(function, batched=batched, batch_size=16, batch_format=form)
    assert list(result) == loop(lambda row: {"y": row["id"] * 2})


def test_arrays_keep_dtype_and_shape():
    made = om.dataset(ROWS).map(lambda row: {"image": np.full((2, 3), row["id"], np.uint8), "half": np.float16(1)})
    batch = next(made.iter_batches(4, batch_format="numpy"))
    assert (batch["image"].shape, batch["image"].dtype, batch["half"].dtype) == ((4, 2, 3), np.uint8, np.float16)
    batch["image"] += 1
    assert made[1]["image"] == [[1] * 3] * 2


def test_ragged_arrays_and_nulls_do_not_change_their_neighbours():
    data = om.dataset(
        {"n": [2**60 + 1, None], "xs": [[1, 2], [None]], "m": [np.ones((1, 2), "f4"), np.ones((3, 2), "f4")]}
    )
    batch = next(data.iter_batches(batch_format="numpy"))
    assert batch["n"].tolist() == [2**60 + 1, None]
    assert batch["xs"][0].dtype == np.int64
    assert (batch["m"][1].shape, batch["m"][1].dtype) == ((3, 2), np.float32)


def test_tensors_are_stored_as_arrays():
    torch = pytest.importorskip("torch")
    result = om.dataset(ROWS).map(lambda b: {"v": torch.ones(len(b["id"]), 4, requires_grad=True) * 2}, batched=True)
    assert result.schema.field("v").type == pa.list_(pa.float32(), 4)
    assert om.dataset(ROWS).map(lambda row: {"v": torch.ones(2, dtype=torch.bfloat16)})[0]["v"] == [1, 1]


def explode(batch):
    return {"word": [word for text in batch["text"] for word in text.split()[1:]]}


def test_a_batch_may_change_the_number_of_rows():
    data = om.dataset(ROWS)
    with pytest.raises(om.TransformError, match=r"remove_columns=\['id', 'text', 'label'\]"):
        data.map(explode, batched=True, batch_size=1)
    result = data.map(explode, batched=True, batch_size=1, remove_columns=data.column_names)
    assert (result[:], result.run.calls) == (explode(data[:]), 0)


def test_some_batches_keep_their_rows_and_others_do_not():
    result = om.dataset(ROWS).map(
        lambda t: t.filter(pc.field("id") < 25), batched=True, batch_size=10, batch_format="arrow"
    )
    assert list(result) == ROWS[:25]


def test_every_batch_may_be_empty():
    result = om.dataset(ROWS).map(lambda b: {name: [] for name in b}, batched=True, batch_size=7)
    assert (len(result), result.column_names) == (0, ["id", "text", "label"])


@pytest.mark.parametrize("batched", [False, True])
def test_empty_input(batched):
    empty = om.dataset(ROWS).select([])
    result = empty.map(lambda x: 1 / 0, batched=batched, remove_columns="text", schema={"y": pa.int8()})
    assert (len(result), result.column_names, result.to_arrow().num_rows) == (0, ["id", "label", "y"], 0)
    assert list(empty.filter(lambda x: 1 / 0, batched=batched)) == []


def test_arguments_come_in_the_order_that_datasets_uses():
    def function(text, label, index, rank, *, scale):
        return {"y": [len(text), label, index, rank, scale]}

    options = {"input_columns": ["text", "label"], "with_indices": True, "with_rank": True, "fn_kwargs": {"scale": 7}}
    assert om.dataset(ROWS).map(function, **options)[4]["y"] == [len(ROWS[4]["text"]), 1, 4, 0, 7]


@pytest.mark.parametrize("options", [{}, {"batched": True, "batch_size": 10}, {"batched": True, "reuse": "row"}])
def test_indices_are_part_of_a_call(options):
    def place(_, index):
        return {"place": index}

    for rows in (ROWS, ROWS[10:], ROWS[::-1]):
        assert om.dataset(rows).map(place, with_indices=True, **options)["place"] == list(range(len(rows)))


def test_schema_pins_types_of_new_and_passing_columns():
    schema = pa.schema({"x": pa.float32(), "label": pa.int8(), "never": pa.string()})
    result = om.dataset(ROWS).map(lambda row: {"x": row["id"]}, schema=schema)
    assert [str(field.type) for field in result.schema] == ["int64", "string", "int8", "float", "string"]
    assert result[3] == ROWS[3] | {"x": 3.0, "never": None}


def test_maps_come_from_dicts_or_pairs_when_the_schema_says_so():
    cells = [{1: "a", 2: None}, [(3, "b")], {}, None]
    kind = pa.list_(pa.map_(pa.int8(), pa.string()))
    result = om.dataset({"i": range(4)}).map(lambda row: {"y": [cells[row["i"]]]}, schema={"y": kind})
    assert result["y"] == [[[(1, "a"), (2, None)]], [[(3, "b")]], [[]], [None]]


def test_a_frame_has_its_rows_though_no_column_is_read():
    pytest.importorskip("pandas")

    def constant(frame):
        frame["one"] = 1
        return frame

    assert om.dataset(ROWS).map(constant, batched=True, batch_format="pandas")["one"] == [1] * 50


def test_encodings_from_which_arrow_cannot_gather_are_stored_plainly():
    columns = {
        "runs": pc.run_end_encode(pa.array([1, 1, 2])),
        "views": pa.array([["a"], None, []], pa.list_view(pa.string_view())),
    }
    assert om.dataset(pa.table(columns)).select([2, 0, 1])[:] == {"runs": [2, 1, 1], "views": [[], ["a"], None]}


def test_a_column_that_some_calls_leave_out_shows_the_current_input():
    def some(row):
        return {"note": "new"} if row["id"] == 0 else {}

    base = om.dataset({"id": [0, 1]})
    assert base.map(some)["note"] == ["new", None]
    for old in ("a", "b"):
        noted = base.map(lambda row, old: {"note": old}, fn_kwargs={"old": old})
        assert noted.map(some)["note"] == ["new", old]
        assert noted.map(some, remove_columns="note")["note"] == ["new", None]


@pytest.mark.parametrize("form", ["python", "numpy", "arrow"])
def test_filter(form):
    data, expected = om.dataset(ROWS), [row for row in ROWS if row["label"]]
    assert list(data.filter(lambda row: row["label"])) == expected
    test = {
        "python": lambda b: b["label"],
        "numpy": lambda b: b["label"] > 0,
        "arrow": lambda t: pc.greater(t["label"], 0),
    }
    assert list(data.filter(test[form], batched=True, batch_size=7, batch_format=form)) == expected


def test_a_map_and_a_filter_with_one_function_are_apart():
    def function(row):
        return {"keep": row["id"] > 0}

    assert "keep" in om.dataset(ROWS).map(function).column_names
    with pytest.raises(om.TransformError, match="where a filter gives"):
        om.dataset(ROWS).filter(function)


def test_deeply_nested_values():
    def deep(row):
        value = row["id"]
        for level in range(40):
            value = [value] if level % 2 else {"k": value}
        return {"deep": value}

    made = om.dataset(ROWS).map(deep)
    assert list(made) == loop(deep)
    assert made.shuffle(1).map(lambda row: {"copy": row["deep"]})["copy"] == made.shuffle(1)["deep"]


def test_code_that_sees_a_dictionary_is_keyed_by_it():
    def codes(table):
        return {"code": table["c"].chunk(0).indices}

    for dictionary, code in ((["a", "b"], 0), (["b", "a"], 1)):
        data = om.dataset({"c": pa.DictionaryArray.from_arrays([code], dictionary)})
        assert data.map(codes, batched=True, batch_format="arrow")[0] == {"c": "a", "code": code}


@pytest.mark.parametrize("prices", [[None, "3", "4"], ["3", None], ["3", "4", None], [None, 3.5]])
def test_nulls_do_not_tie_a_converted_column_to_its_old_type(prices):
    def convert(row):
        row["price"] = None if row["price"] is None else int(row["price"])
        return row

    for function in (convert, lambda row: {"price": None if row["price"] is None else int(row["price"])}):
        om.map({"price": prices[:-1]}, function)
        assert repr(om.map({"price": prices}, function)["price"]) == repr([price and int(price) for price in prices])


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_hashes_on_both_sides_of_the_sign_bit(order):
    assert om.map({"i": order}, lambda row: {"hash": 2**63 * row["i"] + 1})["hash"] == [2**63 * i + 1 for i in order]
