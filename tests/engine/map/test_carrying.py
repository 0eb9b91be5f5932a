"""Calls that serve another key: after another batch size, after a schema is added, and on the user's word."""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

import oncemap as om
from oncemap.engine import offers


@pytest.fixture
def data():
    return om.dataset({"x": range(6), "note": list("abcdef")})


def first(row):
    return {"y": 2 * row["x"]}


def second(row):
    return {"y": row["x"] + row["x"]}


def third(row):
    return {"y": row["x"] * 2}


def test_independent_rows_serve_any_batch_size_and_batches_do_not(data):
    def double(batch):
        return {"y": [2 * x for x in batch["x"]], "size": [len(batch["x"])] * len(batch["x"])}

    data.select(range(4)).map(double, batched=True, batch_size=4, reuse="row")
    assert data.map(double, batched=True, batch_size=1, reuse="row")["size"] == [4, 4, 4, 4, 1, 1]
    data.map(double, batched=True, batch_size=4)
    assert data.map(double, batched=True, batch_size=3)["size"] == [3] * 6


@pytest.mark.parametrize("options", [{}, {"reuse": "dataset"}, {"batched": True, "batch_size": 4}])
@pytest.mark.parametrize("kind", [pa.int8(), pa.float32(), pa.int64()])
def test_adding_a_schema_casts_the_stored_calls(data, options, kind):
    def copy(row):
        return {"y": row["x"], "z": row["note"]}

    data.map(copy, **options)
    cast = data.map(copy, schema={"y": kind}, **options)
    assert cast.run.calls == 0
    assert cast.to_arrow() == data.map(copy, schema={"y": kind}, refresh=True, **options).to_arrow()


def test_a_schema_that_rounds_never_serves_a_map_without_one():
    data, tenth = om.dataset({"x": [1]}), lambda row: {"y": row["x"] / 10}
    data.map(tenth, schema={"y": pa.float32()})
    assert data.map(tenth)["y"] == data.map(tenth, schema={"y": pa.float64()})["y"] == [0.1]


def test_stored_calls_that_do_not_fit_a_schema_fail_as_new_ones_would():
    data, hundreds = om.dataset({"x": range(4)}), lambda row: {"y": 100 * row["x"]}
    data.map(hundreds)
    with pytest.raises(om.TransformError, match="row 2"):
        data.map(hundreds, schema={"y": pa.int8()})
    done = data.map(hundreds, schema={"y": pa.int8()}, on_error="skip")
    assert (done["y"], done.run.calls) == ([0, 100], 2)


def test_a_schema_of_maps_or_labels():
    datasets = pytest.importorskip("datasets")
    data, count = om.dataset({"x": ["a", "b"]}), lambda row: {"counts": {row["x"]: 1}, "label": row["x"] + "!"}
    data.map(count)
    labelled = data.map(count, schema=datasets.Features({"label": datasets.ClassLabel(names=["b!", "a!"])}))
    assert (labelled["label"], labelled.run.calls) == ([1, 0], 0)
    assert data.map(count, schema={"counts": pa.map_(pa.string(), pa.int64())})["counts"] == [[("a", 1)], [("b", 1)]]


def test_accepting_binds_two_keys_only_and_can_be_undone(data):
    cache = om.Cache()
    before = data.select(range(4)).map(first)
    assert cache.accept(before, second) == 4
    assert [data.map(second).run.calls for _ in range(2)] == [2, 0]
    assert data.map(third, limit=0).run.rows_reused == 0
    assert data.map(first, limit=0).run.rows_reused == 4
    cache.accept(before, second, undo=True)
    run = data.map(second).run
    assert (run.calls, run.reason) == (4, f"the acceptance of key {before.run.key[:12]} is gone")


def test_accepting_twice_carries_the_calls_on(data):
    cache = om.Cache()
    data.map(first)
    cache.accept(first, second)
    assert cache.accept(second, third) == 6
    assert data.map(third).run.calls == 0
    cache.accept(first, second, undo=True)
    assert data.map(third).run.calls == 6


