"""Windows removes no file that is open or mapped, and limits the length of a path."""

import gc
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import oncemap as om
from oncemap.cache.store import holds, liveness
from oncemap.cache.store.files import LocalFiles
from oncemap.inputs.windows import comparable, extended

LARGE = {"x": np.arange(100_000)}  # its object is mapped


def double(row):
    return {"y": row["x"] * 2}


def test_a_cache_can_be_deleted_once_its_large_results_are_dropped(cache_dir):
    data = om.dataset(LARGE)
    assert data[99_999] == {"x": 99_999}
    del data
    gc.collect()
    shutil.rmtree(cache_dir)
    assert om.dataset(LARGE)[5] == {"x": 5}


def test_a_temporary_cache_goes_with_its_process(script):
    os.mkdir("temp")
    source = "import oncemap as om; data = om.dataset({'x': list(range(100_000))}); print(data[7])"
    assert script(source, env={"ONCEMAP_MODE": "off", "TMPDIR": os.path.abspath("temp")}).stdout == "{'x': 7}\n"
    assert os.listdir("temp") == []


def test_another_processs_holds_and_claims_last_until_it_is_killed(cache_dir):
    source = """if True:
        import sys, oncemap as om
        from oncemap.cache.store import liveness
        data = om.dataset({"x": list(range(100_000))})
        unlock = liveness.lock("claim")
        print(data[0], flush=True)
        sys.stdin.read()
    """
    folder = str(cache_dir / "v1")
    with subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        om.Cache().collect(max_size=0)
        assert holds.held(folder) and list(cache_dir.glob("v1/objects/*/*"))
        with pytest.raises(BlockingIOError):
            liveness.lock("claim")
        holder.kill()
    while holds.held(folder):  # the system lets go a moment after the process has ended
        pass
    liveness.lock("claim")()
    om.Cache().collect(max_size=0)
    assert [*cache_dir.glob("v1/objects/*/*"), *cache_dir.glob("v1/holds/*")] == []


@pytest.mark.parametrize(
    ("change", "left"), [(lambda files: files.write("a", [b"2"]), b"2"), (lambda files: files.delete("a"), None)]
)
def test_a_record_is_changed_once_its_reader_has_let_go(change, left, tmp_path, monkeypatch):
    files = LocalFiles(str(tmp_path))
    files.write("a", [b"1"])
    with open("a", "rb") as reader:
        monkeypatch.setattr("time.sleep", lambda seconds: reader.close())
        change(files)
        assert reader.closed
    assert files.read("a") == left


@pytest.mark.parametrize("length", [87, 88, 130, 300])
def test_a_deep_cache_never_meets_the_limit_on_paths(length, tmp_path):
    """Not every system enforces it, so the paths themselves are looked at."""
    root = str(tmp_path)
    while len(root) < length:
        root += "\\" + "d" * min(100, max(1, length - len(root) - 1))
    paths, listening = [], threading.Event()
    sys.addaudithook(lambda event, args: listening.is_set() and paths.extend(a for a in args if type(a) is str))
    listening.set()
    try:
        runs = [om.dataset({"x": list(range(count))}, cache=root).map(double).run for count in (3, 3, 4)]
        problems = om.Cache(root).verify()
    finally:
        listening.clear()
    assert ([run.rows_computed for run in runs], problems) == ([3, 0, 1], [])
    assert any("\\calls\\" in path for path in paths)
    assert [path for path in paths if path.startswith(root) and len(path) > 247] == []
    assert om.Cache(root).collect(max_size=0).size > 0


@pytest.mark.parametrize("path", ["C:\\Data\\a", "\\\\host\\share\\a"])
def test_an_extended_path_is_the_same_place(path):
    assert extended(path).startswith("\\\\?\\") and extended(extended(path)) == extended(path)
    assert comparable(extended(path)) == comparable(path.replace("\\", "/").upper())
