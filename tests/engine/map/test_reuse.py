"""Which calls are made after each kind of change. They are counted by the function itself."""

import os
import pathlib

import pyarrow as pa
import pytest

import oncemap as om

ROWS = [{"id": i, "text": f"text {i}", "label": i % 3} for i in range(95)]
calls = []


def by_row(row):
    calls.append([row["text"]])
    return {"n": len(row["text"])}


def by_batch(batch):
    calls.append(batch["text"])
    return {"n": [len(text) for text in batch["text"]]}


WAYS = {
    "row": (by_row, {}),
    "packed": (by_batch, {"batched": True, "batch_size": 10, "reuse": "row"}),
    "batch": (by_batch, {"batched": True, "batch_size": 10}),
    "rows in batches": (by_row, {"batch_size": 10, "reuse": "batch"}),
}


def run(way, data, **options):
    """Map, check the result, and give the texts that the function was called on."""
    calls.clear()
    data = om.dataset(data)
    result = data.map(WAYS[way][0], **WAYS[way][1] | options)
    assert list(result) == [row | {"n": len(row["text"])} for row in data]
    texts = [text for call in calls for text in call]
    assert (result.run.rows_computed, result.run.rows_reused) == (len(texts), len(data) - len(texts))
    assert result.run.calls == len(calls)
    return texts


def expected(way, before, after):
    size = 1 if way in ("row", "packed") else 10
    old, new = (
        [[row["text"] for row in rows[i : i + size]] for i in range(0, len(rows), size)] for rows in (before, after)
    )
    return [text for batch in new if batch not in old for text in batch]


def new(i):
    return {"id": 1000 + i, "text": f"new {i}", "label": 0}


EDITS = {
    "none": lambda rows: rows,
    "appended": lambda rows: rows + [new(i) for i in range(12)],
    "edited": lambda rows: [new(i) if i in (3, 50) else row for i, row in enumerate(rows)],
    "inserted": lambda rows: [*rows[:45], new(0), *rows[45:]],
    "deleted": lambda rows: rows[:20] + rows[30:64] + rows[65:],
    "sorted": lambda rows: sorted(rows, key=lambda row: row["text"]),
    "unread column changed": lambda rows: [row | {"label": 7} for row in rows],
    "unread column added": lambda rows: [{"more": 1.5} | row for row in rows],
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("edit", EDITS)
def test_after_an_edit_and_its_reversal(way, edit):
    assert len(run(way, ROWS)) == 95
    edited = EDITS[edit](ROWS)
    assert run(way, edited) == expected(way, ROWS, edited)
    assert run(way, ROWS) == run(way, edited) == []


@pytest.mark.parametrize("way", WAYS)
def test_after_a_shuffle_and_a_loosened_filter(way):
    data = om.dataset(ROWS)
    strict, loose = data.filter(lambda row: row["label"] > 1), data.filter(lambda row: row["label"] > 0)
    run(way, strict)
    assert run(way, strict.shuffle(1)) == expected(way, list(strict), list(strict.shuffle(1)))
    assert run(way, loose) == expected(way, list(strict), list(loose))


@pytest.mark.parametrize("way", WAYS)
def test_an_upstream_edit_that_gives_the_same_values(way):
    data = om.dataset(ROWS)
    run(way, data.map(lambda row: {"text": row["text"].upper()}))
    assert run(way, data.map(lambda row: {"text": row["text"].swapcase()})) == []


@pytest.mark.parametrize("way", WAYS)
def test_the_same_rows_from_any_source_or_worker_count(way):
    run(way, ROWS)
    for name in ("a.parquet", "a.csv", "a.jsonl", "a.arrow"):
        om.dataset(ROWS).write(name)
        assert run(way, om.read(name)) == []
    texts = pa.array([row["text"] for row in ROWS])
    for column in (texts.cast(pa.large_string()), texts.cast(pa.string_view()), texts.dictionary_encode()):
        assert run(way, {"text": pa.chunked_array([column[:33], column[33:]])}, workers=3) == []


def test_missing_rows_are_packed_into_full_batches():
    run("packed", ROWS[::2])
    run("packed", ROWS)
    assert [len(call) for call in calls] == [10, 10, 10, 10, 7]


def test_values_and_types_tell_calls_apart():
    def show(row):
        return {"shown": repr((row["a"], row["b"]))}

    for columns in (
        {"a": ["ab", "a", "", None], "b": ["c", "bc", None, ""]},
        {"a": [0, None], "b": [[], None]},
        {"a": [0.0, -0.0], "b": [[None], [0]]},
        {"a": [False, None], "b": [{"k": None}, None]},
        {"b": [0, 1], "a": [1, 0]},
    ):
        data = om.dataset(columns)
        for view in (data.select([0]), data.select([1]), data):
            assert view.map(show)["shown"] == [show(row)["shown"] for row in view]


def test_a_whole_hit_reads_no_data(monkeypatch):
    data = om.dataset(ROWS * 20).shuffle(1)

    def pipeline(data):
        return data.filter(lambda row: row["label"]).map(by_row)

    pipeline(data)
    monkeypatch.setattr("oncemap.cache.store.store.Store.open", lambda *args: pytest.fail("an object was opened"))
    assert pipeline(data).run.rows_computed == 0
    assert pipeline(data).rename_column("id", "number").remove_columns("n").map(by_row).run.rows_computed == 0


def test_many_increments_leave_few_objects():
    for size in range(1, 41):
        assert run("row", ROWS[:size]) == [f"text {size - 1}"]
    result = om.dataset(ROWS[:40]).map(by_row)
    assert len(result.select_columns("n")._manifest.refs) <= 4
    assert run("row", ROWS[:40][::-1]) == []


def test_a_lost_shard_is_recomputed_alone():
    run("row", ROWS[:50])
    run("row", ROWS)
    result = om.dataset(ROWS).map(by_row).select_columns("n")
    os.remove(result._manifest.store.path(result._manifest.refs[-1]))
    assert len(run("row", ROWS)) == 45


def test_file_columns_count_by_content():
    def read(row):
        calls.append(row["path"])
        return {"text": pathlib.Path(row["path"]).read_text()}

    for name in "abc":
        pathlib.Path(name).write_text(name)
    data = om.dataset({"path": list("abc")})
    data.map(read, file_columns="path")
    calls.clear()
    pathlib.Path("b").write_text("B")
    assert data.map(read, file_columns="path")["text"] == list("aBc")
    assert calls == ["b"]


def test_a_file_that_changes_during_the_run_poisons_nothing():
    def spoil(row):
        pathlib.Path(row["path"]).write_text("edited")
        return {"size": 6}

    pathlib.Path("a").write_text("a")
    data = om.dataset({"path": ["a"]})
    with pytest.raises(om.TransformError, match="row 0 names in file_columns changed"):
        data.map(spoil, file_columns="path")
    for _ in range(2):
        pathlib.Path("a").write_text("a")
        with pytest.warns(UserWarning, match="a file changed while spoil ran"):
            assert data.map(spoil, depends_on="a").run.rows_computed == 1
