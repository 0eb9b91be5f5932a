"""Calls that fail, actors and nodes that are lost, and runs that are stopped."""

import os
import pathlib
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import oncemap as om

pytestmark = pytest.mark.usefixtures("ray")
ONE = om.Workers(1, kind="ray")


def test_an_exception_keeps_its_traceback_and_the_calls_before_it():
    def divide(row):
        return {"y": 1 / (row["x"] - 3)}

    with pytest.raises(om.TransformError, match="ZeroDivisionError on row 3") as caught:
        om.map({"x": range(9)}, divide, workers=ONE)
    assert "test_losses.py" in str(caught.value.__cause__.__cause__)
    assert om.dataset({"x": range(3)}).map(divide).run.rows_computed == 0


def test_an_init_that_fails():
    with pytest.raises(om.TransformError, match="could not start: ZeroDivisionError"):
        om.map({"x": [1]}, dict, workers=om.Workers(1, kind="ray", init=lambda: 1 / 0))


def test_a_cache_out_of_reach_is_an_error_before_any_call(tmp_path):
    folder = os.dup2(opened := os.open(tmp_path, os.O_RDONLY), 900)  # by this number, only this process reaches it
    try:
        with pytest.raises(om.CacheError, match="a worker cannot reach the cache"):
            om.map({"x": [1]}, lambda row: 1 / 0, workers=ONE, cache=f"/proc/self/fd/{folder}/private")
    finally:
        os.close(folder)
        os.close(opened)


def test_an_actor_that_keeps_dying_is_an_error_with_its_row():
    with pytest.raises(om.TransformError, match=r"a worker was lost \(.*\) on row 2, after another"):
        om.map({"x": range(4)}, lambda row: os._exit(1) if row["x"] == 2 else {}, workers=ONE)


def test_the_work_of_a_lost_node_is_run_again(cluster, ray, wait_for):
    marker = "reached"

    def work(row):
        if row["x"] == 20 and not os.path.exists(marker):
            os.mkdir(marker)
            time.sleep(600)
        return {"y": -row["x"], "parent": os.getppid()}

    def add_node():
        return cluster.add_node(num_cpus=0, resources={"far": 1}, object_store_memory=100_000_000)

    workers, first = om.Workers(1, kind="ray", resources={"num_cpus": 0, "far": 1}), add_node()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(om.map, {"x": range(40)}, work, workers=workers, ignore=["marker", "./"])
        wait_for(lambda: os.path.exists(marker) or running.done())
        second = add_node()
        cluster.remove_node(first)
    cluster.remove_node(second)
    result = running.result()
    assert result["y"] == [-x for x in range(40)]
    assert result["parent"][0] != result["parent"][-1]


def test_a_call_that_keeps_timing_out_is_left_out_and_its_children_end(wait_for):
    def work(row):
        if row["x"] == 1:
            os.system("echo $$ >> pids; exec sleep 600")
        return {"y": row["x"]}

    workers = om.Workers(1, kind="ray", timeout=3)
    result = om.dataset({"x": range(3)}).map(work, workers=workers, on_error="skip", ignore="./")
    assert result["y"] == [0, 2]
    assert [(row, type(error)) for row, error in result.run.errors] == [(1, TimeoutError)]
    children = [int(pid) for pid in pathlib.Path("pids").read_text().split()]
    assert children
    wait_for(lambda: not any(map(is_running, children)))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


STUCK = """
import os, sys, time, ray, oncemap as om
from oncemap.engine.map import schedule

marker = "stuck"

@om.transform(ignore=["marker", "./"])
def work(row):
    if row["x"] == 10 and not os.path.exists(marker):
        os.mkdir(marker)
        time.sleep(600)
    return {"y": -row["x"]}

if sys.argv[1:]:
    schedule._GRACE = 100  # however busy the machine is
    ray.init(sys.argv[1])
    om.map({"x": range(40)}, work, workers=om.Workers(1, kind="ray"))
print(om.dataset({"x": range(40)}).map(work).run.rows_reused)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_stuck_run_that_is_ended_releases_its_actor(cluster, script, wait_for, ending, tmp_path):
    pathlib.Path("main.py").write_text(STUCK)
    env = {"ONCEMAP_CACHE": str(tmp_path / "its-cache")}
    command = [sys.executable, "main.py", cluster.address]
    process = subprocess.Popen(command, env=os.environ | env, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: os.path.exists("stuck") or process.poll() is not None)
    process.send_signal(ending)
    said = process.communicate()[1]
    assert os.path.exists("stuck"), said
    if ending == signal.SIGINT:
        assert "\nKeyboardInterrupt" in said
        assert script(STUCK, env=env).stdout == "10\n"
