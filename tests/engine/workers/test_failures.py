"""Each kind of failure, at each stage, under each kind of worker. The map runs in a process of its own."""

import collections
import os
import pathlib
import signal
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

PROGRAM = """
import asyncio, ctypes, os, signal, sys, time, oncemap as om
kind, stage, failure, times = sys.argv[1:]

def note(name, text):
    with open(name + ".log", "a") as log:
        log.write(f"{text}\\n")

def fail(at, plan=(stage, failure, int(times))):
    if at != plan[0] or len([name for name in os.listdir() if name.startswith("failed")]) >= plan[2]:
        return
    note(f"failed-{os.urandom(4).hex()}", os.getpid())
    match plan[1]:
        case "raise": raise RuntimeError("no good")
        case "exit": sys.exit(3)
        case "_exit": os._exit(3)
        case "segfault": ctypes.string_at(0)
        case "kill": os.kill(os.getpid(), signal.SIGKILL)
        case "hang": time.sleep(600)
        case "spin": sum(range(10**14))

class Model:
    def __reduce__(self):
        return lambda: fail("load") or Model(), ()

model = Model()

def work(row):
    if row["x"] == 30 and model:
        fail("call")
    time.sleep(0.01)
    note("done", row["x"])
    return {"y": -row["x"]}

async def work_async(row):
    if row["x"] == 30 and failure == "hang":
        note("failed", 0)
        await asyncio.sleep(600)
    return work(row)

if "PATIENT" in os.environ:  # on a busy machine, a worker may need over a second to hand over its calls
    from oncemap.engine.map import schedule
    schedule._GRACE = 30

timeout = 3 if "TIMEOUT" in os.environ else None
options = {"kind": kind.replace("async", "thread"), "init": lambda: fail("init"), "timeout": timeout}
workers = 1 if kind == "serial" else om.Workers(2, **options)
function = work_async if kind == "async" else work
result = om.map({"x": list(range(40))}, function, workers=workers, ignore=["fail", "model", "failure", "./"])
assert result["y"] == [-x for x in range(40)]
"""


