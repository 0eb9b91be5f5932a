import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

import oncemap as om
from oncemap.cli import oncemap as group


@pytest.fixture
def cli():
    """Run a command that loads no target in this process."""

    def run(*args, code=0):
        done = CliRunner().invoke(group, list(map(str, args)), prog_name="oncemap", catch_exceptions=False)
        assert done.exit_code == code, done.output
        assert "Traceback" not in done.output
        return done

    return run


@pytest.fixture
def as_json(cli):
    return lambda *args, code=0: json.loads(cli(*args, "--json", code=code).stdout)


@pytest.fixture
def process():
    """Run a command in a process of its own."""

    def run(*args, code=0, env=None, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command = [sys.executable, "-m", "oncemap", *args]
        done = subprocess.run(command, env=os.environ | (env or {}), text=True, **streams)
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture
def write():
    def file(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(textwrap.dedent(text), encoding="utf-8")

    return file


@pytest.fixture
def words(write):
    write("words.csv", "id,text\n1,apple\n2,=1+1\n3,cherry\n")
    return "words.csv"


@pytest.fixture
def clean(words):
    """Map a transform named clean over a file, and give the run's key. No handle outlives the call."""

    def run(limit=3, a=0, b=0, c=0):
        def clean(row):
            return {"short": row["text"][: limit + a + b + c]}

        return om.read(words).map(clean, progress=False).run.key

    return run
