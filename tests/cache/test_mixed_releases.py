"""A cache to which release 0.1.0 still writes."""

import json
import shutil
from pathlib import Path

import pytest

import oncemap as om
from oncemap.cache import entries, segments
from oncemap.cache.store.objects import encode


def length(row):
    with open(row["name"]) as file:
        return {"length": len(file.read())}


def lengths(names, cache=None):
    return om.dataset({"name": list(names)}, cache=cache).map(length)


def forget_inputs(folder):
    """Make a cache's records those of release 0.1.0, which did not watch a map."""
    store = lengths("", folder)._manifest.store
    for path in Path(folder, "v1/entries").iterdir():
        record = store.entries.read(path.stem)
        store.entries.write(path.stem, {name: record[name] for name in record.keys() - {"inputs", "state"}})
    for scope in Path(folder, "v1/calls").iterdir():
        for segment in segments.listed(store, scope.name):
            table = store.open(segment.name, segment.digest)
            about = json.loads(table.schema.metadata[b"oncemap"])
            del about["inputs"]
            digest, _, parts = encode(table.drop(["group"]).replace_schema_metadata({"oncemap": json.dumps(about)}))
            store.files.write(f"calls/{scope.name}/{segment.time:016x}-{digest}-{about['shard'][0]}.arrow", parts)
            store.files.delete(segment.name)


@pytest.mark.parametrize("names", ["ab", "b", "ba"], ids=["mapped by both", "by that release", "by neither"])
def test_its_later_results_do_not_hide_a_watched_call(names, cache_dir, monkeypatch):
    Path("a").write_text("x")
    Path("b").write_text("x")
    lengths("ab")
    with monkeypatch.context() as patch:
        patch.setattr(entries, "watched", lambda entry: entry)
        lengths("ab", "old")
        lengths("b", "old")
    forget_inputs("old")
    for folder in ("objects", "manifests", "entries", "calls"):
        shutil.copytree(f"old/v1/{folder}", cache_dir / "v1" / folder, dirs_exist_ok=True)

    Path("b").write_text("longer")
    assert lengths(names, "old").run.rows_computed == 0
    result = lengths(names)
    assert result["length"] == [len(Path(name).read_text()) for name in names]
    assert result.run.rows_computed == 1
