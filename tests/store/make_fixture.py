"""Make the cache in format1/, which every later release must go on reading: python tests/store/make_fixture.py"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import oncemap as om

HERE = Path(__file__).resolve().parent


def describe(row):
    return {"length": len(row["text"]), "words": row["text"].split()}


def liked(row):
    return row["stars"] > 2


def inverse(row):
    return {"inverse": 1 / (row["stars"] - 1)}


def totals(table):
    return {"rows": len(table), "table": table.to_arrow()}


def numbers():
    for number in range(3):
        yield {"number": number}


def fill(root):
    """One entry of each kind, and each compression."""
    Path("reviews.csv").write_text("text,stars\n" + "".join(f"review {n},{n % 5 + 1}\n" for n in range(6)))
    os.utime("reviews.csv", (0, 0))
    cache = om.Cache(root)
    reviews = om.read("reviews.csv", cache=cache)
    described = om.dataset(reviews, cache=om.Cache(root, compression="zstd")).map(describe)
    om.dataset({"blob": [b"\x00\xff", None]}, cache=om.Cache(root, compression="lz4"))
    cache.pin(described.filter(liked))
    assert described.select([5, 0, 3]).digest
    reviews.map(inverse, on_error="skip")
    om.memoize(cache=cache)(totals)(reviews)
    list(om.snapshot(numbers, cache=cache))
    return [
        {**{name: getattr(entry, name) for name in ("id", "kind", "name", "digest", "rows", "pinned")}, "data": data}
        for entry in sorted(cache.entries())
        for data in [entry.digest and repr(om.load(entry.digest, cache=cache).to_arrow().to_pydict())]
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        listing = fill("cache")
        shutil.rmtree(HERE / "format1", ignore_errors=True)
        # The cache's own .gitignore would hide it from git.
        shutil.copytree("cache", HERE / "format1", ignore=shutil.ignore_patterns(".gitignore", "holds", "locks", "tmp"))
        os.chdir(HERE)
    (HERE / "format1.json").write_text(json.dumps(listing, indent=1) + "\n")


if __name__ == "__main__":
    main()
