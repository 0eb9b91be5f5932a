"""Caches at URLs, against a real S3 server. A machine is a process or a Cache with a local tier of its own."""

import gc
import itertools
import json
import os
import pickle
import random
import subprocess
import sys
import textwrap
import traceback
from pathlib import Path

import pytest

import oncemap as om
from oncemap.cache import ingest
from oncemap.cache.store.objects import open_tables
from oncemap.engine.map import collector

ROWS = 400
DOUBLED = [2 * x for x in range(ROWS)]


def double(row):
    return {"y": row["x"] * 2}


def table(rows):
    Path(name := f"{rows}.csv").write_text("x\n" + "".join(f"{x}\n" for x in range(rows)))
    return name


@pytest.fixture
def url():
    return f"s3://team/{os.urandom(4).hex()}[a]"  # fsspec reads brackets as a glob, given the chance


@pytest.fixture
def machine(server, url, tmp_path):
    numbers = itertools.count()
    return lambda **options: om.Cache(
        url, storage_options=server.options, local=tmp_path / f"machine-{next(numbers)}", **options
    )


@pytest.fixture
def stored(server, url):
    """The keys under a folder of the cache."""
    return lambda folder: sorted(server.system().find(f"{url}/v1/{folder}"))


@pytest.fixture
def requests(server, monkeypatch):
    """The operation and key of each request to the server from now on."""
    from aiobotocore.client import AioBaseClient

    made, call = [], AioBaseClient._make_api_call

    async def counted(self, operation, parameters):
        made.append((operation, parameters.get("Key") or parameters.get("Prefix")))
        return await call(self, operation, parameters)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", counted)
    return made


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(ingest, "SHARD_BYTES", 900)


def copies(cache):
    return sorted(Path(cache._local).rglob("objects/*/*.arrow"))


def test_a_second_machine_hits_and_downloads_only_what_it_reads(machine, stored, small_shards):
    source = table(ROWS)
    om.read(source, cache=machine()).map(double)
    hit = om.read(source, cache=(second := machine())).map(double)
    assert (hit.run.rows_computed, copies(second)) == (0, [])
    assert hit.select_columns("x")[ROWS - 1] == {"x": ROWS - 1}
    assert len(copies(second)) == 1 < len(stored("objects")) - 3
    assert hit["y"] == DOUBLED


def test_a_hit_takes_the_same_few_requests_at_any_size(machine, requests, small_shards):
    counts = []
    for rows in (ROWS, 8 * ROWS):
        om.read(source := table(rows), cache=machine()).map(double)
        requests.clear()
        assert om.read(source, cache=machine()).map(double).run.rows_computed == 0
        counts.append(sum("/stamps/" not in key for _, key in requests))  # a file just written has no stamp yet
    assert counts[0] == counts[1] <= 10


def test_reusing_calls_makes_no_request_for_each_row(machine, requests):
    om.read(table(20_000), cache=machine()).map(double)
    requests.clear()
    assert om.read(table(20_010), cache=machine()).map(double).run[3:5] == (10, 20_000)
    assert len(requests) < 50


@pytest.mark.parametrize("harm", ["delete", "truncate", "flip"])
def test_a_rerun_heals_any_remote_file(server, machine, stored, harm, monkeypatch):
    def run():
        return list(om.read(source, cache=machine()).map(double, progress=False))

    monkeypatch.setattr(ingest, "SHARD_BYTES", 2000)
    source, system, errors = table(ROWS), server.system(), 0
    expected = run()
    for key in (key for folder in ("objects", "manifests", "entries", "calls") for key in stored(folder)):
        data = system.cat_file(key)
        if harm == "delete":
            system.rm_file(key)
        else:
            system.pipe_file(key, b"" if harm == "truncate" else data[:-20] + bytes([data[-20] ^ 1]) + data[-19:])
        try:
            assert run() == expected
        except om.CacheError:
            errors += 1
            assert run() == expected  # on yet another machine
    assert errors == len(stored("objects")) == 3
    machine().verify(repair=True)
    assert machine().verify() == []


