"""Make the cache in format1/, which every later release must open and hit.

Run it on Python 3.11 with release 0.1.0 installed: python tests/cache/make_fixture.py
The tests run `work` again, so an edit to a function here needs a new fixture.
"""

import json
import os
import pickle
import shutil
import tempfile
from pathlib import Path

import oncemap as om

HERE = Path(__file__).resolve().parent
PICKLED_ROOT = "/cache"
FILES = {
    "reviews.csv": "text,stars\n" + "".join(f"review {n},{n % 5 + 1}\n" for n in range(6)),
    "shops/year=2024/a.csv": "shop\nnorth\n",
    "shops/year=2025/a.csv": "shop\nsouth\n",
    "rules/stop.txt": "review\n",
    "rules/more/extra.txt": "the\n",
}
called = []


def describe(row):
    called.append("describe")
    return {"length": len(row["text"]), "words": row["text"].split()}


def shout(batch):
    called.append("shout")
    return {"loud": [text.upper() for text in batch["text"]]}


def liked(row):
    called.append("liked")
    return row["stars"] > 2


def inverse(row):
    return {"inverse": 1 / (row["stars"] - 1)}


def size(row):
    called.append("size")
    return {"size": os.path.getsize(row["path"])}


def stopped(row):
    called.append("stopped")
    return {"stopped": row["text"].startswith(Path("rules/stop.txt").read_text().strip())}


def totals(table):
    called.append("totals")
    return {"rows": len(table), "table": table.to_arrow()}


def shops(folder, cache):
    called.append("shops")
    texts = [path.read_text() for path in sorted(Path(folder).glob("*/*.csv"))]
    return om.dataset({"text": texts}, cache=cache)["text"]


def numbers():
    called.append("numbers")
    for number in range(3):
        yield {"number": number}


class Squares:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        called.append("Squares")
        return index * index


def work(root):
    """One entry of each kind, each compression, and each way of naming a file. It gives what came of them."""
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())
    cache = om.Cache(root)
    reviews = om.read("reviews.csv", cache=cache)
    described = om.dataset(reviews, cache=om.Cache(root, compression="zstd")).map(describe)
    om.dataset({"blob": [b"\x00\xff", None]}, cache=om.Cache(root, compression="lz4"))
    cache.pin(kept := described.filter(liked))
    assert described.select([5, 0, 3]).digest
    reviews.map(inverse, on_error="skip")
    paths = om.dataset({"path": ["rules/stop.txt", "reviews.csv"]}, cache=cache)
    return [
        kept[:],
        described.select([4, 1]).map(describe)[:],
        reviews.map(shout, batched=True, batch_size=4)[:],
        reviews.map(shout, batched=True, reuse="row")[:],
        reviews.map(stopped, depends_on=["rules", "rules/**", "*.csv"])[:],
        paths.map(size, file_columns="path")[:],
        om.read("shops", cache=cache)[:],
        om.memoize(cache=cache)(totals)(reviews)["rows"],
        om.memoize(cache=cache)(shops)("shops", cache),
        list(om.snapshot(numbers, cache=cache)),
        list(om.snapshot(Squares(), cache=cache)),
    ]


def listing(cache):
    return [
        {**{name: getattr(entry, name) for name in ("id", "kind", "name", "digest", "rows", "pinned")}, "data": data}
        for entry in sorted(cache.entries())
        for data in [entry.digest and repr(om.load(entry.digest, cache=cache).to_arrow().to_pydict())]
    ]


def with_root(pickled, old, new):
    """A pickle of protocol 2 that points into another folder."""

    def field(path):
        return len(path.encode()).to_bytes(4, "little") + path.encode()

    pickled = pickled.replace(field(f"{old}/v1"), field(os.path.join(new, "v1")))
    return pickled.replace(field(old), field(new))


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        cache = om.Cache("cache")
        expected = {"results": work("cache"), "entries": listing(cache)}
        pickled = pickle.dumps(om.load(cache.find("liked").digest, cache=cache), protocol=2)
        shutil.rmtree(HERE / "format1", ignore_errors=True)
        # The cache's own .gitignore would hide it from git.
        shutil.copytree("cache", HERE / "format1", ignore=shutil.ignore_patterns(".gitignore", "holds", "locks", "tmp"))
        os.chdir(HERE)
    (HERE / "format1.json").write_text(json.dumps(expected, indent=1) + "\n")
    (HERE / "format1.pickle").write_bytes(with_root(pickled, cache.url, PICKLED_ROOT))


if __name__ == "__main__":
    main()
