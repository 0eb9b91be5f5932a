"""The files that a step depends on. Most bodies are left out of the key, so that only watching can find them."""

import contextlib
import glob
import os
import shutil
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import oncemap as om

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")


class Step:
    """A memoized function whose body is not in its key, with a count of its runs."""

    def __init__(self, body):
        self.runs = runs = []

        @om.memoize(ignore="body", version=body.__code__.co_firstlineno)
        def step(*args):
            runs.append(args)
            return body(*args)

        self.call = step

    def __call__(self, *args):
        """The result, and whether the body ran."""
        before = len(self.runs)
        return self.call(*args), len(self.runs) > before


def save(value):
    os.makedirs("data", exist_ok=True)
    Path("data/a.csv").write_text(f"n\n{value}\n", newline="")
    os.makedirs("parts", exist_ok=True)
    pq.write_table(pa.table({"n": [value]}), "parts/a.parquet")
    np.save("a.npy", [value])
    with contextlib.closing(sqlite3.connect("a.db")) as db, db:
        db.execute(f"pragma user_version = {value}")


def in_thread(function):
    found = []
    thread = threading.Thread(target=lambda: found.append(function()))
    thread.start(), thread.join()
    return found[0]


def text():
    return int(Path("data/a.csv").read_text().split()[1])


POOL = ThreadPoolExecutor(1)
READERS = {
    "pathlib": text,
    "numpy": lambda: int(np.load("a.npy")[0]),
    "pandas csv": lambda: int(pd.read_csv("data/a.csv").n[0]),
    "pandas parquet": lambda: int(pd.read_parquet("parts/a.parquet").n[0]),
    "pandas folder": lambda: int(pd.read_parquet("parts").n[0]),
    "arrow parquet": lambda: pq.read_table("parts/a.parquet")["n"][0].as_py(),
    "arrow csv": lambda: pyarrow.csv.read_csv("data/a.csv")["n"][0].as_py(),
    "polars csv": lambda: pl.read_csv("data/a.csv")["n"][0],
    "polars glob": lambda: pl.scan_parquet("parts/*.parquet").collect()["n"][0],
    "oncemap": lambda: om.read("data/*.csv")["n"][0],
    "map": lambda: om.dataset({"x": [0]}).map(lambda row: {"n": text()})["n"][0],
    "sqlite": lambda: sqlite3.connect("a.db").execute("pragma user_version").fetchone()[0],
    "copied": lambda: int(Path(shutil.copy("data/a.csv", "copy.csv")).read_text().split()[1]),
    "new thread": lambda: in_thread(text),
    "old pool": lambda: POOL.submit(text).result(),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_files_that_are_read_count_by_content(read):
    save(1)
    read()  # so that the inner caches are warm
    step = Step(read)
    assert [step(), step()] == [(1, True), (1, False)]
    for path in Path().glob("**/a.*"):
        path.touch()
    assert step() == (1, False)
    save(2)
    assert [step(), step()] == [(2, True), (2, False)]


def test_an_edit_that_keeps_size_and_time_is_seen_and_an_undone_one_hits(capsys):
    step, path = Step(lambda: Path("a").read_text()), Path("a")
    for content, ran in [("1", True), ("2", True), ("3", True), ("1", False), ("2", False)]:
        path.write_text(content)
        os.utime(path, (0, 0))
        assert step() == (content, ran)
    assert "recomputing, since a changed" in capsys.readouterr().err


LISTERS = {
    "listdir": lambda: len(os.listdir("data")),
    "glob": lambda: len(glob.glob("data/*.csv")),
    "rglob": lambda: len(list(Path("data").rglob("*.csv"))),
    "walk": lambda: sum(len(names) for _, _, names in os.walk("data")),
    "oncemap": lambda: len(om.read("data")),
    "polars": lambda: pl.read_csv("data/*.csv").height,
}


@pytest.mark.parametrize("count", LISTERS.values(), ids=LISTERS)
def test_folders_that_are_listed_count(count):
    save(1)
    step = Step(count)
    assert [step(), step()] == [(1, True), (1, False)]
    shutil.copy("data/a.csv", "data/b.csv")
    assert step() == (2, True)


def opens():
    with contextlib.suppress(FileNotFoundError), open("extra"):
        return True
    return False


@pytest.mark.parametrize(
    "test", [opens, lambda: os.path.exists("extra"), lambda: Path("extra").is_file(), lambda: bool(glob.glob("extra"))]
)
def test_a_file_that_was_absent_counts(test):
    step = Step(test)
    assert [step(), step()] == [(False, True), (False, False)]
    Path("extra").touch()
    assert step() == (True, True)


def test_a_size_counts_but_a_test_needs_no_content():
    size = Step(lambda: os.path.getsize("a"))
    there = Step(lambda: os.path.exists("a"))
    Path("a").write_text("1")
    size(), there()
    Path("a").write_text("12")
    assert [size(), there()] == [(2, True), (True, False)]


@pytest.mark.parametrize("spell", [str, os.path.abspath, lambda name: Path(name).absolute()])
def test_relative_paths_follow_the_working_folder(spell, tmp_path, monkeypatch):
    step = Step(lambda: Path(spell("a")).read_text())
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        Path("a").write_text(folder)
        assert step() == (folder, True)


@pytest.mark.parametrize("run", [lambda call: call(), in_thread, lambda call: POOL.submit(call).result()])
def test_nested_steps_pass_their_files_on_even_when_they_hit(run):
    inner = Step(text)
    outer = Step(lambda: run(inner.call) * 10)
    save(1)
    inner()
    assert [outer(), outer(), len(inner.runs)] == [(10, True), (10, False), 1]
    for value in (2, 3):
        save(value)
        assert outer() == (value * 10, True)


def test_steps_side_by_side_keep_their_files_apart():
    both = threading.Barrier(2)

    def read(number):
        both.wait(5)
        found = Path(f"{number}.txt").read_text()
        both.wait(5)
        return found

    step = Step(read)
    Path("0.txt").write_text("a"), Path("1.txt").write_text("b")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(step.call, [0, 1])) == ["a", "b"]
    Path("1.txt").write_text("c")
    assert step(0) == ("a", False)