def test_a_damaged_local_copy_is_fetched_again(machine, stored):
    result = om.read(table(ROWS), cache=(cache := machine())).map(double)
    before = stored("objects")
    for path in copies(cache):
        path.write_bytes(b"rubbish")
    assert result.to_arrow().to_pydict() == {"x": list(range(ROWS)), "y": DOUBLED}
    assert stored("objects") == before


def test_the_local_tier_stays_bounded_while_more_is_read(machine, monkeypatch):
    monkeypatch.setattr(ingest, "SHARD_BYTES", 20_000)
    values = [random.Random(seed).randbytes(10_000) for seed in range(30)]
    digest = om.dataset({"x": values}, cache=machine()).digest
    data = om.load(digest, cache=(cache := machine(local_max_size="70kB")))
    lent = Path(data._manifest.store.path(data._manifest.refs[0]))
    for number in [*range(30), 5]:
        assert data[number]["x"] == values[number]
        assert sum(path.stat().st_size for path in copies(cache)) <= 70_000
    assert lent.exists()
    assert sum(path.startswith(cache._local) for path in open_tables.tables) <= 3  # or their space is not freed


def test_upkeep(machine, stored):
    cache, sources = machine(), [table(rows) for rows in (10, 20, 30)]
    for source in sources:
        om.read(source, cache=cache)
    om.read(sources[0], cache=machine())
    assert [entry.rows for entry in cache.entries()] == [10, 30, 20]
    om.read(sources[1], cache=cache).map(double)
    cache.remove("double")
    assert om.read(sources[1], cache=machine()).map(double).run.rows_computed == 20
    cache.pin("double")
    live = om.read(sources[2], cache=cache)
    gc.collect()
    before, removal = cache.stats().size, cache.collect(max_size=0)
    assert sorted(entry.rows for entry in removal.entries) == [10, 20]
    assert removal.size == before - cache.stats().size
    assert (len(stored("objects")), cache.verify(), len(live["x"])) == (3, [], 30)


def test_max_size(machine):
    cache = machine(max_size="350kB")
    for seed in range(6):
        om.dataset({"x": [random.Random(seed).randbytes(100_000)]}, cache=cache)
    assert 200_000 < cache.stats().size <= 350_000


def test_readonly_mode_makes_no_write(machine, requests, monkeypatch):
    om.read(table(ROWS), cache=machine()).map(double)
    monkeypatch.setenv("ONCEMAP_MODE", "readonly")
    requests.clear()
    longer = om.read(table(ROWS + 5), cache=machine()).map(double)
    assert (longer.run.rows_computed, longer["y"][:ROWS]) == (5, DOUBLED)
    assert {operation for operation, _ in requests} <= {"GetObject", "HeadObject", "ListObjectsV2"}


def test_a_newer_format_is_refused(server, machine, url):
    server.system().pipe_file(f"{url}/oncemap.json", b'{"format": 2, "folder": "v2"}\n')
    with pytest.raises(om.CacheError, match="has format 2"):
        om.dataset({"x": [1]}, cache=machine())


def test_storage_options_are_neither_stored_nor_printed(server, machine, url, tmp_path, capfd):
    def captures_the_cache(row):
        return {"y": len([cache])}

    cache = machine()
    result = om.read(table(ROWS), cache=cache).map(captures_the_cache)
    assert pickle.loads(pickle.dumps(result))["y"] == [1] * ROWS
    texts = [repr(cache), repr(result), str(cache.entries()), *capfd.readouterr()]
    texts += [str(server.system().cat_file(key)) for key in server.system().find(url)]
    texts += [f"{path} {path.read_bytes()}" for path in tmp_path.rglob("*") if path.is_file()]
    for place, options in (("s3://absent/cache", {}), (url, {"secret": "dummy-secret-key-but-wrong"})):
        with pytest.raises(om.CacheError, match=r"cannot \w+ s3://") as caught:
            om.dataset({"x": [1]}, cache=om.Cache(place, storage_options=server.options | options))
        texts += traceback.format_exception(caught.value, limit=0)
    for name in ("key", "secret", "endpoint_url"):
        assert server.options[name] not in "".join(texts)


