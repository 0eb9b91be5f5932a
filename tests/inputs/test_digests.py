"""Digests of files, and `depends_on`."""

import os
import time

import fsspec
import pytest

from oncemap import InputError, key
from oncemap.inputs import local
from oncemap.inputs.finding import place_of


def file_digest(path):
    return place_of(os.fspath(path)).digest()


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data" / "deep").mkdir(parents=True)
    for name in ("a.txt", "deep/b.txt", "c.csv"):
        (tmp_path / "data" / name).write_text(name)
    return tmp_path / "data"


def test_a_digest_follows_content_and_not_place(data):
    before = file_digest(data)
    moved = data.rename(data.with_name("moved"))
    assert file_digest(moved) == before == file_digest(moved.as_uri())
    (moved / "a.txt").rename(moved / "z.txt")
    assert file_digest(moved) != before


def test_a_rewrite_that_keeps_size_and_mtime_is_seen(data):
    path, digests = data / "a.txt", set()
    for number in range(100):
        path.write_text(f"{number:03}")
        os.utime(path, ns=(0, 0))
        digests.add(file_digest(path))
    assert len(digests) == 100


def test_only_a_settled_file_is_remembered(data, monkeypatch):
    path, reads, read = data / "a.txt", [], local.read_digest
    monkeypatch.setattr(local, "read_digest", lambda *args: reads.append(1) or read(*args))
    for age, expected in ((0, 2), (10**10, 3)):
        monkeypatch.setattr(time, "time_ns", lambda age=age: path.stat().st_ctime_ns + age)
        assert file_digest(path) == file_digest(path)
        assert len(reads) == expected


def test_a_link_back_to_a_folder_ends(data):
    before = file_digest(data)
    (data / "deep" / "loop").symlink_to(data)
    assert file_digest(data) == before


@pytest.mark.parametrize("name", ["absent.txt", "memory://absent/file"])
def test_a_missing_file(name):
    with pytest.raises(FileNotFoundError):
        file_digest(name)
    for entry in (name, name + "*"):
        with pytest.raises(InputError, match=r"depends_on names .*absent"):
            key(len, depends_on=entry)


@pytest.mark.parametrize("entry", ["data/deep/b.txt", "data", "data/**/*.txt"])
def test_depends_on(data, entry):
    before = key(len, depends_on=entry)
    assert before == key(len, depends_on=[data.parent / entry]) != key(len)
    (data / "deep" / "b.txt").write_text("other")
    assert key(len, depends_on=entry) != before


def test_a_glob_sees_new_matches_only(data):
    before = key(len, depends_on="data/*.txt")
    (data / "c.csv").write_text("other")
    assert key(len, depends_on="data/*.txt") == before
    (data / "new.txt").touch()
    assert key(len, depends_on="data/*.txt") != before


@pytest.mark.parametrize("suffix", ["/deep/b.txt", "", "/*/*.txt"])
def test_a_url_counts_as_the_same_files_on_disk(data, suffix):
    memory = fsspec.filesystem("memory")
    memory.put(str(data), f"/{data.parent.name}", recursive=True)
    url = f"memory://{data.parent.name}{suffix}"
    assert key(len, depends_on=url) == key(len, depends_on=f"data{suffix}")
    memory.pipe(f"/{data.parent.name}/deep/b.txt", b"other")
    assert key(len, depends_on=url) != key(len, depends_on=f"data{suffix}")
    memory.rm(f"/{data.parent.name}", recursive=True)
