"""Writing a folder of Hive partitions."""

import datetime
import decimal
import os
import shutil
import sys
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

import oncemap as om
from oncemap.adapters.files import sorting, staging
from oncemap.adapters.files.writing import write_tables

SALES = pa.table({"n": [1, 2, 3, 4], "year": [2023, 2024, 2023, None], "town": ["Bala", "Rhyl", "Bala", "Rhyl"]})
AWKWARD = ["a/b", "a=b", "100%", "%41", "a b", " ", "", "..", ".", "a\\b", "é+日", "a\nb", "*?[x]#", "A", "a", None]
NAMES = ["out", "out.arrow", "out.arrows/", "out.csv", "out.tsv", "out.json", "out.jsonl.gz", "out.csv.zip", "o.csv.xz"]


def stamps(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).parent.as_posix(): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def rows(folder="out", **options):
    return om.read(folder, **options).to_arrow().sort_by("n").to_pylist()


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(sorting, "_HELD_BYTES", 20_000)
    monkeypatch.setattr(sorting, "_BATCH_ROWS", 64)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_local", [True, False])
def test_every_format_reads_back_and_loses_emptied_partitions(name, is_local):
    folder = f"new [1]/{name}" if is_local else f"memory://{uuid.uuid4().hex}/{name}"
    om.dataset(SALES).write(folder, partition_by=["year", "town"])
    assert rows(folder) == SALES.to_pylist()
    om.dataset(SALES[:3]).write(folder, partition_by=["year", "town"])
    assert rows(folder) == SALES[:3].to_pylist()
    system, key = fsspec.core.url_to_fs(folder)
    assert sorted(path.rpartition("/")[2] for path in system.ls(key, detail=False)) == ["year=2023", "year=2024"]


def test_the_format_and_its_options_can_be_given():
    om.dataset(SALES).write("out", partition_by="town", format="csv", delimiter=";")
    [file] = Path("out/town=Bala").glob("*.csv")
    assert file.read_text() == "n;year\n1;2023\n3;2023\n"


def test_awkward_text_reads_back_in_other_libraries_too():
    table = pa.table({"n": range(len(AWKWARD)), "the key": AWKWARD})
    om.dataset(table).write("out", partition_by="the key")
    assert rows() == table.to_pylist()
    assert len(os.listdir("out")) == len(AWKWARD)
    assert pyarrow.dataset.dataset("out", partitioning="hive").to_table().sort_by("n").equals(table)
    frame = pytest.importorskip("polars").read_parquet("out").sort("n")
    assert [text or None for text in frame["the key"]] == [text or None for text in AWKWARD]


def test_pandas_reads_it():
    om.dataset(SALES[:3]).write("out", partition_by=["year", "town"])
    frame = pytest.importorskip("pandas").read_parquet("out")
    assert frame.sort_values("n").to_dict("records") == SALES[:3].to_pylist()


@pytest.mark.parametrize(
    "values",
    [
        pa.array([True, False, None]),
        pa.array([datetime.date(2024, 2, 29), None]),
        pa.array([datetime.datetime(2024, 1, 2, 3, 4, 5, 6)], pa.timestamp("us", "Europe/Paris")),
        pa.array([datetime.time(1, 2, 3)]),
        pa.array([decimal.Decimal("1.50")]),
        pa.array([1.0, -2.5, 1e300]),
        pa.array(["7", "12"]),
        pa.array(["__HIVE_DEFAULT_PARTITION__", None]),
        pa.array(["a", "b", None, "a"]).dictionary_encode(),
        pa.nulls(2),
    ],
    ids=lambda values: str(values.type),
)
def test_the_schema_restores_a_key_of_any_type(values):
    table = pa.table({"key": values, "n": range(len(values))})
    om.dataset(table).write("out", partition_by="key")
    assert rows(schema=table.schema) == table.to_pylist()


@pytest.mark.parametrize("name", NAMES)
def test_only_changed_partitions_are_written_however_the_rows_arrive(name, little_memory):
    random, n = np.random.default_rng(0), np.arange(3000)
    holes = random.random(3000) < 0.01
    table = pa.table(
        {
            "n": n,
            "key": random.integers(0, 5, 3000),
            "flag": pa.array(n % 3 == 0, mask=holes),
            "price": pa.array(n / 7, mask=holes),
            "words": pa.array([["w"] * (i % 3) for i in n], mask=holes),
            "label": pa.array([f"label {i % 50}" for i in n]).dictionary_encode(),
        }
    )
    write_tables(iter([table]), table.schema, name, partition_by="key")
    before = stamps(name)
    keys = table["key"].to_numpy()
    later = table.filter((keys != 4) & ((keys != 0) | (n > 100)))
    pieces = (pa.Table.from_pylist(batch.to_pylist(), table.schema) for batch in later.to_batches(37))
    write_tables(pieces, table.schema, name, partition_by="key")
    after = stamps(name)
    assert sorted(after) == ["key=0", "key=1", "key=2", "key=3"]
    assert [folder for folder in after if after[folder] != before[folder]] == ["key=0"]
    assert om.read(name)["n"] == later.sort_by("key")["n"].to_pylist()
    assert rows(name, schema=table.schema) == later.to_pylist()