JOB = """
    import json, sys
    import oncemap as om

    def double(row):
        return {"y": row["x"] * 2}

    def run(**options):
        cache = om.Cache(sys.argv[1], storage_options=json.loads(sys.argv[2]))
        result = om.read("400.csv", cache=cache).map(double, **options)
        assert result["y"] == list(range(0, 800, 2))
        return result.run.rows_computed

    if __name__ == "__main__":
"""


def test_machines_write_at_once(server, machine, url, tmp_path):
    table(ROWS)
    meeting = "        import s3fs; print(flush=True); input(); run()"
    (tmp_path / "main.py").write_text(textwrap.dedent(JOB + meeting))
    command, pipes = (
        [sys.executable, "main.py", url, json.dumps(server.options)],
        dict.fromkeys(["stdin", "stdout"], -1),
    )
    writers = [subprocess.Popen(command, env=os.environ | {"ONCEMAP_LOCAL_CACHE": f"{n}"}, **pipes) for n in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0] * 3
    assert machine().verify() == []
    assert om.load(machine().find("double").digest, cache=machine())["y"] == DOUBLED


@pytest.mark.parametrize("kind", ["spawn", "fork"])
def test_worker_processes(server, url, script, kind):
    table(ROWS)
    body = f"        print(run(workers=om.Workers(2, kind={kind!r})), run())"
    assert script(JOB + body, url, json.dumps(server.options)).stdout.split() == ["400", "0"]


def test_dask_workers_with_local_tiers_of_their_own(server, url, script, tmp_path):
    pytest.importorskip("distributed")
    table(ROWS)
    body = """
        from distributed import Client, LocalCluster

        settings = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", env={"ONCEMAP_LOCAL_CACHE": "theirs"})
        with LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster, Client(cluster) as client:
            print(run(workers=client.get_executor()), run())
    """
    assert script(JOB + body, url, json.dumps(server.options)).stdout.split() == ["400", "0"]
    assert list((tmp_path / "theirs").rglob("*.arrow"))


def test_the_server_goes_away_during_a_map(server, machine, monkeypatch):
    def slow(row):
        if row["x"] == 300 and outages:
            outages.pop()()
        return double(row)

    monkeypatch.setattr(collector, "_FLUSH_SECONDS", 0)
    outages, data = [server.stop], om.read(table(ROWS), cache=machine())
    try:
        with pytest.raises(om.CacheError, match=r"cannot \w+ s3://team/.*\n.*server is up") as caught:
            data.map(slow, ignore=["outages"])
    finally:
        server.start()
    assert server.options["endpoint_url"] not in str(caught.value)
    assert machine().verify() == []
    again = om.read(table(ROWS), cache=machine()).map(slow, ignore=["outages"])
    assert again["y"] == DOUBLED
    assert 0 < again.run.rows_reused <= 300


def test_the_server_goes_away_between_the_parts_of_an_upload(server, machine, stored, monkeypatch):
    from aiobotocore.client import AioBaseClient

    call = AioBaseClient._make_api_call

    async def last_words(self, operation, parameters):
        answer = await call(self, operation, parameters)
        if operation == "UploadPart":
            server.stop()
        return answer

    data = {"x": [bytes(101 * 2**20)]}
    with monkeypatch.context() as patch, pytest.raises(om.CacheError, match="cannot write"):
        patch.setattr(AioBaseClient, "_make_api_call", last_words)
        om.dataset(data, cache=machine())
    server.start()
    assert (stored("objects"), machine().entries()) == ([], [])
    assert om.load(om.dataset(data, cache=machine()).digest, cache=machine())["x"] == data["x"]


