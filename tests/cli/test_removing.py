"""verify, gc, rm and pin."""

import gc
import os
import time
from pathlib import Path

import pytest

import oncemap as om


@pytest.fixture
def filled(clean):
    clean()
    gc.collect()


def names():
    return sorted(entry.name for entry in om.Cache().entries())


@pytest.mark.parametrize("args", [["rm", "clean"], ["gc", "--max-size", "0"], ["verify", "--repair"]])
def test_without_a_terminal_nothing_goes_unless_told(filled, cli, args):
    assert "--yes" in cli(*args, code=2).stderr
    assert names() == ["clean", "words.csv"]


def test_rm(filled, cli, as_json):
    planned = as_json("rm", "clean", "--dry-run")
    assert planned["dry_run"] and planned["size"] > 0 and [entry["name"] for entry in planned["entries"]] == ["clean"]
    cli("rm", "clean", "nothing", "--yes", code=3)
    assert names() == ["clean", "words.csv"]
    assert "removed 1 entry" in cli("rm", planned["entries"][0]["id"][:8], "--yes").stderr
    assert names() == ["words.csv"]


def test_rm_does_not_take_a_short_name_for_the_start_of_an_id(filled, cli):
    start = om.Cache().find("clean").id[:4]
    cli("rm", start[:3], "--yes", code=3)
    assert names() == ["clean", "words.csv"]
    cli("rm", start, "--yes")
    assert names() == ["words.csv"]


def test_rm_by_name_says_that_others_remain(filled, clean, cli):
    clean(4)
    assert "clean has 1 older entry" in cli("rm", "clean", "--yes").stderr


def test_a_pin_outlasts_gc_and_rm(filled, cli, as_json):
    cli("pin", "words.csv", "nothing", code=3)
    assert [entry["pinned"] for entry in as_json("pin", "clean")] == [True]
    assert "pinned" in cli("rm", "clean", "--yes", code=3).stderr
    assert "remain" in cli("gc", "--max-size", "0", "--yes").stderr
    assert names() == ["clean"]
    assert [entry["pinned"] for entry in as_json("unpin", "clean")] == [False]
    cli("gc", "--max-size", "0", "--yes")
    assert names() == []


def test_unpin_by_name_finds_the_pin_behind_a_later_run(filled, clean, cli):
    cli("pin", "clean")
    clean(4)
    cli("unpin", "clean")
    assert [entry.pinned for entry in om.Cache().entries()] == [False] * 3


def test_gc_by_age(filled, as_json, cache_dir):
    for path in cache_dir.rglob("*"):
        os.utime(path, (time.time() - 10 * 86400,) * 2)
    assert as_json("gc", "--older-than", "2w", "--yes")["entries"] == []
    assert len(as_json("gc", "--older-than", "7d", "--dry-run")["entries"]) == len(names()) == 2
    assert len(as_json("gc", "--older-than", "7d", "--yes")["entries"]) == 2 and names() == []


def test_gc_refuses_a_folder_that_is_not_a_cache(cli, write):
    write("documents/letter.txt", "Dear")
    assert "not an oncemap cache" in cli("gc", "--max-size", "0", "--yes", "--cache", "documents", code=3).stderr
    assert Path("documents/letter.txt").exists()


def test_verify_finds_and_repairs(filled, cli, as_json, cache_dir):
    assert as_json("verify") == {"damage": [], "repaired": False}
    path = next(cache_dir.glob("v1/entries/*"))
    path.write_bytes(path.read_bytes()[:-9])
    assert path.name in cli("verify", code=1).stdout and path.exists()
    assert as_json("verify", "--repair", "--yes", code=1)["repaired"]
    assert "no damage" in cli("verify").stderr
