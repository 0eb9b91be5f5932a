import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oncemap as om
from oncemap.adapters.files import jsoncolumns, parts

pytestmark = pytest.mark.filterwarnings("ignore:.*have different keys")

ROWS = [{"id": 1, "day": "2024-01-02", "tags": ["é\u2028"]}, {"id": 2, "day": "2024-01-03 04:05:06", "tags": []}]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        lines(ROWS),
        lines(ROWS).rstrip(),
        "\n" + lines(ROWS, " \r\n\r\n"),
        lines(ROWS).encode("utf-8-sig"),
        lines(ROWS).encode("utf-16"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2).encode("utf-8-sig"),
    ],
)
def test_lines_and_arrays_under_either_extension(read, content, name):
    assert read(content, name) == COLUMNS


@pytest.mark.parametrize(
    ("document", "named", "options"),
    [
        ({"version": 1, "data": ROWS}, "field='data'", {"field": "data"}),
        ({"result": {"rows": ROWS}, "n": 2}, "field=", {"field": "result.rows"}),
        (COLUMNS, 'orient="columns"', {"orient": "columns"}),
        ({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}, "orient=", {"orient": "columns"}),
        ({"x": ROWS[0], "y": ROWS[1]}, 'orient="index"', {"orient": "index", "columns": list(COLUMNS)}),
    ],
)
def test_one_object_that_may_hold_the_rows(read, refusal, document, named, options):
    content = json.dumps(document, indent=1)
    assert named in refusal(content, "a.json")
    assert read(content, "a.json", **options) == COLUMNS
    assert list(read(content, "a.json", orient="records")) == list(document)


def test_objects_that_span_lines(read, refusal):
    content = "".join(json.dumps(row, indent=1) for row in ROWS)
    assert 'format="json"' in refusal(content, "a.jsonl")
    assert read(content, "a.jsonl", format="json") == COLUMNS
    assert "The keys: ['id', 'day', 'tags']" in refusal(content, "a.json", field="data")


@pytest.mark.parametrize("spell", [lines, json.dumps])
def test_types_widen_and_keys_appear_late(read, small_blocks, spell):
    rows = [{"n": 1, "day": "2024-01-02", "later": None, "meta": {"a": 1}}] * 50
    columns = read(spell([*rows, {"n": 0.5, "later": [1], "meta": {"b": "x" * 2000}, "new": True}]), "a.json")
    assert repr(columns["n"][-2:]) == "[1.0, 0.5]"
    assert columns["day"][-2:] == ["2024-01-02", None]
    assert columns["later"][-2:] == [None, [1]]
    assert columns["meta"][-2:] == [{"a": 1, "b": None}, {"a": None, "b": "x" * 2000}]
    assert columns["new"] == [None] * 50 + [True]


SCALARS = {"i": st.integers(-(2**63), 2**63 - 1), "f": st.floats(allow_nan=False), "s": st.text(), "b": st.booleans()}
FIELDS = SCALARS | {"l": st.lists(st.none() | st.lists(st.none() | st.integers(0, 9), max_size=2), max_size=2)}


