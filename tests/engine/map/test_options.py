"""Failures, retries, refreshing, budgets, modes, and what a run reports."""

import os
import subprocess
import sys
import time

import pytest

import oncemap as om

world = {}  # what the functions see and their keys do not
calls = []


@pytest.fixture
def data():
    world.clear()
    calls.clear()
    return om.dataset({"id": list(range(20))})


@om.transform(ignore="world")
def fetch(row):
    calls.append(row["id"])
    if row["id"] in world.get("down", ()):
        raise ConnectionError("down")
    return {"y": world.get(row["id"], 0)}


@om.transform(ignore="world", batched=True, batch_size=8)
def fetch_batch(batch):
    return {"y": [fetch({"id": number})["y"] for number in batch["id"]]}


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_skip_leaves_rows_out_and_the_next_run_tries_only_them(data, capsys):
    world["down"] = {0, 7, 19}
    result = data.map(fetch, on_error="skip")
    assert result["id"] == [i for i in range(20) if i not in (0, 7, 19)]
    assert [(failure.row, type(failure.error)) for failure in result.run.errors] == [
        (i, ConnectionError) for i in (0, 7, 19)
    ]
    assert (result.run.rows_computed, result.run.rows_reused, result.run.rows_failed) == (17, 0, 3)
    world.clear()
    calls.clear()
    result = data.map(fetch, on_error="skip")
    assert (result["id"], calls) == (list(range(20)), [0, 7, 19])
    assert "unfinished or failed" in result.run.reason
    assert "recomputing" not in capsys.readouterr().err


def test_skip_drops_a_whole_batch_unless_its_rows_are_independent(data):
    world["down"] = {9}
    assert data.map(fetch_batch, on_error="skip")["id"] == [*range(8), *range(16, 20)]
    assert data.map(fetch_batch, on_error="skip", reuse="row")["id"] == [i for i in range(20) if i != 9]


def test_skip_covers_wrong_results_but_not_conflicts(data):
    result = data.map(lambda row: None if row["id"] % 2 else {"y": 1}, on_error="skip")
    assert (result["id"], "row 1" in str(result.run.errors[0].error)) == (list(range(0, 20, 2)), True)
    with pytest.raises(om.TransformError, match="row 5, column 'y'"):
        data.map(lambda row: {"y": "a" if row["id"] == 5 else 1}, on_error="skip")


def test_skip_in_a_filter_and_when_everything_fails(data):
    assert data.filter(lambda row: 6 / (row["id"] - 2) > 1, on_error="skip")["id"] == [3, 4, 5, 6, 7]
    with pytest.warns(UserWarning, match="failed"):
        assert list(data.map(lambda row: 1 / 0, on_error="skip")) == []


@pytest.mark.parametrize("batched", [False, True])
def test_retries_back_off_and_start_from_a_fresh_input(batched, monkeypatch):
    pauses, seen = [], []
    monkeypatch.setattr(time, "sleep", pauses.append)

    def flaky(row):
        seen.append(repr(row["xs"]))
        row["xs"].append(None)
        if len(seen) < 4:
            raise TimeoutError
        return {}

    result = om.dataset({"xs": [[1]]}).map(flaky, retries=3, ignore="seen", batched=batched)
    assert (len(set(seen)), result.run.calls) == (1, 4)
    assert len(pauses) == 3 and pauses == sorted(pauses)
    seen.clear()
    with pytest.raises(om.TransformError, match="TimeoutError"):
        om.dataset({"xs": [[2]]}).map(flaky, retries=2, ignore="seen", batched=batched)
    assert len(seen) == 3


@pytest.mark.parametrize("options", [{"refresh": True}, {"load_from_cache_file": False}])
def test_refresh_replaces_what_every_input_gets(data, options):
    data.map(fetch)
    half = data.select(range(10))
    half.map(fetch)
    world[3] = 1
    assert half.map(fetch, **options).run.rows_computed == 10
    calls.clear()
    assert data.map(fetch)[3]["y"] == half.map(fetch)[3]["y"] == 1
    assert calls == []


@pytest.mark.parametrize(("function", "redone"), [(fetch, [9]), (fetch_batch, list(range(8, 16)))])
def test_refresh_by_a_test_on_the_stored_row(data, function, redone):
    world[9] = -1
    data.map(function)
    world[9] = 5
    calls.clear()
    assert data.map(function, refresh=lambda row: row["y"] < 0 and row["id"] == 9)[9]["y"] == 5
    assert data.map(function)[9]["y"] == 5
    assert calls == redone


def test_max_calls_raises_before_the_first_call_with_the_reason(data):
    data.map(fetch, version=1)
    calls.clear()
    assert data.map(fetch, version=1, max_calls=0).run.calls == 0
    with pytest.raises(om.TransformError, match=r"needs 20 calls, but max_calls is 19.*version changed: 1 -> 2"):
        data.map(fetch, version=2, max_calls=19)
    assert calls == []
    assert data.map(fetch_batch, reuse="row", max_calls=3).run.calls == 3


