"""What the per-row loop saves must not show in a result, or outlast the map."""

import gc
from collections import UserDict

import pytest

import oncemap as om


@pytest.mark.parametrize("names", [["x"], [""], ["x", "y"]])
def test_a_function_may_refill_a_dict_or_return_its_row(names):
    data, kept = om.dataset({name: list(range(300)) for name in names}), {}

    def refill(row):
        kept["sum"] = sum(row.values())
        return kept

    def in_place_at_times(row):
        row["sum"] = sum(row.values())
        return row if row["sum"] % 4 else {"sum": row["sum"]}

    expected = [len(names) * number for number in range(300)]
    assert data.map(refill, ignore="kept")["sum"] == expected
    assert data.map(in_place_at_times, remove_columns=names).to_arrow().to_pydict() == {"sum": expected}


@pytest.mark.parametrize("threshold", [(700, 10, 10), (500, 7, 10), (0, 10, 10)])
def test_the_garbage_collector_is_left_as_it_was(threshold):
    before = gc.get_threshold()
    gc.set_threshold(*threshold)
    try:
        expected = gc.get_threshold()
        with pytest.raises(om.TransformError):
            om.dataset({"x": [1, 0]}).map(lambda row: {"y": 1 / row["x"]})
        assert gc.get_threshold() == expected
    finally:
        gc.set_threshold(*before)


@pytest.mark.parametrize("odd", [{"z": 1}, {"y": 1, "z": 2}, {}, UserDict(y=5), "the row", None, {"y": {1}}, "raise"])
def test_a_result_unlike_the_many_before_it(odd, monkeypatch):
    monkeypatch.setattr("oncemap.engine.map.compute._FREE_SECONDS", 0)

    def answer(row):
        if row["x"] % 100 != 50:
            return {"y": row["x"]}
        return row if odd == "the row" else 1 / 0 if odd == "raise" else odd

    result = om.dataset({"x": list(range(400))}).map(answer, on_error="skip")
    fails = odd in (None, {"y": {1}}, "raise")
    assert [failure.row for failure in result.run.errors] == ([50, 150, 250, 350] if fails else [])
    rows = [{name: cell for name, cell in row.items() if cell is not None} for row in result]
    assert rows == [{"x": x, **answer({"x": x})} for x in range(400) if not fails or x % 100 != 50]
