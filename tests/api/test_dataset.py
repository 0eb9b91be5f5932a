"""The Dataset handle, and the public functions around it."""

import functools
import pickle

import numpy as np
import pyarrow as pa
import pytest

import oncemap as om

ROWS = [{"id": i, "text": str(i)} for i in range(1000)]


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr("oncemap.cache.ingest.SHARD_BYTES", 2000)  # many objects
    return om.dataset(ROWS)


def test_indexing(data):
    assert (data[3], data[-1], data[np.int64(7)]) == (ROWS[3], ROWS[-1], ROWS[7])
    assert data[5:8] == {"id": [5, 6, 7], "text": ["5", "6", "7"]}
    assert (data[::-400]["id"], data[[900, -1, 0]]["id"], data[5:5]["id"]) == ([999, 599, 199], [900, 999, 0], [])
    assert data["text"] == [row["text"] for row in ROWS]
    for index in (1000, -1001, [0, 1000]):
        with pytest.raises(IndexError, match="1000 rows"):
            data[index]
    with pytest.raises(om.InputError, match=r"'txt'.*\['id', 'text'\]"):
        data["txt"]
    with pytest.raises(om.InputError, match="whole numbers"):
        data.select([True, False])


def test_row_methods_compose_without_copying_values(data):
    order = np.random.default_rng(3).permutation(1000)
    view = data.shuffle(3).select(range(0, 1000, 2)).shard(2, 1).concat(data.select([5]), data.shuffle(3))
    expected = [*order[::2][250:], 5, *order]
    assert list(view) == [ROWS[i] for i in expected]
    assert len(set(view._manifest.refs) - set(data._manifest.refs)) == 1
    assert [i for part in range(7) for i in data.shard(7, part)["id"]] == data["id"]


def test_column_methods(data):
    assert data.rename_column("id", "n").select_columns(["text", "n"])[2] == {"text": "2", "n": 2}
    bare = data.remove_columns(["id", "text"])
    assert (len(bare), bare[0], bare.shuffle(0).map(lambda row: {"one": 1})["one"]) == (1000, {}, [1] * 1000)
    with pytest.raises(om.InputError, match="already a column 'text'"):
        data.rename_column("id", "text")


def test_concat_widens_and_fills(tmp_path):
    first = om.dataset({"a": [1], "b": ["x"]})
    second = om.dataset({"z": [2.5], "a": [True]}, cache=tmp_path / "other").remove_columns("a").rename_column("z", "a")
    assert list(first.concat([second])) == [{"a": 1.0, "b": "x"}, {"a": 2.5, "b": None}]
    with pytest.raises(om.InputError, match="column 'b'"):
        first.concat(om.dataset({"b": [1]}))


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_concat_of_many_parts_stores_each_row_about_once(in_a_loop, cache_dir):
    def stored():
        return sum(path.stat().st_size for path in cache_dir.rglob("*.arrow"))

    whole = om.dataset({"n": list(range(40_000)), "x": list(range(40_000))})
    parts = [whole.select(range(start, start + 1000, 2)) for start in range(0, 40_000, 1000)]
    parts[20] = om.dataset({"x": [0.5], "n": [-1], "late": ["yes"]})
    parts[30] = parts[30].remove_columns("x").rename_column("n", "x")
    joined, before = parts[0], stored()
    for more in parts[1:] if in_a_loop else [parts[1:]]:
        joined = joined.concat(more)
        assert joined.column_names[:2] == ["n", "x"] and len(joined) > 500
    expected = [dict.fromkeys(["n", "x", "late"]) | row for part in parts for row in part]
    del parts, whole
    om.Cache().collect(max_size=0)
    assert list(joined) == expected
    assert stored() - before < 25 * len(expected)


def test_batches_and_streams(data):
    assert [len(batch["id"]) for batch in data.iter_batches(300)] == [300, 300, 300, 100]
    assert [len(batch) for batch in data.iter_batches(300, batch_format="arrow", drop_last_batch=True)] == [300] * 3
    assert pa.table(data.shuffle(1)).equals(data.shuffle(1).to_arrow())


def test_a_handle_is_small_and_unaffected_by_its_source():
    values = np.arange(100_000)
    data = om.dataset({"x": values}).shuffle(0)
    values[:] = 0
    assert len(handle := pickle.dumps(data)) < 2000
    assert sorted(pickle.loads(handle)["x"]) == list(range(100_000))


