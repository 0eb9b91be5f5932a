"""How soon a stuck map stops: python benchmarks/stopping.py. It needs POSIX signals and psutil."""

import os
import signal
import subprocess
import sys
import tempfile
import time

import psutil

PROGRAM = """
import sys, time, oncemap as om

def stuck(row):
    print("stuck", flush=True)
    time.sleep(600)

om.map({"x": [1, 2]}, stuck, workers=om.Workers(2, kind=sys.argv[1]))
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def seconds_to_stop(kind, number):
    """From a signal to the parent until it and all its children are gone."""
    with tempfile.TemporaryDirectory() as cache:
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
            "env": os.environ | {"ONCEMAP_CACHE": cache},
        }
        with psutil.Popen([sys.executable, "-c", PROGRAM, kind], **options) as parent:
            parent.stdout.read(len("stuck\n") * 2)
            family, started = [parent, *parent.children(recursive=True)], time.perf_counter()
            parent.send_signal(number)
            while any(map(is_alive, family)):
                time.sleep(0.01)
            return time.perf_counter() - started


if __name__ == "__main__":
    for kind in ("spawn", "fork", "thread"):
        worst = [max(seconds_to_stop(kind, number) for _ in range(3)) for number in (signal.SIGINT, signal.SIGKILL)]
        print("{}: all gone {:.2f} s after Ctrl-C, and {:.2f} s after the parent is killed".format(kind, *worst))
