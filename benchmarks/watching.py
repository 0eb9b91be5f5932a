"""What watching costs a map that opens a small file for each row.

python benchmarks/watching.py [text | records | image | hit]
"""

import json
import os
import tempfile
import time
from contextlib import contextmanager

import pyarrow as pa
from timing import main, race, show

import oncemap as om

RECORD = {"id": 7, "words": [{"text": f"word{place}", "start": place / 3} for place in range(40)]}


@contextmanager
def files(count, suffix, content):
    with tempfile.TemporaryDirectory() as folder:
        paths = [os.path.join(folder, f"{number}.{suffix}") for number in range(count)]
        for path in paths:
            with open(path, "wb") as file:
                file.write(content)
        time.sleep(0.1)  # the stamp of a file that is still warm is not trusted
        yield paths


def first_run(title, function, paths):
    def ours(folder):
        data = om.dataset({"path": paths}, cache=folder)
        return lambda: data.map(function, progress=False)

    def bare(folder):
        table = pa.table({"path": paths})

        def loop():
            with pa.ipc.new_stream(str(folder / "out.arrow"), pa.schema([("size", pa.int64())])) as out:
                for batch in table.to_batches(1000):
                    out.write_table(pa.Table.from_pylist([function(row) for row in batch.to_pylist()]))

        return loop

    show(f"{title}, {len(paths):,} files", race({"oncemap": ours, "bare loop": bare}))


def count_words(row):
    with open(row["path"]) as file:
        return {"size": len(file.read().split())}


def text():
    with files(30_000, "txt", b"a few words " * 40) as paths:
        first_run("Count the words in 480 bytes", count_words, paths)


def parse(row):
    with open(row["path"]) as file:
        return {"size": len(json.load(file)["words"])}


def records():
    with files(30_000, "json", json.dumps(RECORD).encode()) as paths:
        first_run("Parse 2 kB of JSON", parse, paths)


def image():
    import io

    from PIL import Image

    def brightest(row):
        with Image.open(row["path"]) as picture:
            return {"size": picture.convert("L").getextrema()[1]}

    Image.effect_noise((64, 64), 50).convert("RGB").save(content := io.BytesIO(), "JPEG")
    with files(10_000, "jpg", content.getvalue()) as paths:
        first_run("Decode a JPEG of 64 by 64", brightest, paths)


def hit():
    def opens_and_stats():
        for path in paths:
            with open(path, "rb") as file:
                os.fstat(file.fileno())

    def with_descriptors():
        for path in paths:
            os.fstat(descriptor := os.open(path, os.O_RDONLY))
            os.close(descriptor)

    with files(100_000, "txt", b"a few words") as paths, tempfile.TemporaryDirectory() as cache:
        data = om.dataset({"path": paths}, cache=cache)
        data.map(count_words, progress=False)
        rivals = {
            "oncemap": lambda folder: lambda: data.map(count_words, max_calls=0, progress=False),
            "open and fstat": lambda folder: opens_and_stats,
            "os.open and fstat": lambda folder: with_descriptors,
        }
        show("A hit over 100,000 files", race(rivals))


if __name__ == "__main__":
    main([text, records, image, hit])
