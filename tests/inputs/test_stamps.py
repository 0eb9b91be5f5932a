"""A file is read again only if it may have changed, however it was named and whichever process asks."""

import os
import sys
import time
from pathlib import Path

import pytest

import oncemap as om

JOB = """
    import sys
    import oncemap as om

    def bytes_read():
        return int(open("/proc/self/io").read().split()[1])

    def one(row):
        return {"y": 1}

    def reads(row):
        return {"y": len(open("big.txt").read())}

    def size(path):
        return len(open(path).read())

    def watched():
        return sum(len(open("many/" + name).read()) for name in sorted(__import__("os").listdir("many")))

    data = om.dataset({"path": [f"many/{number}.txt" for number in range(400)]})
    ways = {
        "read": lambda: om.read("big.txt"),
        "depends_on": lambda: data.map(one, depends_on="big.txt"),
        "a folder": lambda: data.map(one, depends_on="many"),
        "file_columns": lambda: data.map(one, file_columns="path"),
        "a constant": lambda: data.select([0]).map(reads),
        "key": lambda: om.key(one, depends_on="big.txt"),
        "an argument": lambda: om.memoize(size)("big.txt"),
        "watched": om.memoize(watched),
    }
    om.memoize(one)(1), data.map(one, refresh=True)  # so that imports are done
    before = bytes_read()
    ways[sys.argv[1]]()
    print(bytes_read() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts through /proc")
@pytest.mark.parametrize(
    "way", ["read", "depends_on", "a folder", "file_columns", "a constant", "key", "an argument", "watched"]
)
def test_a_hit_in_a_new_process_reads_no_file(way, script):
    Path("big.txt").write_text(("x" * 999 + "\n") * 8000)
    os.mkdir("many")
    for number in range(400):
        Path(f"many/{number}.txt").write_text(f"{number:20000}")
    time.sleep(0.1 if os.stat("many").st_ctime_ns % 10**7 else 2.1)  # a new file has no stamp
    cold, hit = (int(script(JOB, way).stdout) for _ in range(2))
    assert hit < 2_000_000 < 8_000_000 <= cold


def test_a_stat_is_taken_from_the_open_file(monkeypatch):
    """NFS may answer a plain stat from its cache."""
    Path("a.csv").write_text("x\n1\n")
    time.sleep(0.1)
    cached, stat = os.stat("a.csv"), os.stat
    monkeypatch.setattr(os, "stat", lambda path, **options: cached if path == "a.csv" else stat(path, **options))
    before = om.read("a.csv")["x"], om.key(len, depends_on="a.csv")
    Path("a.csv").write_text("x\n2\n")
    time.sleep(0.1)
    assert (before[0], om.read("a.csv")["x"]) == ([1], [2])
    assert om.key(len, depends_on="a.csv") != before[1]


def test_a_key_creates_no_cache_for_small_files(cache_dir):
    Path("a").write_text("a")
    time.sleep(0.1)
    om.key(len, depends_on="a")
    assert not cache_dir.exists()
