"""A file for each row: a change to one recomputes its row, however the row reached it."""

import asyncio
import contextlib
import ctypes
import glob
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pytest

import oncemap as om

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAMES = ["a", "b", "c"]
FILES = {f"data/{name}.csv": f"{number}\n" for number, name in enumerate(NAMES, 1)}
POOL = ThreadPoolExecutor(2)


def mapped(function, names=NAMES, **options):
    done = om.dataset({"name": names}).map(function, **options)
    return done["y"], done.run.rows_computed


def text(name):
    return int(Path(f"data/{name}.csv").read_text())


def in_thread(name):
    found = []
    thread = threading.Thread(target=lambda: found.append(text(name)))
    thread.start(), thread.join()
    return found[0]


def by_libc(name):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(8)
    descriptor = libc.open(f"data/{name}.csv".encode(), os.O_RDONLY)
    libc.read(descriptor, buffer, 8), libc.close(descriptor)
    return int(buffer.value)


def by_pandas(name):
    import pandas as pd

    return int(pd.read_csv(f"data/{name}.csv", header=None)[0][0])


def by_polars(name):
    import polars as pl

    return pl.read_csv(f"data/{name}.csv", has_header=False).item()


def by_fsspec(name):
    with fsspec.open(f"data/{name}.csv") as file:
        return int(file.read())


READERS = {
    "pathlib": text,
    "numpy": lambda name: int(np.loadtxt(f"data/{name}.csv")),
    "pandas": by_pandas,
    "polars": by_polars,
    "fsspec": by_fsspec,
    "native class": lambda name: int(pa.OSFile(os.path.join("data", name + ".csv")).read()),
    "native keyword": lambda name: int(pa.memory_map(mode="r", path=f"data/{name}.csv").read()),
    "ctypes": by_libc,
    "subprocess": lambda name: int(subprocess.check_output(["cat", f"data/{name}.csv"])),
    "shell": lambda name: int(subprocess.check_output(f"cat < data/{name}.csv | cat", shell=True)),
    "in a folder": lambda name: int(subprocess.check_output(["cat", f"{name}.csv"], cwd="data")),
    "option": lambda name: int(subprocess.check_output(["dd", f"if=data/{name}.csv", "status=none"])),
    "new thread": in_thread,
    "old pool": lambda name: POOL.submit(text, name).result(),
    "native in a pool": lambda name: int(POOL.submit(pa.OSFile, f"data/{name}.csv").result().read()),
    "memoized": om.memoize(text),
    "oncemap": lambda name: om.read(f"data/{name}.csv", header=None).to_arrow()[0][0].as_py(),
}


@pytest.mark.parametrize("kind", READERS)
def test_a_changed_file_recomputes_its_row(kind, write):
    if kind in ("pandas", "polars"):
        pytest.importorskip(kind)
    read = READERS[kind]
    write(FILES)
    runs = [mapped(lambda row: {"y": read(row["name"])}) for _ in range(2)]
    assert runs == [([1, 2, 3], 3), ([1, 2, 3], 0)]
    write({"data/b.csv": "7\n", "data/unread.csv": "0\n"})
    assert mapped(lambda row: {"y": read(row["name"])}) == ([1, 7, 3], 1)
    write(FILES)
    assert mapped(lambda row: {"y": read(row["name"])}) == ([1, 2, 3], 0)


@pytest.mark.parametrize("kind", ["pathlib", "native class"])
def test_on_every_kind_of_worker(kind, workers, write):
    is_native = kind == "native class"

    def number(row):
        path = os.path.abspath(f"data/{row['name']}.csv")
        return {"y": int(pa.OSFile(path).read() if is_native else Path(path).read_text())}

    write(FILES)
    assert mapped(number, workers=workers) == ([1, 2, 3], 3)
    write({"data/b.csv": "7\n"})
    assert mapped(number, workers=workers) == ([1, 7, 3], 1)
    assert mapped(number) == ([1, 7, 3], 0)


def test_async_calls_keep_their_files_apart(write):
    async def number(row):
        await asyncio.sleep(0.01)
        return {"y": await asyncio.to_thread(text, row["name"]) + int(pa.OSFile(f"more/{row['name']}.txt").read())}

    write(FILES | {f"more/{name}.txt": "0" for name in NAMES})
    assert mapped(number) == ([1, 2, 3], 3)
    write({"data/b.csv": "7\n", "more/c.txt": "10"})
    assert mapped(number) == ([1, 7, 13], 2)


