import os
import time
import uuid
from pathlib import Path

import fsspec
import pytest
import xxhash
from fsspec.implementations.memory import MemoryFileSystem

import oncemap as om
from oncemap.adapters.files import find


@pytest.fixture(params=["local", "url"])
def tree(request, tmp_path):
    """Make files that each hold their own name, and return the folder."""
    root = (tmp_path / "my data [1]").as_posix() if request.param == "local" else f"memory://{uuid.uuid4().hex}/d [1]"
    system, key = fsspec.core.url_to_fs(root)

    def make(*names):
        for name in names:
            system.makedirs(f"{key}/{name}".rpartition("/")[0], exist_ok=True)
            with system.open(f"{key}/{name}", "wb") as file:
                file.write(f"name\n{name}\n".encode())
        return root

    return make


def names(paths, **options):
    return om.read(paths, **options).to_arrow()["name"].to_pylist()


def test_a_folder_is_sorted_and_passes_over_clutter(tree):
    data = ["B.CSV", "_a.csv", "b.tsv", "sub/a.csv"]
    clutter = ["_SUCCESS", ".a.csv.crc", ".git/x.csv", "__MACOSX/b.csv", "README.md", "LICENSE.txt", "~$b.csv"]
    assert names(tree(*reversed(data), *clutter)) == data


def test_globs_and_lists(tree):
    root = tree("a1.csv", "a[1].csv", "b.csv", "x/y/c.csv", "x/.d.csv")
    assert names(f"{root}/a[1].csv") == ["a[1].csv"]
    assert names(f"{root}/[ab]?.csv") == ["a1.csv"]
    assert names(f"{root}/**/*.csv") == ["a1.csv", "a[1].csv", "b.csv", "x/y/c.csv"]
    assert names(f"{root}/x*") == ["x/y/c.csv"]
    assert names([f"{root}/b.csv", f"{root}/a1.csv", f"{root}/b.csv"]) == ["b.csv", "a1.csv", "b.csv"]


def test_data_is_never_left_out(tree):
    root = tree("a.csv", "_b.dat")
    with pytest.raises(om.InputError, match=r"different kinds: _b\.dat, a\.csv"):
        om.read(root)
    assert names(root, format="csv") == ["_b.dat", "a.csv"]
    assert len(find(tree("a.txt", "notice.txt") + "/*.txt")) == 2


def test_partition_folders_become_columns(tree):
    root = tree("year=2024/zip=01234/a.csv", "year=2025/zip=a%2Fb/a.csv")
    columns = om.read(root).to_arrow().to_pydict()
    assert (columns["year"], columns["zip"]) == ([2024, 2025], ["01234", "a/b"])


def test_a_renamed_partition_is_noticed(save):
    save("d/year=1/a.csv", "a\n1\n")
    assert om.read("d").to_arrow()["year"].to_pylist() == [1]
    os.rename("d/year=1", "d/year=2")
    assert om.read("d").to_arrow()["year"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/none.csv", "no such file"),
        ("/*.json", "no file matches"),
        ("/a.xyz", "Pass format="),
        ("/e", "no data files"),
    ],
)
def test_nothing_to_read(tree, path, said):
    with pytest.raises(om.InputError, match=said):
        om.read(tree("a.xyz", "e/_SUCCESS") + path)


@pytest.mark.parametrize("paths", [[], "", 3, [{"a": 1}], {"train": "a.csv"}, "nosuchprotocol://a.csv"])
def test_not_paths(paths):
    with pytest.raises(om.InputError):
        om.read(paths)


def test_paths_of_every_spelling(save):
    path = Path(save("a b.csv", "name\nx\n")).absolute()
    assert [source.path for source in find([path, path.as_uri(), "a b.csv"])] == [str(path), str(path), "a b.csv"]
    assert find(path)[0].digest() == xxhash.xxh3_128_hexdigest(b"name\nx\n")


def test_an_archive(save):
    import zipfile

    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("d/a.csv", "name\nx\n")
        archive.writestr("d/b.csv", "name\ny\n")
    assert names("zip://d/*.csv::a.zip") == ["x", "y"]
    assert [source.path for source in find("zip://d::a.zip")] == ["zip://d/a.csv::a.zip", "zip://d/b.csv::a.zip"]


@pytest.mark.parametrize("pause", [0, 0.1])
def test_a_rewrite_with_the_same_size_and_mtime_is_noticed(save, pause):
    before = os.stat(save("a.csv", "name\nold\n"))
    time.sleep(pause)  # Long enough, on most file systems, for the stat to be trusted.
    assert names("a.csv") == ["old"]
    os.utime(save("a.csv", "name\nnew\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(pause)
    assert names("a.csv") == ["new"]


@pytest.mark.parametrize("method", ["info", "open", "put_file"])
def test_a_backends_error_is_shown_without_its_options(monkeypatch, method):
    def refuse(*args, **options):
        raise ValueError("bad token hunter22")

    url, options = f"memory://{uuid.uuid4().hex}.csv", {"token": "hunter22"}
    fsspec.filesystem("memory").pipe_file(url, b"a\n")
    monkeypatch.setattr(MemoryFileSystem, method, refuse)
    with pytest.raises(om.InputError, match=r"bad token \*\*\*\."):
        om.read(url, storage_options=options).write(url, storage_options=options)


def test_finding_a_local_file_imports_nothing_heavy(save, script):
    save("d/a.csv", "a\n")
    source = """
        import sys
        from oncemap.inputs.finding import data_files, place_of
        [file.digest() for name in ("d", "d/*.csv", "d/a.csv") for file in data_files(place_of(name))]
        print([name for name in ("fsspec", "pyarrow", "numpy") if name in sys.modules])
    """
    assert script(source).stdout.strip() == "[]"
