"""Maps on a real Dask cluster."""

import os
import pathlib
import time

import numpy as np
import pytest

import oncemap as om

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path_factory.mktemp("dask"),
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


class Counted:
    """An executor that notes how many tasks it has at once."""

    def __init__(self, executor):
        self.executor, self._client, self.futures, self.most = executor, executor._client, [], 0

    def submit(self, *args):
        self.futures.append(self.executor.submit(*args))
        self.most = max(self.most, sum(not future.done() for future in self.futures))
        return self.futures[-1]


def test_a_large_model_is_sent_once_a_worker_and_tasks_are_bounded(client, tmp_path):
    log = str(tmp_path / "loads.log")

    def load(weights):
        with open(log, "a") as file:
            file.write(f"{os.getpid()}\n")
        return Model(weights)

    class Model:
        def __init__(self, weights):
            self.weights = weights

        def __oncemap_key__(self):
            return self.weights

        def __reduce__(self):
            return load, (self.weights,)

    model = Model(b"w" * 20_000_000)

    def predict(row):
        time.sleep(0.02)
        return {"y": row["x"] + len(model.weights), "pid": os.getpid()}

    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    executor, data = Counted(client.get_executor()), om.dataset({"x": list(range(200))})
    result = data.map(predict, workers=executor)
    assert result["y"] == [x + 20_000_000 for x in range(200)]
    assert sorted(map(int, pathlib.Path(log).read_text().split())) == sorted(set(result["pid"]))
    assert len(executor.futures) > 4 and executor.most <= 2
    assert sum(client.run(received).values()) < 25_000_000
    assert data.map(predict).run.rows_computed == 0


def test_an_exception_keeps_its_traceback(client):
    with pytest.raises(om.TransformError, match="ZeroDivisionError on row 3") as caught:
        om.map({"x": list(range(9))}, lambda row: {"y": 1 / (row["x"] - 3)}, workers=client.get_executor())
    assert "test_dask.py" in str(caught.value.__cause__.__cause__)


def test_a_cache_out_of_reach_is_an_error_before_any_call(client, tmp_path):
    if not os.path.isdir("/proc/self/cwd"):
        pytest.skip("needs a path that means another folder in each process")
    with pytest.raises(om.CacheError, match="a worker cannot reach the cache"):
        om.map({"x": [1]}, lambda row: 1 / 0, workers=client.get_executor(), cache="/proc/self/cwd/private")


def test_a_worker_lost_in_the_middle_of_a_run(client, tmp_path):
    marker = str(tmp_path / "died")

    def work(row):
        if row["x"] == 50 and not os.path.exists(marker):
            os.mkdir(marker)
            os._exit(1)
        return {"y": -row["x"]}

    result = om.map({"x": list(range(100))}, work, workers=client.get_executor(), ignore="marker")
    assert result["y"] == [-x for x in range(100)] and os.path.exists(marker)


def test_a_cluster_in_this_process_leaves_its_random_numbers_alone():
    with distributed.Client(
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        n_workers=1,
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    ) as client:
        np.random.seed(0)
        assert om.map({"x": [1]}, lambda row: {"y": 2}, workers=client.get_executor())["y"] == [2]
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_a_cluster_that_adapts_from_no_workers_is_waited_for(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(n_workers=0, protocol="tcp", processes=False, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="200ms")
        with distributed.Client(cluster, timeout=5, set_as_default=False) as client:
            doubled = om.map({"x": [1, 2]}, lambda row: {"y": row["x"] * 2}, workers=client.get_executor())
    assert doubled["y"] == [2, 4]