def test_an_unfinished_run_and_an_edit_that_reads_more_columns(data):
    def crashing(row):
        return {"y": 12 // (4 - row["x"])}

    def mended(row):
        print(row)
        return {"y": 12 // (4 - row["x"]) if row["x"] != 4 else None}

    with pytest.raises(om.TransformError):
        data.map(crashing)
    assert om.Cache().accept(crashing, mended) == 4
    done = data.map(mended)
    assert (done["y"], done.run.calls) == ([3, 4, 6, 12, None, -12], 2)


def test_a_function_that_took_whole_rows_does_not_answer_for_rows_with_a_new_column(data):
    one, two = (lambda row: {"y": len(row)}), (lambda row: {"y": len(row) + 0})
    om.Cache().accept(data.map(one), two)
    assert data.map(first).map(two)["y"] == [3] * 6


def test_calls_that_hold_only_together_are_carried_only_together(data):
    def counter(start):
        seen = []
        return lambda row: {"y": seen.append(0) or len(seen) + start * 0}

    before = data.map(counter(1), reuse="dataset")
    om.Cache().accept(before, om.transform(counter(2), reuse="dataset"))
    assert data.map(counter(2), reuse="dataset").run.calls == 0
    assert data.select([4, 5]).map(counter(2), reuse="dataset")["y"] == [1, 2]


def test_what_accepted_calls_read_is_still_checked():
    for name in "ab":
        Path(name).write_text(name)
    time.sleep(0.06)
    data = om.dataset({"name": ["a", "b"]})
    one, two = (
        (lambda row: {"y": Path(row["name"]).read_text()}),
        (lambda row: {"y": str(Path(row["name"]).read_text())}),
    )
    om.Cache().accept(data.map(one), two)
    Path("b").write_text("longer")
    done = data.map(two)
    assert (done["y"], done.run.calls) == (["a", "longer"], 1)
    Path("a").write_text("again")
    assert data.map(two)["y"] == ["again", "longer"]


def test_accepted_calls_outlive_the_entry_that_they_came_from(data):
    cache = om.Cache()
    cache.accept(data.map(first), second)
    data.map(second)
    cache.remove("first")
    cache.collect(older_than="1d")
    assert data.select([3, 1]).map(second).run.calls == 0
    assert cache.verify() == []


@pytest.mark.parametrize(
    "old, new, message", [("first", first, "both keys"), (second, first, "has no calls"), (3, first, "is named by")]
)
def test_what_cannot_be_accepted(data, old, new, message):
    data.map(first)
    with pytest.raises(om.InputError, match=message):
        om.Cache().accept(old, new)
    with pytest.raises(om.InputError, match="is not accepted"):
        om.Cache().accept(first, third, undo=True)


def follow_offer(text):
    (command,) = re.findall(r"oncemap (accept .*)", text)
    done = subprocess.run(
        [sys.executable, "-m", "oncemap", *shlex.split(command), "--yes"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


JOB = """
import sys, time, oncemap as om
from oncemap.engine import offers
offers.LEAST_SECONDS = 0.1
def helper(x):
    time.sleep(0.05){edit}
    return 2 * x
data = om.dataset({{"x": range(4)}}, cache="a cache")
done = data.map(lambda row: {{"y": helper(row["x"])}}, max_calls=int(sys.argv[1]))
print(done.run.calls)
"""


def test_a_costly_miss_prints_a_command_that_works_though_the_lambda_has_moved(script):
    assert "accept" not in script(JOB.format(edit=""), 4).stderr
    edited = JOB.format(edit="\n    print(end='')")
    refused = script(edited, 0, check=False).stderr
    assert "helper -> code changed" in refused and "to keep 4 earlier calls" in refused
    assert "carries over 4 calls" in follow_offer(refused)
    assert script(edited, 0).stdout == "0\n"
    assert "to keep 4 earlier calls" in script(JOB.format(edit="\n    print(end='', flush=True)"), 4).stderr


def test_a_cheap_miss_offers_nothing(data, capsys):
    for k in (1, 2):
        data.map(lambda row, k=k: {"y": k})
    assert "accept" not in capsys.readouterr().err


def test_a_memoized_step_is_offered_only_for_the_same_arguments(capsys, monkeypatch):
    monkeypatch.setattr(offers, "LEAST_SECONDS", 0.01)
    calls = []

    def make(version):
        @om.memoize(version=version)
        def step(name):
            calls.append(version)
            time.sleep(0.02)
            if version == 2:
                raise KeyboardInterrupt
            return Path(f"{name}.txt").read_text()

        return step

    Path("a.txt").write_text("one")
    Path("b.txt").write_text("other")
    time.sleep(0.06)
    make(1)("a"), make(1)("b")
    assert "accept" not in capsys.readouterr().err
    with pytest.raises(KeyboardInterrupt):
        make(2)("a")
    assert "carries over 1 call " in follow_offer(capsys.readouterr().err)
    assert (make(2)("a"), calls) == ("one", [1, 1, 2])
    Path("a.txt").write_text("changed")
    with pytest.raises(KeyboardInterrupt):
        make(2)("a")


def test_a_snapshot():
    def source(version):
        return om.snapshot(lambda: iter([version]), version=version)

    assert list(source(1)) == [1]
    old = om.Cache().entries()[0].key
    assert list(source(2)) == [2]
    new = next(entry for entry in om.Cache().entries() if entry.key not in (old, None))
    om.Cache().remove(new.id)
    om.Cache().accept(old, new.key)
    assert list(source(2)) == [1]


def test_a_function_alone_cannot_name_the_key_of_a_map_with_options(data):
    before = data.map(lambda batch: {"y": batch["x"]}, batched=True)

    def edited(batch):
        return {"y": list(batch["x"])}

    with pytest.raises(om.InputError, match=r"made with batch_size, batched.*limit=0"):
        om.Cache().accept(before, edited)
    assert om.Cache().accept(before, data.map(edited, batched=True, limit=0)) == 1
    assert data.map(edited, batched=True).run.calls == 0
