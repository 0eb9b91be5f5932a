"""The stage that maps, whatever tables it is given and wherever its rounds end."""

import asyncio
import itertools
import os
import random
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oncemap as om
from oncemap.engine.map import calls
from oncemap.engine.stream import route
from oncemap.engine.stream.cursor import Cursor, Share
from oncemap.engine.stream.mapping import MapCursor
from oncemap.engine.stream.occurrences import Occurrences


class Tables(Cursor):
    def __init__(self, table, size=1000):
        self.table, self.size, self.given = table, size, 0

    def read(self, most):
        if self.given >= len(self.table):
            return None
        part = self.table.slice(self.given, min(self.size, most or self.size))
        self.given += len(part)
        return part

    def close(self):
        pass


def stage(columns, function, kind="map", size=1000, share=(1, 0), cache=None, **options):
    source = Tables(pa.table(columns), size)
    return MapCursor(om.Cache(cache)._home, source, kind, function, {"progress": False, **options}, Share(*share))


def rows_of(cursor, most=None):
    rows = []
    try:
        while len(rows) != most and (table := cursor.read(most and most - len(rows))) is not None:
            rows += table.to_pylist()
    finally:
        cursor.close()
    return rows


def sample(row):
    return {"sample": f"{row['x']} {os.urandom(8).hex()}"}


def samples(batch):
    return {"sample": [f"{x} {batch['x']} {os.urandom(8).hex()}" for x in batch["x"]]}


def sample_at(row, index):
    return {"sample": f"{row['x']} {index} {os.urandom(8).hex()}"}


