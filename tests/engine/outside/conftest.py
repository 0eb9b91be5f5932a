import os
import sys
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

import oncemap as om


@pytest.fixture
def write():
    """Write files, given by name, and wait until their stamps can be trusted."""

    def run(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(textwrap.dedent(text), encoding="utf-8", newline="")
        time.sleep(0.06)

    return run


@pytest.fixture(params=["inline", "thread", "fork", "spawn", "thread pool", "process pool"])
def workers(request):
    """Each kind of lane."""
    if request.param.endswith("pool"):
        pool = ThreadPoolExecutor(2) if "thread" in request.param else ProcessPoolExecutor(2, get_context("spawn"))
        with pool:
            yield pool
    else:
        yield None if request.param == "inline" else om.Workers(2, kind=request.param)


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Install a library of one module, for this process and for scripts."""
    site, names = tmp_path / "site-packages", []
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(name, source, version="1.0"):
        info = site / f"{name}-any.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (info / "RECORD").write_text(f"{name}.py,,\n")
        (site / f"{name}.py").write_text(textwrap.dedent(source))
        sys.path_importer_cache.pop(str(site), None)
        names.append(name)

    yield install
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def program(script):
    """Run a script whose last line is a map. It gives the column ``y``, and how many rows were computed."""

    def run(source, *args, **options):
        *lines, last = textwrap.dedent(source).strip().splitlines()
        tail = f"done = {last}\nprint((done['y'], done.run.rows_computed))"
        finished = script("\n".join(["import oncemap as om", *lines, tail]), *args, **options)
        run.stderr = finished.stderr
        return eval(finished.stdout.splitlines()[-1])

    return run