def test_a_file_that_was_damaged_or_removed_is_written_again():
    om.dataset(SALES).write("out", partition_by="town")
    first, second = Path("out").rglob("*.parquet")
    first.write_bytes(first.read_bytes() + b"x")
    second.unlink()
    om.dataset(SALES).write("out", partition_by="town")
    assert rows() == SALES.to_pylist()


def test_other_keys_another_format_and_no_rows_replace_what_it_wrote():
    om.dataset(SALES).write("out", partition_by=["town", "year"])
    Path("out/README.md").write_text("mine")
    Path("out/town=Bala/.notes").write_text("mine")
    om.dataset(SALES).write("out", partition_by="year", format="jsonl")
    assert rows() == SALES.to_pylist()
    om.dataset(SALES[:0]).write("out", partition_by="year")
    assert sorted(path.name for path in Path("out").rglob("*")) == [".notes", "README.md", "town=Bala"]


@pytest.mark.parametrize(
    "add",
    [
        lambda: om.dataset(SALES).write("out/town=Bala/part-0.parquet"),
        lambda: om.dataset(SALES).write("out/town=Mold", partition_by="year"),
        lambda: shutil.copytree("out/town=Bala", "out/town=Mold"),
        lambda: shutil.copy(file := next(Path("out").rglob("*.parquet")), f"{file}.bak"),
        lambda: Path("out/notes.docx").write_text("mine"),
    ],
)
def test_a_folder_with_other_data_is_refused_before_any_row_is_asked_for(add):
    om.dataset(SALES).write("out", partition_by="town")
    add()
    before, tables = stamps(), iter([SALES[:1]])
    with pytest.raises(om.InputError, match="not one of its partitions"):
        write_tables(tables, SALES.schema, "out", partition_by="town")
    assert stamps() == before
    assert list(tables)


@pytest.mark.parametrize(
    ("columns", "partition_by", "message"),
    [
        ({"k": [1]}, "x", "no column 'x'"),
        ({"k": [1]}, [], "distinct names"),
        ({"k": [1]}, ["k", "k"], "distinct names"),
        ({"k": [1]}, 3, "distinct names"),
        ({"k": [1]}, ["k", "n"], "every column"),
        ({"k": [[1]]}, "k", "cannot name a folder"),
        ({"k": [b"x"]}, "k", "cannot name a folder"),
        ({"k": ["x" * 254]}, "k", "too long"),
        ({"../k": [1]}, "../k", "Rename"),
        ({"_k": [1]}, "_k", "Rename"),
    ],
)
def test_refusals(columns, partition_by, message):
    with pytest.raises(om.InputError, match=message):
        om.dataset({"n": [0], **columns}).write("out", partition_by=partition_by)
    assert not Path("out").exists()


def test_a_file_is_no_folder():
    om.dataset(SALES).write("out.parquet")
    with pytest.raises(om.InputError, match="need a folder"):
        om.dataset(SALES).write("out.parquet", partition_by="town")


def test_values_that_differ_by_case_are_refused_where_folders_do_not(monkeypatch):
    monkeypatch.setattr(staging._LocalFolder, "_ignores_case", lambda self: True)
    with pytest.raises(om.InputError, match="cannot tell k=a from k=A"):
        om.dataset({"n": [1, 2], "k": ["a", "A"]}).write("out", partition_by="k")


def test_a_row_that_cannot_be_written_leaves_every_partition_as_it_was():
    om.dataset({"k": [1, 2], "text": ["a", "b"]}).write("out.csv", partition_by="k")
    before = stamps("out.csv")
    with pytest.raises(om.InputError, match="ascii cannot hold"):
        om.dataset({"k": [1, 2], "text": ["new", "é"]}).write("out.csv", partition_by="k", encoding="ascii")
    assert stamps("out.csv") == before


def test_a_killed_write_leaves_whole_files_and_the_next_one_clears_up(script):
    om.dataset({"n": [1, 2], "k": [1, 2]}).write("out", partition_by="k")
    source = """
        import os, shutil, oncemap as om
        def copy_half(source, target):
            open(target, "wb").write(open(source, "rb").read()[:50])
            os._exit(9)
        shutil.copyfile = copy_half
        om.dataset({"n": [3, 4], "k": [1, 2]}).write("out", partition_by="k")
    """
    assert script(source, check=False).returncode == 9
    assert rows() == [{"n": 1, "k": 1}, {"n": 2, "k": 2}]
    om.dataset({"n": [4], "k": [2]}).write("out", partition_by="k")
    assert os.listdir("out") == ["k=2"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_many_partitions_need_few_descriptors_and_little_memory(script):
    source = """
        import resource, numpy as np, pyarrow as pa
        from oncemap.adapters.files import sorting
        from oncemap.adapters.files.writing import write_tables
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        sorting._HELD_BYTES = 2 << 20
        def table(_):
            return pa.table({"k": np.arange(1000) % 200, "text": pa.repeat("x" * 1000, 1000)})
        write_tables(map(table, range(30)), table(0).schema, "out", partition_by="k")
        print(pa.default_memory_pool().max_memory())
    """
    assert int(script(source).stdout) < 12 << 20
    assert len(stamps()) == 200
    assert pyarrow.dataset.dataset("out").count_rows() == 30_000