def test_load_by_digest_in_another_process(data, script):
    view = data.map(lambda row: {"y": -row["id"]}).shuffle(1).select([0, 1])
    shown = script(f"import oncemap; print(list(oncemap.load({view.digest[:8]!r})))").stdout
    assert shown.strip() == str(list(view))
    with pytest.raises(om.InputError, match="no dataset 'nothing'"):
        om.load("nothing")
    with pytest.raises(om.InputError, match="Give more digits"):
        om.load("")


def test_a_captured_dataset_counts_by_its_values(data):
    assert om.key(data.select([2, 1])) == om.key(om.dataset([ROWS[2], ROWS[1]])) != om.key(data.select([1, 2]))


def test_map_returns_the_kind_it_was_given(tmp_path):
    def double(row):
        return {"y": 2 * row["x"]}

    assert om.map({"x": [1]}, double) == {"x": [1], "y": [2]}
    assert om.map([{"x": 1}], double) == [{"x": 1, "y": 2}]
    assert om.map(pa.table({"x": [1]}), double).equals(pa.table({"x": [1], "y": [2]}))
    (tmp_path / "a.csv").write_text("x\n1\n")
    assert list(om.map("a.csv", double, cache=tmp_path / "other")) == [{"x": 1, "y": 2}]
    assert list((tmp_path / "other").rglob("*.arrow"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"a": [1], "b": []}, "differ in length"),
        ({"a": [1, "x"]}, "column 'a', row 1"),
        ([{"a": 1}, 2], "row 1"),
        (pa.table([[1], [2]], names=["a", "a"]), "more than one column named 'a'"),
        (3, "int"),
        ("a.csv", "oncemap.read"),
    ],
)
def test_what_is_not_a_table(given, message):
    with pytest.raises(om.InputError, match=message):
        om.dataset(given)


@om.transform(batched=True)
def lengths(batch):
    """Count characters."""
    return {"n": [len(text) for text in batch["text"]]}


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @om.transform(remove_columns="text")
    def scale(self, row):
        return {"y": row["id"] * self.factor}


def test_a_transform_is_still_the_plain_function(data):
    assert (lengths({"text": ["ab"]}), lengths.__name__, lengths.__doc__) == (
        {"n": [2]},
        "lengths",
        "Count characters.",
    )
    assert lengths.map(data)[10]["n"] == 2
    assert lengths.map(data, batch_size=100).run.calls == 10
    assert data.map(lengths).run.key == str(om.key(lengths))


def test_a_transform_may_be_a_method(data):
    assert Scaler(2).scale({"id": 4}) == {"y": 8}
    assert [Scaler(factor).scale.map(data)[4] for factor in (2, 3)] == [{"id": 4, "y": 8}, {"id": 4, "y": 12}]


def test_a_decorator_over_a_transform_is_called_with_its_options(data):
    @functools.wraps(lengths)
    def negated(batch):
        return {"n": [-n for n in lengths(batch)["n"]]}

    assert data.map(negated)[10]["n"] == -2


def test_a_transform_pickles_and_keeps_its_key(script):
    script("""
        import pickle, cloudpickle, oncemap as om

        @om.transform(batched=True)
        def f(batch):
            return batch + 1

        before = om.key(f)
        for pickler in (pickle, cloudpickle):
            copy = pickle.loads(pickler.dumps(f))
            assert copy(1) == 2 and om.key(copy) == om.key(f) == before
    """)


def test_importing_and_decorating_load_nothing_heavy_and_write_nothing(script, cache_dir):
    loaded = script("""
        import sys, oncemap as om
        om.transform(batched=True)(lambda batch: batch)
        om.memoize(lambda: 1)
        print(*sys.modules)
    """).stdout.split()
    assert not {"pyarrow", "numpy", "fsspec", "tqdm", "click", "loky", "dill", "filelock"} & set(loaded)
    assert not cache_dir.exists()


def test_a_hit_loads_only_what_it_needs(script, tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    program = """
        import sys, oncemap as om
        assert om.read("a.csv").map(lambda row: {"y": row["x"]})[0] == {"x": 1, "y": 1}
        print(*sys.modules)
    """
    script(program)
    assert not {"pandas", "pyarrow.compute", "fsspec", "tqdm", "filelock", "loky"} & set(script(program).stdout.split())
