"""Processes that start the same map together."""

import contextlib
import errno
import os
import time
from pathlib import Path

import pytest

import oncemap as om

DATA = {"x": list(range(40))}
DOUBLED = [2 * x for x in DATA["x"]]
hook = [lambda row: None]


def double(row):
    hook[0](row)
    return {"y": row["x"] * 2}


def run(name, on_call):
    hook[0] = on_call
    with open(f"{name}.log", "w", buffering=1) as log, contextlib.redirect_stderr(log):
        result = om.dataset(DATA).map(double, ignore=["hook", "./"])
    return result.run.rows_computed, result["y"]


def waiting():
    return sum("waiting for another process" in path.read_text() for path in Path().glob("*.log"))


@pytest.fixture(autouse=True)
def imports_done():
    om.dataset({"x": [1]}, cache="rehearsal").map(lambda row: {"y": 1})


def test_eight_processes_call_the_function_once_a_row_in_all(fork, wait_for, files):
    def on_call(row):
        wait_for(lambda: waiting() == 7)
        with open("calls", "a") as calls:
            calls.write(f"{row['x']}\n")

    outcomes = [child.result() for child in [fork(run, rank, on_call) for rank in range(8)]]
    assert [values for _, values in outcomes] == [DOUBLED] * 8
    assert sum(computed for computed, _ in outcomes) == 40
    assert sorted(map(int, Path("calls").read_text().split())) == DATA["x"]
    assert files("locks") == []


def test_a_waiter_takes_over_from_a_holder_that_dies_and_leaves_a_child(fork, wait_for):
    def stall(row):
        if not os.fork():  # such as a worker, which must not keep the lock
            wait_for(Path("done").exists)
            os._exit(0)
        Path("started").touch()
        time.sleep(300)

    holder = fork(run, "holder", stall)
    try:
        wait_for(Path("started").exists)
        waiter = fork(run, "waiter", lambda row: None)
        wait_for(waiting)
        os.kill(holder.pid, 9)
        assert waiter.result() == (40, DOUBLED)
    finally:
        Path("done").touch()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, None])
def test_results_are_right_where_locks_fail_or_do_not_exclude(fork, wait_for, monkeypatch, code):
    def flock(*_):
        if code:
            raise OSError(code, os.strerror(code))

    def meet(row):
        Path(f"{os.getpid()}.here").touch()
        wait_for(lambda: len(list(Path().glob("*.here"))) == 4)

    monkeypatch.setattr("fcntl.flock", flock)
    assert [child.result() for child in [fork(run, rank, meet) for rank in range(4)]] == [(40, DOUBLED)] * 4
    assert fork(run, "later", meet).result() == (0, DOUBLED)
    assert om.Cache().verify() == []


def test_collection_leaves_a_lock_that_is_held(fork, wait_for, files, age):
    holder = fork(run, "holder", lambda row: (Path("started").touch(), time.sleep(300)))
    wait_for(Path("started").exists)
    age(100)
    held = files("locks")
    om.Cache().collect()
    assert files("locks") == held != []
    holder.kill()
    om.Cache().collect()
    assert files("locks") == []