@pytest.mark.parametrize("given", ["data/a.csv", Path("data/a.csv"), "data", ["data/a.csv"], {"in": "data/*.csv"}])
def test_arguments_that_name_files_count_though_native_code_reads_them(given):
    duckdb = pytest.importorskip("duckdb")
    step = Step(lambda _: duckdb.sql("select n from 'data/a.csv'").fetchall()[0][0])
    save(1)
    assert [step(given), step(given)] == [(1, True), (1, False)]
    save(2)
    assert step(given) == (2, True)


def test_only_what_is_read_counts_of_a_folder_that_is_seen_to_be_used():
    save(1)
    step = Step(lambda folder, separator: text())
    step("data", "/")
    Path("data/other").touch()
    assert step("data", "/") == (1, False)


def test_a_given_folder_that_is_only_listed_counts_by_content():
    step = Step(lambda folder: [pa.OSFile(f"{folder}/{name}").read() for name in os.listdir(folder)])
    save(1)
    assert [step("data"), step("data")] == [([b"n\n1\n"], True), ([b"n\n1\n"], False)]
    save(2)
    assert step("data") == ([b"n\n2\n"], True)


def test_a_file_that_is_tested_for_in_a_given_folder_counts_by_content():
    def load(folder):
        weights = os.path.join(folder, "a.csv")
        return Path(folder, "config").read_text(), os.path.isfile(weights) and pa.OSFile(weights).read()

    step = Step(load)
    save(1)
    Path("data/config").write_text("small")
    assert [step("data")[1], step("data")[1]] == [True, False]
    save(2)
    assert step("data") == (("small", b"n\n2\n"), True)


@pytest.mark.parametrize("by_argument", [False, True])
def test_remote_files(by_argument, tmp_path):
    url = f"memory://{tmp_path.name}/a.csv"
    step = Step(lambda *given: int(pd.read_csv(*given).n[0]) if given else om.read(url)["n"][0])
    for value in (1, 2):
        with fsspec.open(url, "w") as file:
            file.write(f"n\n{value}\n")
        assert [step(*[url] * by_argument) for _ in range(2)] == [(value, True), (value, False)]


def scratch_file():
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("x"), file.flush()
        return Path(file.name).read_text()


def scratch_folder():
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(pa.table({"n": ["x"]}), f"{folder}/a.csv")
        return pd.read_csv(glob.glob(f"{folder}/*")[0]).n[0]


def staged():
    os.makedirs("out/deep", exist_ok=True)
    pd.DataFrame({"n": ["x"]}).to_csv("out/deep/part")
    os.replace("out/deep/part", "out/a.csv")
    pl.read_csv("out/a.csv").write_parquet("out/a.parquet")
    pq.write_table(pq.read_table("out/a.parquet"), "out/b.parquet")
    om.read("out/b.parquet").write("out/c.jsonl")
    return om.read("out/c.jsonl")["n"][0]


