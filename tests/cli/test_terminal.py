"""Questions, colour and width, on a real terminal."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

import oncemap as om

pty = pytest.importorskip("pty", reason="Windows has no pseudo-terminals", exc_type=ImportError)


def on_terminal(*args, typed="", **env):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | env
    command, shown = [sys.executable, "-m", "oncemap", *args], b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as child:
        os.close(theirs)
        os.write(ours, typed.encode())
        with suppress(OSError):
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    return child.returncode, shown.decode()


def test_rm_asks(clean):
    clean()
    code, shown = on_terminal("rm", "clean", typed="\n")
    assert code == 3 and "Remove 1 entry" in shown and len(om.Cache().entries()) == 2
    code, shown = on_terminal("rm", "clean", typed="y\n")
    assert code == 0 and [entry.name for entry in om.Cache().entries()] == ["words.csv"]


def test_colour_and_width(clean):
    clean()
    _, wide = on_terminal("ls", COLUMNS="120")
    assert "\x1b[1m" in wide and "KIND" in wide
    _, narrow = on_terminal("ls", COLUMNS="40", NO_COLOR="1")
    assert "\x1b" not in narrow and "clean" in narrow and max(map(len, narrow.splitlines())) <= 40


def test_accept_asks(clean):
    old, new = clean(3), clean(4)
    code, shown = on_terminal("accept", old[:8], new[:8], typed="\n")
    assert code == 3 and "limit changed: 3 -> 4" in shown and "Carry over 3 calls" in shown
    assert "accepted" not in on_terminal("why")[1]
    assert on_terminal("accept", old[:8], new[:8], typed="y\n")[0] == 0
    assert f"the calls of key {old[:12]} for key {new[:12]}" in on_terminal("why")[1]