@pytest.mark.parametrize(("options", "computed"), [({}, 2), ({"reuse": "row"}, 2), ({"reuse": "dataset"}, 3)])
def test_a_batch_has_the_files_of_all_its_rows(options, computed, write):
    def numbers(batch):
        return {"y": [text(name) for name in batch["name"]]}

    write(FILES)
    mapped(numbers, batched=True, batch_size=2, **options)
    write({"data/b.csv": "7\n"})
    assert mapped(numbers, batched=True, batch_size=2, **options) == ([1, 7, 3], computed)


@pytest.mark.parametrize("kind", ["pathlib", "native class", "fsspec", "numpy"])
def test_one_of_3000_is_named_and_the_others_are_not_read(kind, write, script):
    names, read = [str(number) for number in range(3000)], READERS[kind]
    write({f"data/{name}.csv": name for name in names})
    assert mapped(lambda row: {"y": read(row["name"])}, names) == (list(range(3000)), 3000)
    write({"data/2500.csv": "0"})
    numbers, computed = mapped(lambda row: {"y": read(row["name"])}, names)
    assert (numbers[2499:2502], computed) == ([2499, 0, 2501], 1)
    assert "data/2500.csv changed" in script("from oncemap.cli import main; main()", "why").stdout
    reads = psutil.Process().io_counters().read_count
    assert mapped(lambda row: {"y": read(row["name"])}, names) == (numbers, 0)
    assert psutil.Process().io_counters().read_count - reads < 500


def test_native_code_that_only_late_rows_use(write):
    def number(row):
        return {"y": int(pa.OSFile(f"data/{row['name']}.csv").read()) if row["name"] else 0}

    write(FILES)
    mapped(number, [""] * 500 + NAMES)
    write({"data/b.csv": "7\n"})
    assert mapped(number, [""] * 500 + NAMES) == ([0] * 500 + [1, 7, 3], 1)


def test_a_reader_that_is_picked_by_row_or_has_no_path_at_first(write):
    def picked(row):
        read = pa.OSFile if row["name"] == "b" else open
        with read(f"data/{row['name']}.csv") as file:
            return {"y": int(file.read())}

    def optional(row):
        with contextlib.suppress(OSError):
            return {"y": int(pa.OSFile({"b": "DATA/B.CSV".lower()}.get(row["name"], "")).read())}
        return {"y": 1}

    for function in (picked, optional):
        write(FILES)
        mapped(function, ["a"] * 60 + ["b"])
        write({"data/b.csv": "7\n"})
        assert mapped(function, ["a"] * 60 + ["b"]) == ([1] * 60 + [7], 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_process_that_a_call_forks(write):
    def number(row):
        child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(text(row["name"])))
        child.start(), child.join()
        return {"y": child.exitcode}

    write(FILES)
    assert [mapped(number), mapped(number)] == [([1, 2, 3], 3), ([1, 2, 3], 0)]
    write({"data/b.csv": "7\n"})
    assert mapped(number)[0] == [1, 7, 3]


def test_where_a_link_leads(write):
    write(FILES)
    for name in ("a.csv", "b.csv"):
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(f"data/{name}")
        assert mapped(lambda row: {"y": Path(row["name"]).resolve().name}, ["latest"]) == ([name], 1)


def test_a_shells_variables_and_outputs(monkeypatch):
    def save(row):
        return {"y": subprocess.call(f"echo $STYLE > out/{row['name']}", shell=True)}

    os.mkdir("out")
    assert [mapped(save)[1], mapped(save)[1]] == [3, 0]
    os.remove("out/a")
    assert mapped(save)[1] == 1
    monkeypatch.setenv("STYLE", "bold")
    assert mapped(save)[1] == 3


def test_watching_does_not_upset_code_that_counts_references():
    def grow(row):
        values = np.arange(3)
        values.resize(5)
        return {"y": len(values)}

    assert mapped(grow, ["a"] * 40)[0] == [5] * 40


def opens(path):
    try:
        with open(path):
            return True
    except FileNotFoundError:
        return False


def opens_natively(path):
    try:
        return not pa.OSFile(path).closed
    except FileNotFoundError:
        return False


TESTS = {
    "exists": os.path.exists,
    "isfile": os.path.isfile,
    "pathlib": lambda path: Path(path).exists(),
    "is_file": lambda path: Path(path).is_file(),
    "access": lambda path: os.access(path, os.R_OK),
    "glob": lambda path: bool(glob.glob(path)),
    "open": opens,
    "native": opens_natively,
    "subprocess": lambda path: not subprocess.call(["test", "-e", path]),
}


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
def test_a_file_that_arrives_or_goes(test, write):
    def kept():
        done = om.dataset({"name": ["a", "b", "late"]}).filter(lambda row: test(f"data/{row['name']}.csv"))
        return done["name"], done.run.rows_computed

    write(FILES)
    assert kept() == (["a", "b"], 3)
    write({"data/late.csv": "4"})
    assert kept() == (["a", "b", "late"], 1)
    os.remove("data/a.csv")
    assert kept() == (["b", "late"], 1)