WAYS = [
    (sample, {}),
    (sample, {"distinct": True}),
    (sample, {"reuse": "batch", "batch_size": 3}),
    (sample_at, {"with_indices": True}),
    (samples, {"batched": True, "batch_size": 3}),
    (samples, {"batched": True, "batch_size": 2, "distinct": True}),
    (samples, {"batched": True, "batch_size": 3, "reuse": "row"}),
]


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=25), st.sampled_from(WAYS), st.integers(1, 9), st.integers(1, 3)
)
def test_calls_have_the_names_that_a_whole_map_gives(tmp_path_factory, values, way, size, shares):
    (function, options), columns, cache = way, {"x": values}, tmp_path_factory.mktemp("cache")
    parts = [stage(columns, function, "map", size, (shares, index), cache, **options) for index in range(shares)]
    streamed = [rows_of(part) for part in parts]
    whole = om.dataset(columns, cache=cache).map(function, progress=False, **options)
    assert whole.run.calls == 0
    step = options["batch_size"] if options.get("reuse", "batch" if "batched" in options else "") == "batch" else 1
    assert streamed == [[row for at, row in enumerate(whole) if at // step % shares == it] for it in range(shares)]
    again = stage(columns, function, size=size + 1, cache=cache, **options)
    assert rows_of(again) == list(whole)
    assert (again.run.calls, again.run.rows, again.run.rows_reused) == (0, len(values), len(values))


def test_occurrences_are_counted_over_all_levels():
    draw, counted, seen = np.random.default_rng(0), Occurrences(), np.zeros(50, int)
    for size in draw.integers(0, 200, 60):
        chunk = np.sort(draw.integers(0, 50, size))
        values, counts = np.unique(chunk, return_counts=True)
        expected = [seen[value] + turn for value, count in zip(values, counts, strict=True) for turn in range(count)]
        digests = (values * 300).astype(np.uint64)  # so near each other that a run must be told from the next
        assert counted.occurrences(digests, counts).tolist() == expected
        counted.add(np.repeat(digests, counts) + np.array(expected, np.uint64))
        seen[values] += counts


def test_a_filter_is_called_up_to_the_last_row_that_is_wanted():
    tenth = stage({"x": range(10_000)}, lambda row: row["x"] % 10 == 9, "filter")
    assert len(rows_of(tenth, 20)) == 20
    assert tenth.run.calls == tenth._upstream.given == 200


def test_stored_calls_among_missing_ones_are_reused():
    om.dataset({"x": list(range(0, 3000, 2))}).map(sample)
    cursor = stage({"x": range(3000)}, sample)
    assert [row["x"] for row in rows_of(cursor)] == list(range(3000))
    assert cursor.run.calls == cursor.run.rows_reused == 1500


@pytest.mark.parametrize("workers", [None, 2])
def test_the_rows_before_a_failure_come_first(workers):
    cursor, rows = stage({"x": range(100)}, lambda row: {"y": 1 / (row["x"] - 45)}, workers=workers), []
    with pytest.raises(om.TransformError, match="ZeroDivisionError on row 45"):
        while True:
            rows += cursor.read(None).to_pylist()
    cursor.close()
    assert len(rows) == 45


def test_limits_count_over_the_whole_pass():
    def fails_often(row):
        return {"y": 1 / (row["x"] % 10)}

    skipping = stage({"x": range(50)}, fails_often, on_error="skip")
    assert len(rows_of(skipping)) == 45
    assert [failure.row for failure in skipping.run.errors] == [0, 10, 20, 30, 40]
    with pytest.raises(om.TransformError, match=r"stopped after 3 failures.* row 20"):
        rows_of(stage({"x": range(50)}, fails_often, size=4, on_error="skip", max_errors=3))
    for done in (20, 40, 50):
        assert len(rows_of(stage({"x": range(50)}, sample, limit=20))) == done
    with pytest.raises(om.TransformError, match="max_calls is 20"):
        rows_of(stage({"x": range(100, 150)}, sample, max_calls=20))


@pytest.mark.parametrize("kind", ["spawn", "fork", "executor"])
def test_worker_processes_stay_for_the_pass(kind):
    def where(row, index):
        return {"process": os.getpid(), "index": index, "y": row["x"] + 1}

    with ProcessPoolExecutor(2) as pool:
        workers = pool if kind == "executor" else om.Workers(2, kind=kind)
        rows = rows_of(stage({"x": range(5, 305)}, where, size=70, workers=workers, with_indices=True))
    assert [(row["index"], row["y"]) for row in rows] == [(at, at + 6) for at in range(300)]
    processes = {row["process"] for row in rows}
    assert len(processes) <= 2 and os.getpid() not in processes


def test_what_a_worker_loaded_in_one_round_counts_for_later_ones(script, tmp_path):
    source = """
        import functools, sys, oncemap as om, pyarrow as pa
        from test_rounds import rows_of, stage

        @functools.cache
        def offset(name):
            return int(open(name + ".txt").read())

        rows = rows_of(stage({"x": range(60), "n": ["o"] * 60}, lambda r: {"y": r["x"] + offset(r["n"])}, workers=2))
        print({row["y"] - row["x"] for row in rows})
    """
    for offset in (1, 22):
        (tmp_path / "o.txt").write_text(str(offset))
        path = os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
        assert script(source, env={"PYTHONPATH": path}).stdout.strip() == f"{{{offset}}}"


def test_async_calls_overlap():
    async def meet(row):
        arrived.append(row["x"])
        while len(arrived) < 8:
            await asyncio.sleep(0.001)
        return {"y": row["x"]}

    arrived = []
    rows = rows_of(stage({"x": range(40)}, meet, workers=8, ignore="arrived"))
    assert [row["y"] for row in rows] == list(range(40))


@pytest.mark.parametrize("workers", [None, 2])
def test_a_function_with_state_gives_the_loops_result_on_every_pass(workers):
    def numbering():
        turns = itertools.count()
        return lambda row: {"turn": next(turns), "x": row["x"]}

    with warnings.catch_warnings(action="ignore"):
        om.dataset({"x": [7]}).map(numbering())
    for _ in range(2):
        with pytest.warns(UserWarning, match="changed its own state") as caught:
            rows = rows_of(stage({"x": [7] * 30}, numbering(), size=1, workers=workers))
        assert [row["turn"] for row in rows] == list(range(30))
        assert len(caught) == 1


def test_a_captured_generator_is_drawn_from_in_turn():
    for _ in range(2):
        draw, loop = random.Random(1), random.Random(1)
        rows = rows_of(stage({"x": [0] * 20}, lambda row, draw=draw: {"y": row["x"] + draw.random()}))
        assert [row["y"] for row in rows] == [loop.random() for _ in range(20)]


def test_a_change_that_the_reader_makes_is_in_the_next_rounds_key():
    settings = {"factor": 2}

    def scale(row):
        return {"y": row["x"] * settings["factor"]}

    cursor = stage({"x": [1, 2, 3, 4]}, scale)
    assert cursor.read(1)["y"].to_pylist() == [2]
    settings["factor"] = 10
    assert [row["y"] for row in rows_of(cursor)] == [20, 30, 40]
    settings["factor"] = 2
    assert om.dataset({"x": [1, 2, 3, 4]}).map(scale)["y"] == [2, 4, 6, 8]


def test_types_never_narrow_and_a_conflict_is_an_error():
    cursor = stage({"x": range(9)}, lambda row: {"y": 0.5 if row["x"] == 0 else 1})
    assert {type(row["y"]) for row in rows_of(cursor)} == {float}
    with pytest.raises(om.TransformError, match="column 'y'"):
        rows_of(stage({"x": range(9)}, lambda row: {"y": "a" if row["x"] == 0 else 1}))


def test_a_row_has_the_types_of_the_rows_up_to_it_on_every_pass():
    def late(row):
        return {"y": None if row["x"] < 5 else 1 if row["x"] < 11 else 1.5} | ({"z": 1} if row["x"] > 20 else {})

    first, second = (repr(rows_of(stage({"x": range(40)}, late))) for _ in range(2))
    assert first == second == repr([{"x": x, **late({"x": x})} for x in range(40)])


def test_a_pass_that_overlaps_a_refresh_leaves_no_route(digested):
    paused = stage({"x": range(50)}, sample)
    paused.read(1)
    fresh = om.dataset({"x": list(range(50))}).map(sample, refresh=True)
    paused.close()
    assert rows_of(stage({"x": range(50)}, sample)) == list(fresh)


@pytest.mark.parametrize("mode", ["on", "off", "refresh"])
def test_distinct_inputs_share_calls_over_all_rounds(monkeypatch, mode):
    om.dataset({"x": [0]}).map(sample)
    monkeypatch.setenv("ONCEMAP_MODE", mode)
    cursor = stage({"x": [0, 1, 2] * 20}, sample, size=7, distinct=True)
    assert len({row["sample"] for row in rows_of(cursor)}) == 3
    assert cursor.run.calls == (2 if mode == "on" else 3)


def test_rounds_grow_although_calls_fail():
    cursor = stage({"x": range(200)}, lambda row: {"y": 1 / (row["x"] % 2)}, on_error="skip")
    assert len(rows_of(cursor)) == 100
    assert cursor._sizes._rounds < 30


def test_samples_that_shards_may_share_are_warned_of():
    prompts = om.stream([{"x": 1}] * 8).filter(lambda row: row["x"])
    with pytest.warns(UserWarning, match="equal rows in two shards may share one call"):
        list(prompts.map(lambda row: {"y": row["x"] * random.random()}).shard(2, 0))
    with_ids = om.stream([{"x": 1, "id": number} for number in range(8)]).filter(lambda row: row["x"])
    sampled = with_ids.map(lambda row: {"y": (row["id"], row["x"] * random.random())[1]})
    assert len({row["y"] for index in range(2) for row in sampled.shard(2, index)}) == 8


def test_no_input_reaches_the_cache(cache_dir):
    def mend(batch):
        return {"text": ["mended"] * 10 if batch["text"][0].startswith("7") else batch["text"]}

    texts = [f"{number} SECRET" for number in range(300)]
    assert len(rows_of(stage({"text": texts}, mend, batched=True, batch_size=10))) == 300
    assert not any(b"SECRET" in path.read_bytes() for path in cache_dir.rglob("*") if path.is_file())


@pytest.fixture
def digested(monkeypatch):
    """How many calls have been digested one by one."""
    counts, plain = [], calls.digests_of
    monkeypatch.setattr(calls, "digests_of", lambda *given: counts.append(len(made := plain(*given))) or made)
    monkeypatch.setattr(route, "_LEAST_ROWS", 0)
    return counts


@settings(max_examples=30)
@given(
    st.lists(st.integers(0, 2), min_size=1, max_size=20),
    st.lists(st.tuples(st.integers(0, 25), st.lists(st.integers(0, 2), max_size=9), st.integers(1, 9)), max_size=3),
    st.sampled_from([WAYS[0], *WAYS[3:5], WAYS[6]]),
)
def test_a_route_changes_no_result(digested, tmp_path_factory, values, edits, way):
    (function, options), cache = way, tmp_path_factory.mktemp("cache")
    for stop, more, size in [(len(values), [], 4), *edits]:
        values = values[: stop + 1] + more
        streamed = rows_of(stage({"x": values}, function, size=size, cache=cache, **options))
        digested.clear()
        assert rows_of(stage({"x": values}, function, size=size, cache=cache, **options)) == streamed
        assert sum(digested) == 0
        whole = om.dataset({"x": values}, cache=cache).map(function, progress=False, max_calls=0, **options)
        assert list(whole) == streamed
    assert om.Cache(cache).verify() == []


def test_a_longer_pass_follows_a_route_and_takes_the_place_of_its_entry(digested):
    rows_of(stage({"x": [1, 2] * 500}, sample))
    digested.clear()
    longer = rows_of(stage({"x": [1, 2] * 600}, sample))
    assert sum(digested) < 1500 and len({row["sample"] for row in longer}) == 1200
    [entry] = om.Cache().entries()
    assert (entry.kind, entry.name, entry.rows) == ("stream", "sample", 1200)
    om.Cache().remove("sample")
    again = stage({"x": [1, 2] * 600}, sample)
    assert len(rows_of(again)) == again.run.calls == 1200


def test_a_route_is_not_followed_past_a_refresh_or_a_changed_file(digested, tmp_path):
    def load(row):
        with open(row["x"]) as file:
            return {"content": file.read()}

    rows_of(stage({"x": [1, 2, 3]}, sample))
    fresh = om.dataset({"x": [3]}).map(sample, refresh=True)
    assert rows_of(stage({"x": [1, 2, 3]}, sample))[2] == fresh[0]
    for content in ("old", "newer"):
        for name in "abc":
            (tmp_path / name).write_text(content if name == "b" else name)
        assert [row["content"] for row in rows_of(stage({"x": list("abc")}, load))] == ["a", content, "c"]