@pytest.mark.parametrize("url", ["memory://{name}", "dir://cache::file://{folder}"])
def test_other_file_systems(url, tmp_path):
    url = url.format(name=os.urandom(8).hex(), folder=tmp_path.as_posix())
    om.read(table(ROWS), cache=url).map(double)
    hit = om.read(table(ROWS), cache=(cache := om.Cache(url, local="second"))).map(double)
    assert (hit.run.rows_computed, hit["y"], cache.verify()) == (0, DOUBLED, [])
    del hit
    assert [entry.kind for entry in cache.collect(older_than=0).entries] == ["source", "map"]
    assert cache.entries() == []


def test_an_unknown_protocol_is_a_clear_error():
    with pytest.raises(om.CacheError, match=r"nosuch://place.*not known"):
        om.dataset({"x": [1]}, cache="nosuch://place")


def test_partitions_at_a_url_are_sent_only_when_they_change(server, url):
    def write(**columns):
        om.dataset(columns).write(url, partition_by="k", storage_options=server.options)
        back = om.read(url, storage_options=server.options).to_arrow().sort_by("n")
        assert back.to_pydict() == columns
        return {
            key.split("/")[-2]: info["LastModified"] for key, info in server.system().find(url, detail=True).items()
        }

    before = write(n=[1, 2, 3, 4], k=["a/b %", "..", None, "gone"])
    after = write(n=[1, 2, 5], k=["a/b %", "..", None])
    assert len(after) == 3
    assert [folder for folder in after if after[folder] != before[folder]] == ["k=__HIVE_DEFAULT_PARTITION__"]
    server.system().pipe_file(f"{url}/k=z/theirs.parquet", b"theirs")
    with pytest.raises(om.InputError, match=r"theirs\.parquet"):
        write(n=[1], k=["a"])


@pytest.mark.parametrize("rows", [2, 10_000])
def test_a_new_file_is_the_only_one_that_travels(server, machine, url, requests, monkeypatch, rows):
    def deliver(day, *more):
        cells = [*range(day * rows, (day + 1) * rows), *more]
        server.system().pipe_file(f"{folder}/{day:02}.csv", "".join(f"{x}\n" for x in ["x", *cells]).encode())

    folder = url.replace("[a]", "-files")
    for day in range(30):
        deliver(day)
    om.read(folder, cache=machine(), storage_options=server.options)
    deliver(30, 0.5)
    server.system().rm_file(f"{folder}/00.csv")
    monkeypatch.setattr("oncemap.inputs.stamps._folders", {})
    requests.clear()
    data = om.read(folder, cache=machine(), storage_options=server.options)
    assert {key.rpartition("/")[2] for _, key in requests if key and key.endswith(".csv")} == {"30.csv"}
    moved = [key for operation, key in requests if operation in ("GetObject", "PutObject") and key.endswith(".arrow")]
    assert {Path(key).stem for key in moved}.isdisjoint(ref.digest for ref in data._manifest.refs[:-1])
    assert len(requests) < 50
    assert data["x"] == [*range(rows, 31 * rows), 0.5]


def test_a_stream_from_a_bucket_shares_its_calls_with_other_machines(server, machine, url, stored, capsys):
    def doubled():
        return om.stream(folder, cache=machine(), storage_options=server.options).map(double)

    folder = url.replace("[a]", "-files")
    for part in range(4):
        lines = "".join(f"{x},{'filler' * 500}\n" for x in range(part * 100, part * 100 + 100))
        server.system().pipe_file(f"{folder}/{part}.csv", f"x,text\n{lines}".encode())
    assert [row["y"] for row in doubled().take(20)] == DOUBLED[:20]
    assert om.dataset({"x": range(30)}, cache=machine()).map(double).run.rows_computed == 10
    for computed in (ROWS - 30, 0):
        assert [row["y"] for row in doubled()] == DOUBLED
        assert f"{ROWS} rows, {computed} computed" in capsys.readouterr().err
    assert sum(map(server.system().size, stored(""))) < ROWS * 300  # a tenth of the input