@pytest.mark.parametrize(
    "size",
    [
        os.path.getsize,
        lambda path: os.stat(path).st_size,
        lambda path: Path(path).stat()[6],
        lambda path: next(map(os.stat, [path])).st_size,
    ],
)
def test_a_size(size, write):
    write(FILES)
    mapped(lambda row: {"y": size(f"data/{row['name']}.csv")})
    write({"data/b.csv": "1234"})
    assert mapped(lambda row: {"y": size(f"data/{row['name']}.csv")}) == ([2, 4, 2], 1)


def test_a_folder_for_each_row(write):
    write({f"{name}/1": "" for name in NAMES})
    mapped(lambda row: {"y": len(os.listdir(row["name"]))})
    write({"b/2": ""})
    assert mapped(lambda row: {"y": len(os.listdir(row["name"]))}) == ([1, 2, 1], 1)


URL_USES = {
    "open": lambda url: int(fsspec.open(url).open().read()),
    "cat": lambda url: int(fsspec.filesystem("memory").cat(url.removeprefix("memory:/"))),
    "copy": lambda url: fsspec.filesystem("memory").get(url, url[-1]) or int(Path(url[-1]).read_text()),
}


@pytest.mark.parametrize("read", URL_USES.values(), ids=URL_USES)
def test_urls(read, tmp_path):
    root = f"memory://{tmp_path.name}"
    for number, name in enumerate(NAMES, 1):
        fsspec.filesystem("memory").pipe(f"{root}/{name}", b"%d" % number)
    assert [mapped(lambda row: {"y": read(f"{root}/{row['name']}")})[1] for _ in range(2)] == [3, 0]
    fsspec.filesystem("memory").pipe(f"{root}/c", b"7")
    assert mapped(lambda row: {"y": read(f"{root}/{row['name']}")}) == ([1, 2, 7], 1)


def test_urls_that_are_tested_and_listed(tmp_path):
    def look(row):
        store = fsspec.filesystem("memory")
        return {"y": store.exists(f"{root}/{row['name']}/done") + len(store.glob(f"{root}/{row['name']}/*.txt"))}

    root = f"/{tmp_path.name}"
    assert [mapped(look) for _ in range(2)] == [([0, 0, 0], 3), ([0, 0, 0], 0)]
    fsspec.filesystem("memory").pipe({f"{root}/a/done": b"", f"{root}/c/1.txt": b""})
    assert mapped(look) == ([1, 0, 1], 2)


def renamed(target, content):
    Path(target + ".part").write_text(content)
    os.replace(target + ".part", target)


WRITERS = {
    "pathlib": lambda target, content: Path(target).write_text(content),
    "renamed": renamed,
    "native": lambda target, content: pyarrow.csv.write_csv(pa.table({content: [1]}), target),
    "subprocess": lambda target, content: subprocess.run(f"echo {content} > {target}", shell=True, check=True),
}


@pytest.mark.parametrize("save", WRITERS.values(), ids=WRITERS)
def test_a_file_that_was_left_behind_must_still_be_as_it_was_left(save):
    def run(content):
        return mapped(lambda row: {"y": bool(save(f"out/{row['name']}.csv", content))})[1]

    os.mkdir("out")
    assert [run("one"), run("one")] == [3, 0]
    os.remove("out/a.csv")
    Path("out/b.csv").write_text("edited")
    assert [run("one"), run("one")] == [2, 0]
    assert [run("two"), run("two"), run("one")] == [3, 0, 3]
    assert all("one" in path.read_text() for path in Path("out").iterdir())


def scratch_folder(row):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cp", f"data/{row['name']}.csv", f"{folder}/copy.csv"], check=True)
        return {"y": int(Path(folder, "copy.csv").read_text())}


def scratch_file(row):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(str(text(row["name"]))), file.flush()
        return {"y": int(pa.OSFile(file.name).read())}


def one_file_for_all(row):
    return {"y": int(Path(shutil.copy(f"data/{row['name']}.csv", "CURRENT.CSV".lower())).read_text())}


def logged(row):
    with open("log", "a") as log:
        print(row["name"], file=log)
    return {"y": text(row["name"])}


@pytest.mark.parametrize("function", [scratch_folder, scratch_file, one_file_for_all, logged])
def test_working_files_cost_no_reuse(function, write):
    write(FILES)
    assert [mapped(function)[1], mapped(function)[1], mapped(function, ["c", "a"])[1]] == [3, 0, 0]
    write({"data/c.csv": "7"})
    assert [mapped(function), mapped(function)] == [([1, 2, 7], 1), ([1, 2, 7], 0)]


