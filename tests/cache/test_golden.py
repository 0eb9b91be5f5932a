"""The digests of calls and the names of entries. A change to one empties every user's cache.

The functions are builtins with Python's version left out, so that the digests are the same on every Python.
"""

import functools
import json
from pathlib import Path

import pyarrow as pa
import pytest

import oncemap as om

pytestmark = pytest.mark.filterwarnings("ignore:.*matches nothing")
GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())
ANY_PYTHON = {"ignore": "package:python"}
COLUMNS = {
    "text": ["a", "a", None],
    "number": [1, 1, -3],
    "nested": [[{"x": 1.5}], [{"x": 1.5}], []],
    "path": ["a.csv", "a.csv", "absent.csv"],
}


def mapped(**options):
    return lambda: om.dataset(COLUMNS).map(dict, **ANY_PYTHON, **options)


WORK = {
    "rows": mapped(),
    "batches": mapped(batched=True, batch_size=2),
    "packed rows": mapped(batched=True, reuse="row"),
    "rows by the batch": mapped(reuse="batch", batch_size=2),
    "whole": mapped(reuse="dataset"),
    "files": mapped(file_columns="path", depends_on="a.csv"),
    "filter": lambda: om.dataset(COLUMNS).filter(bool, input_columns="number", **ANY_PYTHON),
    "indices": lambda: om.dataset(COLUMNS).filter(max, input_columns="number", with_indices=True, **ANY_PYTHON),
    "arrow": lambda: om.dataset({"a": pa.array(["x"]).dictionary_encode()}).filter(
        len, batch_format="arrow", ignore=["package:python", "package:pyarrow"]
    ),
    "read": lambda: om.read("a.csv"),
    "read with options": lambda: om.read("a.csv", header=None),
    "memoized": lambda: om.memoize(len, **ANY_PYTHON)("a.csv"),
    "snapshot": lambda: list(om.snapshot(functools.partial(range, 3), **ANY_PYTHON)),
}
OURS = {
    **{name: getattr(om, name) for name in GOLDEN["ours"] if name in om.__all__},
    "a method": om.Dataset.map,
    "a cache": om.Cache("anywhere"),
    "workers": om.Workers(2),
    "a key": om.key(1),
}


def stored(cache_dir):
    calls = {}
    for path in cache_dir.glob("v1/calls/*/*"):
        segment = pa.ipc.open_stream(path.read_bytes()).read_all()
        calls.setdefault(path.parent.name, []).extend(
            f"{one['high']:016x}{one['low']:016x}" for one in segment.to_pylist()
        )
    entries = sorted(entry.id for entry in om.Cache().entries() if "in memory" not in entry.name)
    return {"calls": {scope: sorted(digests) for scope, digests in calls.items()}, "entries": entries}


@pytest.mark.parametrize("name", WORK)
def test_calls_and_entries(name, cache_dir):
    Path("a.csv").write_bytes(b"n\n1\n")
    WORK[name]()
    assert stored(cache_dir) == GOLDEN["work"][name]


@pytest.mark.parametrize("name", OURS)
def test_our_own_objects_keep_their_keys_wherever_their_code_is(name):
    assert str(om.key([OURS[name]], **ANY_PYTHON)) == GOLDEN["ours"][name]


def handles():
    data = om.dataset({"a": [1]})
    run = data.map(dict, **ANY_PYTHON).run._replace(seconds=0.0)
    entry = om.Cache().entries()[0]._replace(id="", digest="", size=0, created=0.0, used=0.0)
    return [data, data.map, run, entry, om.snapshot(range, **ANY_PYTHON), om.InputError]


def test_our_own_handles_keep_their_keys():
    assert [str(om.key([handle], **ANY_PYTHON)) for handle in handles()] == GOLDEN["handles"]
