"""Make the cache in format1_0_2/, with the kinds of record that release 0.2.0 added to format 1.

Run it on Python 3.11 with release 0.2.0 installed: python tests/cache/make_fixture_0_2.py
The tests run `work` again, so an edit to a function here needs a new fixture.
"""

import dataclasses
import enum
import json
import os
import runpy
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa

import oncemap as om

HERE = Path(__file__).resolve().parent
FILES = {
    "notes/a.txt": "one two",
    "notes/b.txt": "three",
    "days/1.jsonl": '{"n": 1}\n{"n": 2}\n',
    "days/2.jsonl": '{"n": 3}\n',
}
ENOUGH_FOR_BITS = 70_000
ENOUGH_FOR_A_SUMMARY = 15
called = []


def watched(row):
    called.append("watched")
    with open(row["path"]) as file:
        return {"words": len(file.read().split())}


def widening(row):
    called.append("widening")
    return {"value": [1, 2.5, None][row["n"] - 1], "extra": {"k" * row["n"]: row["n"]}}


def kept(batch):
    called.append("kept")
    return batch["flag"]


def doubled(row):
    called.append("doubled")
    return {"twice": 2 * row["n"]}


def doubled_after_an_edit(row):
    called.append("doubled_after_an_edit")
    return {"twice": row["n"] + row["n"]}


def negated(row):
    called.append("negated")
    return {"minus": -row["n"]}


class Size(enum.Enum):
    SMALL = 1


@dataclasses.dataclass
class Order:
    count: int
    size: Size


def square(number):
    called.append("square")
    return number * number


def order(count):
    called.append("order")
    return Order(count, Size.SMALL)


def pickled(count):
    called.append("pickled")
    return slice(count)


def work(root):
    """It gives what came of each step."""
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode())
    cache = om.Cache(root)
    days = om.read("days", cache=cache)
    flags = pa.table({"flag": [False] + [True] * ENOUGH_FOR_BITS})
    growing = [om.dataset({"n": [n]}, cache=cache).map(doubled) for n in range(ENOUGH_FOR_A_SUMMARY)]
    if "doubled" in called:
        cache.accept(doubled, doubled_after_an_edit)
    return [
        om.dataset({"path": ["notes/a.txt", "notes/b.txt"]}, cache=cache).map(watched)[:],
        days.map(widening, schema={"extra": "json"})[:],
        days.select([0]).map(widening, schema={"extra": "json"})[:],
        len(om.dataset(flags, cache=cache).filter(kept, batched=True, batch_size=len(flags))),
        [data["twice"] for data in growing],
        days.map(doubled_after_an_edit)[:],
        list(om.stream("days", cache=cache).map(negated)),
        om.memoize(cache=cache)(square)(7),
        om.memoize(cache=cache)(order)(2),
        om.memoize(cache=cache, pickle=True)(pickled)(3),
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["HOME"] = folder  # records name it
        results = repr(work("cache"))
        listing = runpy.run_path(str(HERE / "make_fixture.py"))["listing"]
        entries = [entry | {"data": entry["data"] and entry["data"][:200]} for entry in listing(om.Cache("cache"))]
        shutil.rmtree(HERE / "format1_0_2", ignore_errors=True)
        working_files = shutil.ignore_patterns(".gitignore", "holds", "locks", "tmp")
        shutil.copytree("cache", HERE / "format1_0_2", ignore=working_files)
        os.chdir(HERE)
    (HERE / "format1_0_2.json").write_text(json.dumps({"results": results, "entries": entries}, indent=1) + "\n")


if __name__ == "__main__":
    main()