@pytest.mark.parametrize("kind", ["pathlib", "native class", "subprocess"])
@pytest.mark.parametrize("edited", ["a", "b", "c"])
def test_a_file_that_is_edited_during_the_run(kind, edited, write):
    """It is edited during row b, after that row's read."""
    read, asked, has_edited = READERS[kind], threading.Semaphore(0), threading.Semaphore(0)

    def edit():
        asked.acquire()
        Path(f"data/{edited}.csv").write_text("9\n")
        has_edited.release(10)

    def number(row):
        found = read(row["name"])
        if row["name"] == "b":
            asked.release(), has_edited.acquire()
        return {"y": found}

    write(FILES)
    threading.Thread(target=edit).start()
    mapped(number)
    assert mapped(number)[0] == [text(name) for name in NAMES]
    write(FILES)
    assert mapped(number)[0] == [1, 2, 3]


def test_a_reused_row_that_reads_what_a_new_call_writes(write):
    def step(row):
        if row["name"] == "writer":
            Path("NOTE".lower()).write_text(str(text("a")))
        return {"y": int(Path("NOTE".lower()).read_text())}

    write(FILES)
    assert mapped(step, ["writer", "reader"]) == ([1, 1], 2)
    write({"data/a.csv": "5"})
    assert mapped(step, ["writer", "reader"]) == ([5, 5], 2)


def test_a_file_that_cannot_be_checked_is_never_taken_for_unchanged(write, monkeypatch):
    write(FILES)
    mapped(lambda row: {"y": text(row["name"])})
    real_open = os.open

    def failing(path, *args, **kwargs):
        if str(path).endswith("b.csv"):
            raise OSError(5, "Input/output error")
        return real_open(path, *args, **kwargs)

    monkeypatch.setattr(os, "open", failing)
    assert [mapped(lambda row: {"y": text(row["name"])})[1] for _ in range(2)] == [1, 1]


def test_files_may_be_ignored(write):
    write(FILES)
    mapped(lambda row: {"y": text(row["name"])})
    shutil.rmtree("data")
    assert mapped(lambda row: {"y": text(row["name"])}, ignore="data/") == ([1, 2, 3], 0)


def test_many_small_runs_are_merged_with_their_files(write):
    names = [str(number) for number in range(12)]
    write({f"data/{name}.csv": name for name in names})
    for count in range(1, 13):
        assert mapped(lambda row: {"y": text(row["name"])}, names[:count])[1] == 1
    write({"data/1.csv": "50"})
    assert mapped(lambda row: {"y": text(row["name"])}, names[::-1]) == ([*range(11, 1, -1), 50, 0], 1)


@pytest.mark.parametrize("kind", ["thread", "fork", "spawn"])
def test_what_init_loads_counts_for_every_row(kind, program, write):
    source = f"""
        model = None
        def load():
            global model
            model = int(open("MODEL.TXT".lower()).read())
        data = om.dataset({{"x": [1, 2]}})
        data.map(lambda row: {{"y": row["x"] * model}}, ignore="model", workers=om.Workers(2, kind={kind!r}, init=load))
    """
    write({"model.txt": "2"})
    assert [program(source), program(source)] == [([2, 4], 2), ([2, 4], 0)]
    write({"model.txt": "3"})
    assert program(source) == ([3, 6], 2)


def test_another_checkout_hits_unless_either_copy_differs(write, tmp_path):
    source = """
        import os, oncemap as om
        def number(row):
            return {"y": int(open(os.path.join(os.path.dirname(__file__), row["name"])).read())}
        done = om.dataset({"name": ["a", "b"]}).map(number, ignore="__file__")
        print([done["y"], done.run.rows_computed])
    """

    def run(folder):
        return json.loads(subprocess.check_output([sys.executable, f"{folder}/main.py"], stderr=subprocess.DEVNULL))

    write({"one/main.py": source, "one/a": "1", "one/b": "2"})
    shutil.copytree("one", "two")
    assert [run("one"), run("two")] == [[[1, 2], 2], [[1, 2], 0]]
    write({"two/b": "7"})
    assert [run("two"), run("one")] == [[[1, 7], 1], [[1, 2], 0]]


def test_the_first_release_finds_no_watched_call(write, cache_dir):
    """It takes segments by the shape of their names, and entries by the names that it would give them."""
    write(FILES)
    mapped(lambda row: {"y": text(row["name"])})
    segments = [path.name for path in cache_dir.glob("v1/calls/*/*")]
    assert segments
    assert not any(re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{32}-[0-9a-f]{32}\.arrow", name) for name in segments)
    assert om.Cache().verify() == []
