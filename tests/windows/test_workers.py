"""Workers and other processes, on a system without signals or fork."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import oncemap as om

DATA = {"x": [0, 1, 2]}


def test_a_worker_that_dies_once_is_replaced():
    def negate(row):
        if row["x"] == 1 and not os.path.exists(mark := f"died{row['x']}"):
            Path(mark).touch()
            os._exit(3)
        return {"y": -row["x"]}

    assert om.map(DATA, negate, workers=om.Workers(1, kind="spawn"), ignore="./")["y"] == [0, -1, -2]
    assert os.path.exists("died1")


def test_a_call_that_holds_the_gil_is_ended_by_its_timeout():
    with pytest.raises(om.TransformError, match="passed its timeout of 1 s on row 0"):
        om.map({"x": [10**14]}, lambda row: {"y": sum(range(row["x"]))}, workers=om.Workers(1, kind="spawn", timeout=1))


def wait_for(condition):
    while not condition():  # pytest-timeout ends a wait that is in vain
        time.sleep(0.05)


def test_a_killed_map_takes_its_worker_along_and_leaves_its_work_to_a_waiter():
    Path("main.py").write_text("""if True:
        import os, sys, time, oncemap as om
        def negate(row):
            if "STALL" in os.environ:
                open(f"{os.getpid()}.worker", "w").close()
                time.sleep(600)
            return {"y": -row["x"]}
        workers = om.Workers(1, kind="spawn") if "STALL" in os.environ else None
        print(om.map({"x": [1, 2]}, negate, workers=workers, ignore=["STALL", "./"])["y"])
    """)
    command = [sys.executable, "main.py"]
    holder = subprocess.Popen(command, env={**os.environ, "STALL": "1"})
    try:
        wait_for(lambda: any(Path().glob("*.worker")))
        waiter = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "waiting for another process" in waiter.stderr.readline()
    finally:
        holder.kill()
    assert waiter.communicate()[0] == "[-1, -2]\n"
    (worker,) = Path().glob("*.worker")
    wait_for(lambda: not psutil.pid_exists(int(worker.stem)))
