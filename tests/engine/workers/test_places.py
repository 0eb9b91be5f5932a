"""Workers start wherever a map is: in an import, a test, a daemon, or an optimised interpreter."""

import os
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

import oncemap as om
from oncemap.engine.map import schedule
from oncemap.engine.report import Report

STEPS = """
import functools, oncemap as om

@functools.cache
def offset():
    return 1

class Adder:
    def add(self, x):
        assert x >= 0, "negative"
        return x + offset()

def add(row):
    "A docstring."
    return {"y": Adder().add(row["x"])}

def run():
    print(om.map({"x": [1, 2]}, add, workers=2)["y"])
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("module", ["steps.py", "steps/__init__.py"])
def test_a_map_at_the_top_of_an_imported_module(tmp_path, module):
    (tmp_path / module).parent.mkdir(exist_ok=True)
    (tmp_path / module).write_text(STEPS + "run()")
    assert python("-c", "import steps") == "[2, 3]\n"


def test_an_optimised_interpreter(tmp_path):
    (tmp_path / "steps.py").write_text(STEPS)
    assert python("-OO", "-c", "import steps; steps.run()") == "[2, 3]\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_daemonic_process(tmp_path):
    (tmp_path / "steps.py").write_text(STEPS)
    start = "p = multiprocessing.get_context('fork').Process(target=steps.run, daemon=True); p.start(); p.join()"
    assert python("-c", f"import multiprocessing, steps; {start}") == "[2, 3]\n"


def checked_double(row):
    assert row["x"] > 0
    return {"y": 2 * row["x"]}


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
def test_a_fork_whose_stderr_is_no_file(script):
    source = """
        import contextlib, io, oncemap as om
        with contextlib.redirect_stderr(io.StringIO()):
            print(om.map({"x": [1, 2]}, lambda row: {"y": -row["x"]}, workers=om.Workers(2, kind="fork"))["y"])
    """
    assert script(source).stdout == "[-1, -2]\n"


def test_a_function_whose_asserts_pytest_has_rewritten():
    assert om.map({"x": [1, 2]}, checked_double, workers=2)["y"] == [2, 4]
    with pytest.raises(om.TransformError, match="assert -1 > 0"):
        om.map({"x": [-1]}, checked_double, workers=2)


def test_a_condition_arrives_free():
    condition = threading.Condition()

    def take(row):
        is_free = condition.acquire(timeout=2)
        if is_free:
            condition.release()
        return {"is_free": is_free}

    assert om.map({"x": [1, 2]}, take, workers=2)["is_free"] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="counts memory as Linux does")
def test_a_worker_holds_a_model_once():
    def megabytes_with(size):
        weights = np.ones(size * 2**17)

        def measure(row):
            memory = psutil.Process().memory_info()
            return {"y": weights[row["x"]], "held": (memory.rss - memory.shared) // 2**20}

        return om.map({"x": [0]}, measure, workers=2)["held"][0]

    assert megabytes_with(100) - megabytes_with(1) < 150


def test_a_silent_worker_is_named(monkeypatch, capsys):
    monkeypatch.setattr(schedule, "_SILENCE", 0.1)
    release = threading.Event()
    monkeypatch.setattr(Report, "say", lambda report, text: print(text) or ("row 0" in text and release.set()))
    om.map({"x": [1]}, lambda row: {"y": release.wait(50)}, workers=om.Workers(2, kind="thread"), ignore="release")
    assert "for a worker to finish row 0" in capsys.readouterr().out
