"""How a map's cost grows: python benchmarks/scale.py [CASE...]. Memory and reads are measured through Linux's /proc."""

import multiprocessing
import re
import resource
import statistics
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from timing import main

import oncemap as om


def count_words(row):
    return {"words": len(row["text"].split())}


def table(start, rows, width):
    ids = pa.array(np.arange(start, start + rows))
    return pa.table(
        {"id": ids, "text": pc.utf8_rpad(pc.binary_join_element_wise(ids.cast(pa.string()), "a b", " "), width, "c")}
    )


def store(rows, width, cache):
    step = 2**24 // width
    tables = (table(start, min(step, rows - start), width) for start in range(0, rows, step))
    batches = (batch for one in tables for batch in one.to_batches())
    return om.dataset(pa.RecordBatchReader.from_batches(table(0, 1, 1).schema, batches), cache=cache).digest


def fresh(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def proc(name, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/self/{name}").read_text())[1])


def cold(digest, cache):
    om.dataset(table(0, 10, 10), cache=cache).map(count_words, progress=False, version="warm the imports")
    data, peak, done = om.load(digest, cache=cache), [0], threading.Event()

    def watch():
        while not done.wait(0.01):
            peak[0] = max(peak[0], proc("status", "RssAnon") * 1024)

    threading.Thread(target=watch).start()
    seconds = data.map(count_words, progress=False).run.seconds
    done.set()
    return seconds, peak[0]


def hit(digest, cache):
    om.dataset(table(0, 10, 10), cache=cache).map(count_words, progress=False, version="warm the imports")
    data, read, faults = om.load(digest, cache=cache), proc("io", "rchar"), resource.getrusage(0).ru_minflt
    run = data.map(count_words, progress=False).run
    read, faults = proc("io", "rchar") - read, resource.getrusage(0).ru_minflt - faults
    return run.seconds, read, Path("/proc/self/maps").read_text().count(cache), faults


def growth():
    times = {}
    for rows, width in ((1_000_000, 100), (10_000_000, 100), (200_000, 20_000)):
        runs = []
        for _ in range(3 if width == 100 else 1):
            with tempfile.TemporaryDirectory() as cache:
                runs.append(fresh(cold, digest := fresh(store, rows, width, cache), cache))
                again = fresh(hit, digest, cache)
        times[rows], peak = statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)
        print(f"{rows:,} rows of {width:,} bytes: {times[rows]:.2f} s", end=", ")
        print(f"{peak / 1e6:.0f} MB of anonymous memory against a bound of {400 + 64 * rows / 1e6:.0f} MB")
        print("  a hit: {:.4f} s, {:,} bytes read, {} files mapped, {} page faults".format(*again))
    print(f"ten times the rows take {times[10_000_000] / times[1_000_000]:.1f}x the time")


def scan(digest, cache):
    started = time.perf_counter()
    data = om.load(digest, cache=cache)
    total = pc.sum(data.to_arrow()["words"]).as_py()
    table_read = time.perf_counter()
    assert total == sum(row["words"] for row in data)
    return table_read - started, time.perf_counter() - table_read


def increments():
    rows, step = 200_000, 100
    with tempfile.TemporaryDirectory() as grown, tempfile.TemporaryDirectory() as new:
        for count in range(rows, rows + 50 * step + 1, step):
            result = om.dataset(table(0, count, 100), cache=grown).map(count_words, progress=False)
        whole = om.dataset(table(0, count, 100), cache=new).map(count_words, progress=False)
        times = [[fresh(scan, one.digest, cache) for one, cache in ((result, grown), (whole, new))] for _ in range(7)]
    for name, (after, before) in zip(("as a table", "row by row"), np.median(times, axis=0).T, strict=True):
        print(f"reading {name} after 50 increments: {after:.4f} s, fresh {before:.4f} s: {after / before:.2f}x")


if __name__ == "__main__":
    main([growth, increments])
