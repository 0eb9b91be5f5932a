"""JSON columns: asked for, found to be needed, and written."""

import json
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncemap as om
from oncemap.adapters.files import sparsedicts
from oncemap.table import features, freeform

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

VALUES = [{"b": 1, "a": 1.0}, {"a": [2**70, None]}, "12", 12, None, {}, [], "cut \ud83d", False, '=x, "y"\n', -1, ""]


def lines(values):
    return "".join(json.dumps({"v": value}) + "\n" for value in values)


@pytest.fixture(params=["one block", "small blocks", "a file a row", "an array"])
def saved(request, save):
    """Save the values of a column `v` in one of the ways that must make no difference."""
    if request.param == "small blocks":
        request.getfixturevalue("small_blocks")

    def saved(values):
        if request.param == "a file a row":
            return [save(f"{number}.jsonl", lines([value])) for number, value in enumerate(values)]
        if request.param == "an array":
            return save("a.json", json.dumps([{"v": value} for value in values]))
        return save("a.jsonl", lines(values))

    return saved


@pytest.mark.parametrize(
    "options", [{"dtype": "json"}, {"dtype": {"v": "json"}}, {"schema": pa.schema([freeform.field("v")])}]
)
def test_values_come_back_exactly(saved, options):
    data = om.read(saved(VALUES), **options)
    assert repr(data["v"]) == repr(VALUES)
    assert data.schema.field("v").equals(freeform.field("v"), check_metadata=True)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("text", [{"type": "image"}]),
        ({"a": 1}, {"a": "one"}),
        ([0.5], [2**53 + 1]),
        (2**70, [1]),
        ({"a": "x"}, {"a": "\ud83d"}),
        ({"a": 1, "b": {}}, {"a": 1.5}),
        (None, {}),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("place", [0, 20])
def test_nested_values_that_share_no_type_are_json(saved, usual, odd, place):
    values = [usual] * 20
    values.insert(place, odd)
    assert repr(om.read(saved(values))["v"]) == repr(values)


@pytest.mark.parametrize("values", [[1, "a"], [1, [1], *[1] * 30, "a"], [True, 1], ["fine", "cut \ud83d"]], ids=ascii)
def test_a_flat_mix_is_refused_with_options_that_read_it(saved, values):
    paths = saved(values)
    with pytest.raises(om.InputError, match=r"""line \d+: .*dtype={'v': "string"}.*dtype={'v': "json"}"""):
        om.read(paths)
    assert repr(om.read(paths, dtype={"v": "json"})["v"]) == repr(values)
    assert len(om.read(paths, dtype={"v": "string"})) == len(values)


@pytest.mark.parametrize("odd", [{"a": 1}, {"a": 1, "b": [{}]}, {"a": 1, "b": None, "c": 1}, {}])
@pytest.mark.parametrize("place", [0, 30])
def test_padding_gives_one_warning_also_on_a_hit(saved, odd, place):
    values = [{"a": None, "b": [{"k": '"b": null'}]}] * 40
    paths = saved([*values[:place], odd, *values[place:]])
    for _ in range(2):
        with pytest.warns(UserWarning, match="""pass dtype={'v': "json"}""") as caught:
            om.read(paths)
        assert len(caught) == 1
    assert om.read(paths, dtype={"v": "json"})["v"][place] == odd


def test_nulls_and_the_order_of_keys_are_not_padding(saved):
    values = [{"a": 1, "é": [{"k": 1}]}, {"é": None, "a": None}, None, {"a": 1, "é": [None, {"k": None}]}] * 9
    assert om.read(saved(values))["v"] == values


@pytest.mark.parametrize("extension", ["jsonl", "json", "csv", "tsv", "parquet", "arrow"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_round_trip(extension, is_nested):
    field, values = freeform.field("v"), VALUES
    if is_nested:
        field = features.tagged("v", pa.list_(pa.struct({"j": pa.json_()})), [{"j": freeform.LEAF}])
        values = [[{"j": value}] for value in VALUES]
    data = om.dataset({"v": values}, schema=pa.schema([field]))
    data.write(name := f"out.{extension}", **({"escape_formulas": True} if extension == "csv" else {}))
    back = om.read(name, schema=None if extension in ("parquet", "arrow") else data.schema)
    assert repr(back["v"]) == repr(values)
    if extension == "jsonl":
        assert repr([json.loads(line)["v"] for line in Path(name).read_text().splitlines()]) == repr(values)


def test_nonfinite_numbers_inside_json():
    om.dataset({"v": [[float("nan"), 0.5]]}, schema={"v": "json"}).write("a.jsonl", nonfinite="null")
    assert Path("a.jsonl").read_text() == '{"v":[null,0.5]}\n'


def test_a_csv_cell_that_is_not_json(refusal):
    assert "line 3: 'word' in column 'v'" in refusal("v\n[1]\nword\n", dtype="json")


def test_typed_columns_as_json():
    pq.write_table(pa.table({"a": ["12"], "b": [{"k": 1}], "c": pa.array(["[1]"], pa.json_())}), "a.parquet")
    assert om.read("a.parquet", dtype="json")[0] == {"a": "12", "b": {"k": 1}, "c": [1]}


def test_json_that_was_asked_for_has_no_limit_on_keys(save):
    values = [{str(number): 1 for number in range(10_001)}]
    with pytest.raises(om.InputError, match='"json"'):
        om.read(save("a.jsonl", lines(values)))
    assert om.read("a.jsonl", dtype="json")["v"] == values


def test_sparse_keys_take_little_room(save, cache_dir):
    rows = [{"id": number, f"k{number * 7 % 1500}": number} for number in range(6000)]
    rows += [{}, {"k7": 0.5, "late": {"a": 1}}, {"late": "text"}]
    data = om.read(save("a.jsonl", "\n".join(map(json.dumps, rows))))
    assert data.column_names == list(dict.fromkeys(key for row in rows for key in row))
    for name in ("id", "k0", "k7", "k1499", "late"):
        assert data[name] == [row.get(name) for row in rows]
    assert {key: value for key, value in data[4321].items() if value is not None} == rows[4321]
    assert sum(path.stat().st_size for path in cache_dir.rglob("*")) < 6000 * 1500
    assert om.Cache().verify() == []
    with pytest.raises(om.InputError, match=r"b\.jsonl, line 1: column 'k0'"):
        om.read(["a.jsonl", save("b.jsonl", '{"k0": "x"}')])


@pytest.mark.parametrize("row", [lambda n: {f"k{n % 9}": n}, lambda n: {"m": [{f"k{n % 9}": [n]}, None]}])
def test_sparse_rows_are_the_same_as_any(save, monkeypatch, row):
    save("a.jsonl", "\n".join(json.dumps(row(number) if number % 7 else {}) for number in range(50)))
    with warnings.catch_warnings(action="ignore"):
        usual = om.read("a.jsonl", cache="usual").to_arrow()
        monkeypatch.setattr(sparsedicts, "_MIN_KEYS", 2)
        monkeypatch.setattr(sparsedicts, "_MAX_SHARE", 0.5)
        assert om.read("a.jsonl").to_arrow().equals(usual)