def logged():
    with open("log", "a") as log:
        log.write("ran\n")
    return "x"


@pytest.mark.parametrize("body", [scratch_file, scratch_folder, staged, logged])
def test_files_that_a_step_makes_are_not_its_inputs(body):
    step = Step(body)
    assert [step(), step()] == [("x", True), ("x", False)]


@pytest.mark.filterwarnings("error")
def test_a_file_in_the_key_that_is_always_written_first():
    calls = []

    @om.memoize
    def step(source, target):
        calls.append(1)
        shutil.copy(source, target)
        Path("stage.txt").write_text(Path(target).read_text())
        return Path("stage.txt").read_text()

    for content in "ab":
        Path("in.txt").write_text(content)
        assert [step("in.txt", "out.txt") for _ in range(2)] == [content] * 2
    assert len(calls) == 2


def counter():
    count = int(Path("count").read_text()) + 1
    Path("count").write_text(str(count))
    return count


def tally():
    with open("count", "a") as file:
        file.write("0")
    return len(Path("count").read_text()) - 1


@pytest.mark.parametrize("body", [counter, tally])
def test_a_step_that_changes_its_input_always_runs(body, capsys):
    step = Step(body)
    for _ in range(2):
        Path("count").write_text("0")
        assert [step(), step()] == [(1, True), (2, True)]
    assert "the result is not kept" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
def test_fetching_a_file_once():
    @om.memoize
    def step():
        if not os.path.exists("raw.txt"):
            Path("raw.txt").write_text("fetched")
        return Path("raw.txt").read_text()

    assert [step(), step()] == ["fetched"] * 2
    Path("raw.txt").write_text("edited")
    assert step() == "edited"


def test_a_file_that_could_not_be_created_is_still_an_input():
    def body():
        with contextlib.suppress(FileExistsError), open("a", "x") as file:
            file.write("default")
        return Path("a").read_text()

    step = Step(body)
    for content in "12":
        Path("a").write_text(content)
        assert step() == (content, True)


def test_adding_to_a_folder_and_reading_it_always_runs():
    def body():
        pq.write_to_dataset(pa.table({"n": [1]}), "parts")
        return len(pq.read_table("parts"))

    step = Step(body)
    assert [step()[0] for _ in range(3)] == [1, 2, 3]


def test_a_result_that_names_a_file_needs_it():
    def export():
        Path("report.txt").write_text("done")
        return {"report": Path("report.txt")}

    step = Step(export)
    assert [step()[1], step()[1]] == [True, False]
    os.remove("report.txt")
    assert step()[0]["report"].read_text() == "done"


def _write_text(folder, text):
    Path(folder, "inner").mkdir(parents=True, exist_ok=True)
    Path(folder, "inner", "part.txt").write_text(text)


def _write_parquet(folder, text):
    os.makedirs(folder, exist_ok=True)
    pq.write_table(pa.table({"text": [text]}), f"{folder}/part.parquet")


@pytest.mark.parametrize("write", [_write_text, _write_parquet])
def test_a_result_that_names_a_folder_needs_it_as_it_was_left(write, capsys):
    @om.memoize
    def publish(text):
        write("out", text)
        return "out"

    def content(folder):
        return [path.read_bytes() for path in Path(folder).rglob("part.*")]

    left = [content(publish(text)) for text in "ABAA"]
    assert left[1] != left[0] == left[2] == left[3]
    assert capsys.readouterr().err.count("computed") == 3
    shutil.rmtree("out")
    assert content(publish("A")) == left[0]


def test_imports_and_caches_are_not_inputs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late_module.py").write_text("VALUE = 1")
    step = Step(lambda: __import__("late_module").VALUE + len(om.dataset({"a": [1]}, cache="other").map(dict)))
    assert step() == (2, True)
    (tmp_path / "unrelated.py").touch()
    shutil.rmtree("other")
    assert step() == (2, False)


def test_watching_leaves_keys_and_libraries_as_they_were():
    def probe():
        return os.stat(os.path.expanduser(os.getcwd())), ThreadPoolExecutor().submit(print)

    before = str(om.key(probe)), os.path.expanduser, os.path.os, ThreadPoolExecutor.submit
    assert Step(lambda: str(om.key(probe)))() == (before[0], True)
    assert (os.path.expanduser, os.path.os, ThreadPoolExecutor.submit) == before[1:]
