"""ls, show, export, stats and dir."""

import datetime
import gc
import json
from pathlib import Path

import pyarrow as pa
import pytest

import oncemap as om


def test_ls(clean, cli, as_json, cache_dir):
    assert as_json("ls") == [] and cli("ls").stdout == "" and not cache_dir.exists()
    key = clean()
    header, *lines = (line.split() for line in cli("ls").stdout.splitlines())
    assert header == ["ID", "KIND", "NAME", "ROWS", "SIZE", "USED"]
    assert sorted(line[1:4] for line in lines) == [["map", "clean", "3"], ["source", "words.csv", "3"]]
    assert [(entry["key"], entry["rows"]) for entry in as_json("ls", "clean")] == [(key, 3)]


def test_show_follows_the_lineage_through_a_step_that_changed_nothing(words, cli, as_json):
    def everything(row):
        return row["id"] > 0

    def size(row):
        return {"n": len(row["text"])}

    def long(row):
        return row["n"] > 4

    om.read(words).filter(everything).map(size).filter(long)
    shown = as_json("show", "long", "--rows", 1)
    assert shown["schema"] == {"id": "int64", "text": "string", "n": "int64"}
    assert shown["first_rows"] == [{"id": 1, "text": "apple", "n": 5}]
    steps = [(step["name"], step["reads"]) for step in shown["lineage"]]
    assert steps == [("long", ["n"]), ("size", ["text"]), ("words.csv", [])]
    assert as_json("show", "everything")["lineage"][-1]["files"] == [words]
    text = cli("show", shown["id"][:8]).stdout
    assert all(part in text for part in ("map size, which reads text", "code: bytecode", "cherry"))
    om.read(words).select([2, 0]).map(size)
    assert "a view of other rows" in cli("show", "size").stdout


def test_show_spells_any_value_in_strict_json(cli):
    columns = {"x": [float("nan")], "day": [datetime.date(2020, 1, 2)], "raw": [b"\xff"], "deep": [{"a": [1]}]}
    digest = om.dataset(pa.table(columns)).digest
    shown = json.loads(cli("show", digest, "--json").stdout, parse_constant=pytest.fail)
    assert shown["first_rows"] == [{"x": None, "day": "2020-01-02", "raw": "/w==", "deep": {"a": [1]}}]
    assert "NaN" in cli("show", digest).stdout
    empty = om.dataset(pa.table(columns).slice(0, 0)).digest
    assert "date32" in cli("show", empty).stdout


def test_entries_without_a_table(cli, as_json):
    def numbers():
        yield {"n": 1}

    @om.memoize
    def answer():
        return 42

    assert (answer(), list(om.snapshot(numbers))) == (42, [{"n": 1}])
    for name in ("answer", "numbers"):
        assert as_json("show", name)["first_rows"] == [] and "code: bytecode" in cli("show", name).stdout
        assert "holds no table" in cli("export", name, "out.csv", code=3).stderr
    assert as_json("show", om.snapshot(numbers).to_dataset().digest)["first_rows"] == [{"n": 1}]


def test_looking_at_an_older_entry_does_not_give_it_the_name(clean, cli, as_json):
    old, new = clean(3), clean(4)
    entry = next(entry["id"] for entry in as_json("ls") if entry["key"] == old)
    cli("show", entry)
    cli("export", entry, "old.csv")
    assert as_json("show", "clean")["key"] == new


def test_export(clean, cli, monkeypatch):
    clean()
    monkeypatch.setenv("ONCEMAP_MODE", "off")
    assert cli("export", "clean", "out.csv", "--escape-formulas", "--write", "delimiter=;").stdout == ""
    assert Path("out.csv").read_text().splitlines()[2] == "2;'=1+1;'=1+"
    assert "--write NAME=VALUE" in cli("export", "clean", "out.unknown", code=3).stderr
    cli("export", "clean", "out.unknown", "--write", "format=jsonl")
    assert json.loads(Path("out.unknown").read_text().splitlines()[0])["short"] == "app"


def test_export_partitions(clean, cli):
    clean()
    cli("export", "clean", "out", "--partition-by", "short", "--write", "format=csv")
    assert [file.suffix for file in Path("out/short=app").iterdir()] == [".csv"]


def test_lost_data_is_an_error_that_says_what_to_do(clean, cli, cache_dir):
    clean()
    gc.collect()
    for path in cache_dir.glob("v1/objects/*/*"):
        path.unlink()
    assert "Run what made it again" in cli("export", "clean", "out.csv", code=3).stderr


def test_stats(clean, cli, as_json):
    assert as_json("stats")["hit_rate"] is None
    clean()
    clean()
    totals = as_json("stats")
    assert (totals["entries"], totals["hit_rate"], totals["rows_reused"]) == (2, 0.5, 3)
    assert "50% (1 of 2 runs)" in cli("stats").stdout


def test_dir_names_the_setting(cli, as_json, cache_dir, tmp_path, monkeypatch):
    done = cli("dir")
    assert (done.stdout, done.stderr) == (f"{cache_dir}\n", "chosen by $ONCEMAP_CACHE\n")
    assert as_json("dir", "--cache", "other") == {"url": str(tmp_path / "other"), "chosen_by": "--cache"}
    monkeypatch.delenv("ONCEMAP_CACHE")
    assert as_json("dir")["chosen_by"] == "default"
