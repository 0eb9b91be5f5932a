"""What the store costs: a small hit and miss, many shards, many entries, and the requests of a hit on S3.

    python benchmarks/store.py [--quick]

The S3 part needs s3fs and `minio` on PATH, and starts a server of its own on 127.0.0.1.
"""

import contextlib
import gc
import importlib.util
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import oncemap as om
from oncemap.cache import entries, ingest
from oncemap.cache.manifest import Manifest
from oncemap.cache.rows import Rows

SCALE = 10 if "--quick" in sys.argv else 1


def double(batch):
    return {"y": np.asarray(batch["x"]) * 2}


def doubled(data, version=None):
    return data.map(double, batched=True, batch_size=10_000, batch_format="numpy", progress=False, version=version)


def timed(function, *args, **options):
    started = time.perf_counter()
    return function(*args, **options), time.perf_counter() - started


def small_runs():
    for name, cache in (("no bound", om.Cache("small")), ("under max_size", om.Cache("bounded", max_size="10GB"))):
        inputs = {str(number): om.dataset({"x": [number]}, cache=cache) for number in range(200)}
        miss, hit = (statistics.median(timed(doubled, inputs[one], one)[1] for one in inputs) for _ in range(2))
        print(f"one-row map, {name}: miss {miss * 1e3:.1f} ms, hit {hit * 1e3:.1f} ms")


def many_shards(count, rows):
    store, process = om.Cache(f"shards-{rows}")._open(), psutil.Process()
    tables = (pa.table({"x": np.full(rows, number)}) for number in range(count))
    manifest = Manifest.over(store, pa.schema({"x": pa.int64()}), Rows.whole([store.put(table) for table in tables]))
    entries.publish(store, manifest)
    data, opening = timed(om.load, manifest.digest, cache=f"shards-{rows}")
    total = maps = descriptors = 0
    started = time.perf_counter()
    for number, batch in enumerate(data.iter_batches(max(1000, rows), batch_format="numpy")):
        total += int(batch["x"].sum())
        if number % 50 == 0 and sys.platform == "linux":
            maps = max(maps, Path("/proc/self/maps").read_text().count("\n"))
            descriptors = max(descriptors, process.num_fds())
    assert total == rows * count * (count - 1) // 2
    print(
        f"{count:,} shards of {manifest.refs[0].size:,} bytes: load {opening:.2f} s, iterate"
        f" {time.perf_counter() - started:.1f} s, at most {maps:,} memory maps and {descriptors} descriptors"
    )
    shutil.rmtree(f"shards-{rows}")


def many_entries(count):
    cache = om.Cache(f"entries-{count}")
    for number in range(count):
        om.dataset(pa.table({"x": [number]}), cache=cache)
    gc.collect()
    actions = {"list": cache.entries, "verify": cache.verify, "collect": lambda: cache.collect(max_size=0).entries}
    for name, action in actions.items():
        started = time.process_time()  # beside the clock, since some disks take milliseconds to delete a file
        found, seconds = timed(action)
        each = (time.process_time() - started) / count
        assert len(found) == (0 if name == "verify" else count)
        print(f"{count:,} entries, {name}: {seconds:.2f} s, {each * 1e6:.0f} us of CPU an entry")


@contextlib.contextmanager
def minio():
    import s3fs

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = {"key": "benchmark", "secret": "benchmark", "endpoint_url": f"http://{address}"}
    settings = {"MINIO_ROOT_USER": "benchmark", "MINIO_ROOT_PASSWORD": "benchmark", "HOME": os.getcwd()}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command, quiet = ["minio", "server", "minio", "--address", address], subprocess.DEVNULL
    server = subprocess.Popen(command, env=os.environ | settings, stdout=quiet, stderr=quiet)
    try:
        while server.poll() is None:
            time.sleep(0.5)
            with contextlib.suppress(Exception):
                s3fs.S3FileSystem(**options).mkdir("benchmark")
                break
        yield options
    finally:
        server.kill()
        server.wait()


def s3_hits():
    if not shutil.which("minio") or not importlib.util.find_spec("s3fs"):
        return print("S3: skipped, since s3fs or minio is missing")
    from aiobotocore.client import AioBaseClient

    requests, call = Counter(), AioBaseClient._make_api_call

    async def counted(self, operation, parameters):
        requests[operation] += 1
        return await call(self, operation, parameters)

    AioBaseClient._make_api_call = counted
    ingest.SHARD_BYTES = 2**20  # many shards from little data
    sizes = [1000, 1_000_000 // SCALE, 10_000_000 // SCALE]
    for rows in sizes:
        pq.write_table(pa.table({"x": np.arange(rows)}), f"{rows}.parquet")
    with minio() as options:
        time.sleep(3)  # a file that has only just changed gets no stamp
        for rows in sizes:
            url = f"s3://benchmark/{rows}"
            doubled(om.read(f"{rows}.parquet", cache=om.Cache(url, storage_options=options, local="first")))
            requests.clear()
            data = om.read(f"{rows}.parquet", cache=om.Cache(url, storage_options=options, local="second"))
            reading = requests.total()
            result, seconds = timed(doubled, data)
            assert result.run.rows_computed == 0
            print(
                f"S3 hit, {rows:,} rows in {len(result._manifest.refs)} shards: read {reading} requests,"
                f" map {requests.total() - reading} requests and {seconds * 1e3:.0f} ms"
            )


if __name__ == "__main__":
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        small_runs()
        many_shards(100_000 // SCALE, 1)
        many_shards(5000 // SCALE, 2**15)
        many_entries(1000 // SCALE)
        many_entries(10_000 // SCALE)
        s3_hits()