@settings(max_examples=25)
@given(st.lists(st.fixed_dictionaries({k: st.none() | v for k, v in FIELDS.items()}), min_size=1, max_size=12))
def test_both_parsers_give_what_python_does(save, small_blocks, rows):
    assert om.read(save("a.jsonl", lines(rows))).to_arrow().to_pylist() == rows


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ('{"n": "one"}', "dtype={'n': \"string\"}"),
        ('{"n": true}', "column 'n'"),
        ('{"n": 9007199254740993}', "9007199254740993"),
        ('{"n": 123456789012345678901}', "dtype="),
        ('{"n": 1, "n": 2}', "the key 'n' twice"),
        ('{"s": "\\udc00"}', "surrogate"),
        ('{"\\ud800": 1}', "surrogate"),
        ("null", "must be an object"),
        ("{'n': 1}", "not valid JSON"),
        ('{"n": 1,}', "not valid JSON"),
        ('{"z": ' + "[" * 49 + "]" * 49 + "}", "limit of 48"),
        ('{"z": ' + "[" * 50_000 + "]" * 50_000 + "}", "limit of 48"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_late_fault_has_its_line(refusal, small_blocks, name, fault, said):
    rows = ['{"n": 0.5, "s": "x", "m": [{"k": 1}], "z": null}'] * 20
    rows = [*rows, fault, *rows]
    message = refusal("\n".join(rows) if name == "a.jsonl" else "[" + ",\n".join(rows) + "]", name)
    assert message.startswith(f"{name}, line 21: ")
    assert said in message


def test_an_integer_has_no_negative_zero(read, small_blocks):
    assert repr(read('{"n": -0.0}\n' * 30 + '{"n": -0}\n', "a.jsonl")["n"][-2:]) == "[-0.0, 0.0]"


def test_two_values_on_a_line(refusal, small_blocks):
    assert "line 31: not valid JSON" in refusal('{"n": 1}\n' * 30 + '{"n": 1} null {"n": 2}\n', "a.jsonl")


def test_every_truncation_of_an_array_is_refused(refusal):
    content = '[{"a": "é", "b": [1.5, null]},\n{"a": "x"}]'.encode()
    for size in range(len(content)):
        assert refusal(content[:size], "a.json").startswith("a.json, line ")


def test_a_conflict_between_files_names_both(save):
    save("1.jsonl", '{"id": 1}\n')
    save("2.jsonl", '{"id": null}\n\n{"id": "b"}\n{"id": "c"}\n')
    with pytest.raises(om.InputError, match=r"2\.jsonl, line 3: column 'id': .* in 1\.jsonl"):
        om.read("*.jsonl")
    assert om.read("*.jsonl", dtype={"id": "string"}).to_arrow()["id"].to_pylist() == ["1", None, "b", "c"]


def test_a_large_integer_is_not_rounded_by_a_later_float(save):
    save("1.jsonl", '{"id": 1, "m": [1]}\n{"id": 9007199254740993, "m": [9007199254740993]}\n')
    save("2.jsonl", '{"id": 0.5, "m": [0.5]}\n')
    with pytest.raises(om.InputError, match=r"1\.jsonl, line 2: .*9007199254740993"):
        om.read("*.jsonl")
    assert om.read("*.jsonl", columns=["m"])["m"] == [[1], [9007199254740993], [0.5]]


def test_a_mixed_column_can_be_text_or_left_out(read):
    content = '{"n": 1, "x": 123456789012345678901}\n{"n": 2, "x": {"a": "é"}}\n'
    assert read(content, "a.jsonl", dtype={"x": "string"})["x"] == ["123456789012345678901", '{"a": "é"}']
    assert read(content, "a.jsonl", columns=["n"]) == {"n": [1, 2]}


def test_the_deepest_nesting_allowed_can_be_stored(read):
    value = json.loads('{"a": ' * parts.MAX_DEPTH + "1" + "}" * parts.MAX_DEPTH)
    assert read(lines([{"x": value}]), "a.jsonl") == {"x": [value]}


def test_objects_used_as_maps(read, refusal, monkeypatch):
    content = lines({"counts": {f"word{number}": 1}} for number in range(40))
    monkeypatch.setattr(jsoncolumns, "MAX_CELLS", 100)
    assert read(content, "a.jsonl")["counts"][39]["word39"] == 1
    monkeypatch.setattr(parts, "MAX_KEYS", 30)
    assert "line 30: the objects have more than the limit" in refusal(content + "\n", "a.jsonl")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_the_limit_on_a_row(refusal, small_blocks, monkeypatch, name):
    monkeypatch.setattr(parts, "MAX_ROW_BYTES", 1000)
    assert "line 2: the row is longer than the limit" in refusal(lines([{"a": "x"}, {"a": "x" * 5000}]), name)