def test_mode_off_neither_reads_nor_writes(data, monkeypatch, cache_dir):
    data.map(fetch)
    before = files(cache_dir)
    monkeypatch.setenv("ONCEMAP_MODE", "off")
    for source in (data, om.dataset({"id": [1, 2]}), data):
        assert source.shuffle(0).map(fetch).run.rows_computed == len(source)
    assert files(cache_dir) == before


def test_mode_readonly_reuses_but_does_not_write(data, monkeypatch, cache_dir):
    data.map(fetch)
    before = files(cache_dir)
    monkeypatch.setenv("ONCEMAP_MODE", "readonly")
    result = om.dataset({"id": list(range(25))}).map(fetch)
    assert (result.run.rows_computed, result["y"], files(cache_dir)) == (5, [0] * 25, before)


def test_mode_refresh(data, monkeypatch):
    data.map(fetch)
    world[0] = 1
    monkeypatch.setenv("ONCEMAP_MODE", "refresh")
    assert data.map(fetch).run.rows_computed == 20
    monkeypatch.delenv("ONCEMAP_MODE")
    assert data.map(fetch)[0]["y"] == 1


@pytest.mark.parametrize(("function", "place"), [(fetch, "row 11"), (fetch_batch, "rows 8 to 15")])
def test_mode_verify_recomputes_and_compares(data, monkeypatch, function, place):
    data.map(function)
    monkeypatch.setenv("ONCEMAP_MODE", "verify")
    assert data.map(function).run.rows_computed == 20
    assert len(om.dataset({"id": [50, 3]}).map(function)) == 2
    world[11] = 1
    with pytest.raises(om.CacheError, match=f"{place}: column 'y' differs"):
        data.map(function)
    monkeypatch.delenv("ONCEMAP_MODE")
    assert data.map(function)[11]["y"] == 0


def test_mode_verify_compares_values_however_they_were_stored(monkeypatch):
    def strip(row):
        return {"text": row["text"].strip()}

    data = om.dataset({"text": ["aa ", "bb ", "cc"]})
    data.map(strip)
    monkeypatch.setenv("ONCEMAP_MODE", "verify")
    assert data.select([2]).map(strip)["text"] == ["cc"]


PROGRAM = """
    import os, oncemap as om
    LIMIT, TOKEN = {limit}, "{token}"

    @om.transform
    def clip(row):
        return {{"y": min(row["x"], LIMIT) + 0 * len(TOKEN + os.environ["API_KEY"])}}

    clip.map({{"x": list(range({rows}))}})
"""


def test_a_miss_says_what_changed_since_the_nearest_run_and_no_secret(script, cache_dir):
    def run(limit=128, token="hunter2", rows=1000, key="sk-first"):
        return script(PROGRAM.format(limit=limit, token=token, rows=rows), env={"API_KEY": key}).stderr.splitlines()

    assert run()[0].startswith("clip: 1,000 rows, 1,000 computed, 0 reused, ")
    (line,) = run(rows=1010)
    assert line.startswith("clip: 1,010 rows, 10 computed, 1,000 reused, ")
    said = run(token="swordfish", key="sk-second")
    assert "TOKEN changed" in said[0] and "API_KEY changed" in said[0]
    assert run(limit=256)[0] == "clip: recomputing, since clip -> global LIMIT changed: 128 -> 256"
    stored = b"".join(path.read_bytes() for path in files(cache_dir)) + "".join(said).encode()
    assert not any(secret in stored for secret in (b"hunter2", b"swordfish", b"sk-first", b"sk-second"))


def test_a_changed_input_type_is_the_reason(data):
    data.map(fetch)
    assert om.dataset({"id": [0.0]}).map(fetch).run.reason == "input column 'id' changed: int64 -> double"


def test_progress_false_is_silent(data, capsys):
    data.map(fetch, progress=False)
    data.map(fetch, progress=False, version=2)
    assert capsys.readouterr() == ("", "")
    data.map(fetch, desc="Fetching")
    assert capsys.readouterr().err.startswith("Fetching: 20 rows, 0 computed, 20 reused")


SLOW = """
import time, oncemap as om
om.map({"x": list(range(12))}, lambda row: time.sleep(0.1) or {}, desc="slow", progress=%s)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("progress", [True, False])
def test_long_work_draws_a_bar_in_a_terminal(progress):
    import pty
    import termios

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-c", SLOW % progress], stderr=terminal, check=True)
    os.write(terminal, b"end")
    assert (b"/12 [" in os.read(screen, 65536)) == progress


def test_long_work_draws_a_bar_in_a_notebook_and_async_functions_run_there():
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    kernel, client = manager.start_new_kernel()
    shown = []
    cell = """
import asyncio
async def double(row):
    await asyncio.sleep(0)
    return {"y": 2 * row["x"]}
asyncio.get_running_loop()
assert om.map({"x": [1, 2]}, double, workers=2)["y"] == [2, 4]
SCALE = 3
def scale(row):
    return {"y": SCALE * row["x"]}
assert om.map({"x": [1, 2]}, scale, workers=2)["y"] == [3, 6]
"""
    try:
        reply = client.execute_interactive(SLOW % True + cell, output_hook=lambda m: shown.append(m["content"]))
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", shown
    assert "/12 [" in str(shown)