class Run:
    def __init__(self, kind, stage="none", failure="none", times=99, **env):
        pathlib.Path("main.py").write_text(PROGRAM)
        pathlib.Path("temp").mkdir(exist_ok=True)
        env |= {"TMPDIR": os.path.abspath("temp"), "FAMILY": os.getcwd()}
        self.process = subprocess.Popen(
            [sys.executable, "main.py", kind, stage, failure, str(times)],
            env=os.environ | env,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def until_it_hangs(self):
        wait_for(lambda: list(pathlib.Path().glob("failed*")))
        return self

    def finish(self):
        """Its exit code and what it said, once nothing of it is left."""
        said = self.process.communicate(timeout=120)[1]
        wait_for(lambda: not family())
        assert "leaked" not in said or self.process.returncode == -signal.SIGKILL
        assert os.listdir("temp") == []
        return self.process.returncode, said


def family():
    found = psutil.process_iter(["environ", "status"])
    return [one for one in found if (one.info["environ"] or {}).get("FAMILY") == os.getcwd()]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def done():
    log = pathlib.Path("done.log")
    return collections.Counter(map(int, log.read_text().split() if log.exists() else []))


def repeated_on_resuming(kind):
    """The rows whose finished calls are made again when the map is run once more, without the failure."""
    before = done()
    assert Run("async" if kind == "async" else "serial").finish()[0] == 0
    assert set(done()) == set(range(40))
    return {row for row in before if done()[row] > before[row]}


PROCESSES = ("spawn", "fork")
DEATHS = {"segfault": "was killed by SIGSEGV", "kill": "was killed by SIGKILL", "_exit": "exited with code 3"}


@pytest.mark.parametrize(
    ("kind", "stage", "failure", "message"),
    [
        *(
            (kind, "call", "raise", "raised RuntimeError on row 30")
            for kind in ("serial", *PROCESSES, "thread", "async")
        ),
        *((kind, "call", "exit", "raised SystemExit on row") for kind in PROCESSES),
        *((kind, "init", "raise", "could not start: RuntimeError: no good") for kind in (*PROCESSES, "thread")),
        ("spawn", "load", "raise", "could not start: RuntimeError: no good"),
        *((kind, "call", death, f"{fate} on row 30") for kind in PROCESSES for death, fate in DEATHS.items()),
        *((kind, "init", "segfault", "was killed by SIGSEGV while starting") for kind in PROCESSES),
        ("spawn", "load", "kill", "was killed by SIGKILL (perhaps for lack of memory) while starting"),
        *((kind, "call", "hang", "passed its timeout of 3 s on row 30") for kind in (*PROCESSES, "thread", "async")),
        ("spawn", "call", "spin", "passed its timeout of 3 s on row 30"),
    ],
)
def test_a_lasting_failure_is_an_error_and_finished_calls_are_kept(kind, stage, failure, message):
    code, said = Run(kind, stage, failure, **({"TIMEOUT": "1"} if failure in ("hang", "spin") else {})).finish()
    assert code == 1
    assert "oncemap.TransformError" in said and message in said.replace(" (perhaps for lack of memory) on", " on")
    assert failure != "raise" or 'raise RuntimeError("no good")' in said
    assert repeated_on_resuming(kind) == set()


@pytest.mark.parametrize(
    ("kind", "stage", "failure"),
    [
        *((kind, stage, "kill") for kind in PROCESSES for stage in ("init", "call")),
        ("spawn", "load", "segfault"),
        ("fork", "call", "hang"),
        ("thread", "call", "hang"),
    ],
)
def test_a_worker_that_is_lost_once_is_replaced(kind, stage, failure):
    assert Run(kind, stage, failure, times=1, TIMEOUT="1").finish()[0] == 0
    assert list(pathlib.Path().glob("failed*"))
    assert repeated_on_resuming(kind) == set()


@pytest.mark.parametrize(
    ("kind", "stage", "send"),
    [
        *((kind, "call", os.killpg) for kind in ("serial", *PROCESSES)),
        *((kind, "call", os.kill) for kind in ("spawn", "async")),
        ("spawn", "init", os.killpg),
    ],
)
def test_ctrl_c_ends_a_stuck_run_and_keeps_finished_calls(kind, stage, send):
    run = Run(kind, stage, "hang", **({"PATIENT": "1"} if kind in PROCESSES else {})).until_it_hangs()
    send(run.process.pid, signal.SIGINT)
    code, said = run.finish()
    assert (code, said.count("\nKeyboardInterrupt")) == (-signal.SIGINT, 1)
    assert len(repeated_on_resuming(kind)) <= (kind != "serial")  # another worker's call may be just about to return


def test_ctrl_c_does_not_wait_for_a_stuck_thread():
    run = Run("thread", "call", "hang").until_it_hangs()
    run.process.send_signal(signal.SIGINT)
    assert run.finish()[0] == -signal.SIGINT
    assert repeated_on_resuming("thread") == set()


@pytest.mark.parametrize(("kind", "failure"), [("spawn", "hang"), ("fork", "hang"), ("spawn", "spin")])
def test_workers_end_when_the_parent_is_killed(kind, failure):
    if failure == "spin" and sys.platform != "linux":
        pytest.skip("only Linux can end a worker whose call holds the GIL")
    run = Run(kind, "call", failure).until_it_hangs()
    assert len(family()) >= 3
    run.process.kill()
    assert run.finish()[0] == -signal.SIGKILL


@pytest.mark.parametrize("workers", [1, 2])
def test_a_kill_loses_only_the_last_seconds(script, workers):
    program = """
        import os, sys, time, oncemap as om
        def work(row):
            time.sleep(pause)
            with open("times.log", "a") as log:
                log.write(f"{row['x']} {time.time()}\\n")
            if row["x"] == 40 * workers and pause:
                os.kill(parent, 9)
            return {}
        parent, workers, pause = os.getpid(), int(sys.argv[1]), float(sys.argv[2])
        om.map({"x": list(range(400))}, work, workers=workers, ignore=["parent", "workers", "pause"])
    """
    assert script(program, workers, 0.2, check=False).returncode == -signal.SIGKILL
    log = pathlib.Path("times.log")
    first = dict(line.split() for line in log.read_text().splitlines())
    log.unlink()
    script(program, 1, 0)
    lost = first.keys() & {line.split()[0] for line in log.read_text().splitlines()}
    assert len(lost) * 0.2 <= 5 * workers < len(first) * 0.2
