"""Workers give the loop's result, start as they are told to, and leave the parent as it was."""

import asyncio
import contextlib
import functools
import multiprocessing
import os
import pathlib
import random
import socket
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import oncemap as om

KINDS = ["spawn", "thread", *(["fork"] if hasattr(os, "fork") else [])]
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def meeting(count):
    """A function whose calls wait until `count` workers have each made one, so that all of them take part."""

    def meet(rank):
        open(f"here-{rank}", "w").close()
        deadline = time.monotonic() + 120
        while sum(os.path.exists(f"here-{other}") for other in range(count)) < count and time.monotonic() < deadline:
            time.sleep(0.01)

    return meet


@pytest.mark.parametrize("kind", KINDS)
def test_the_result_is_that_of_the_loop_and_is_reused(kind):
    data, factor = om.dataset({"x": list(range(3000))}).shuffle(0), 3
    before = dict(os.environ), multiprocessing.get_start_method(allow_none=True)

    def scale(row):
        return {"y": factor * row["x"]}

    def pairs(batch):
        return {"pair": [batch["x"][i : i + 2] for i in range(0, len(batch["x"]), 2)]}

    workers = om.Workers(2, kind=kind)
    assert data.map(scale, workers=workers)["y"] == [3 * x for x in data["x"]]
    assert data.map(scale).run.rows_computed == 0
    assert data.map(pairs, batched=True, batch_size=100, remove_columns="x", workers=workers)[:] == pairs(data[:])
    assert (dict(os.environ), multiprocessing.get_start_method(allow_none=True)) == before
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "thread"])
def test_each_process_has_its_rank_environment_numbers_and_share_of_the_cores(kind):
    meet, draw = meeting(2), random.random
    random.seed(0)
    np.random.seed(0)

    def init():
        os.environ["SEEN_BY_INIT"] = os.environ["DEVICE"]
        random.seed(0)
        np.random.seed(0)

    def probe(row, rank):
        import threadpoolctl

        meet(rank)
        threads = max((pool["num_threads"] for pool in threadpoolctl.threadpool_info()), default=1)
        device = os.popen("echo %SEEN_BY_INIT%" if os.name == "nt" else "echo $SEEN_BY_INIT").read().strip()
        return {"rank": rank, "device": device, "draws": [draw(), np.random.rand()], "threads": threads}

    workers = om.Workers(2, kind=kind, init=init, env=lambda rank: {"DEVICE": f"gpu{rank}"})
    result = om.dataset({"x": [0] * 10}).map(probe, with_rank=True, workers=workers, ignore="random")
    assert set(zip(result["rank"], result["device"], strict=True)) == {(0, "gpu0"), (1, "gpu1")}
    assert len(np.unique(result["draws"])) == 20
    assert max(result["threads"]) <= max(1, os.cpu_count() // 2)


def test_closures_that_share_a_variable_share_it_in_a_worker():
    last = None

    def put(value):
        nonlocal last
        last = value

    def echo(row):
        put(row["x"])
        found = last
        put(None)
        return {"y": found}

    assert om.map({"x": [1, 2]}, echo, workers=2)["y"] == [1, 2]


def test_spawn_needs_no_main_guard_and_prepares_before_it_unpickles(script):
    done = script("""
        import multiprocessing, os, sys, oncemap as om
        print("main ran")

        def witness():
            return [os.environ.pop("STEPS"), None][0]

        class Captured:
            def __oncemap_key__(self):
                return 0
            def __reduce__(self):
                return witness, ()

        def init():
            os.environ["STEPS"] += f",init(numpy={'numpy' in sys.modules})"

        captured = Captured()
        workers = om.Workers(1, init=init, env={"STEPS": "env"})
        print(om.map({"x": [1]}, lambda row: {"y": captured}, workers=workers, ignore="captured")["y"])
        multiprocessing.set_start_method("spawn")
    """)
    assert done.stdout.splitlines() == ["main ran", "['env,init(numpy=False)']"]


def test_what_a_script_defines_reaches_spawned_workers(script):
    script("""
        import collections, dataclasses, enum, functools, re, typing, oncemap as om

        @functools.cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)

        @functools.singledispatch
        def size(value):
            return 0

        @size.register
        def _(value: str):
            return len(value)

        class Mode(enum.Enum):
            LOUD = 2

        class Pair(typing.NamedTuple):
            a: int

        @dataclasses.dataclass
        class Step:
            mode: Mode
            counts: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(lambda: 1))

            @functools.cached_property
            def pattern(self):
                return re.compile("b+")

            @om.transform(workers=2)
            def run(self, row):
                return {"y": [fib(row["x"]), size("abc"), Pair(self.mode.value).a, self.pattern.search("abb").end()]}

        step = Step(Mode.LOUD)
        step.pattern
        assert step.run.map({"x": [10]})["y"] == [[55, 3, 2, 3]]
    """)


RULES = """
import ssl, threading
LIMIT, MISSING, client, lock, model = 1, object(), ssl.create_default_context(), threading.Lock(), None

class Settings:
    scale = 1

def clip(x, top=MISSING):
    with lock:
        return min(x, LIMIT if top is MISSING else top) * Settings.scale + model["bias"] + 0 * client.check_hostname
"""


def test_values_set_at_run_time_reach_the_workers_and_an_edited_file_is_an_error(script, tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    done = script("""
        import pathlib, oncemap as om, rules
        rules.LIMIT, rules.Settings.scale, rules.model = 5, 10, {"bias": 1}

        @om.transform(workers=2, ignore=["model", "client"])
        def f(row):
            from rules import clip
            return {"y": clip(row["x"])}

        print(f.map({"x": [3, 9]})["y"])
        source = pathlib.Path("rules.py")
        source.write_text(source.read_text().replace("min(", "max("))
        try:
            f.map({"x": [4]})
        except om.TransformError as error:
            print(error)
        print(f.map({"x": [4]}, workers=1)["y"])
    """)
    first, *error, last = done.stdout.splitlines()
    assert (first, last) == ("[31, 51]", "[41]")
    assert "not the same in a worker" in error[0] and "clip" in error[1]


def test_an_environment_that_differs_in_the_worker_is_an_error():
    with pytest.raises(om.TransformError, match=r"not the same in a worker(.|\n)*SCALE"):
        om.map({"x": [1]}, lambda row: {"y": os.getenv("SCALE")}, workers=om.Workers(1, env={"SCALE": "2"}))


def test_what_cannot_be_sent_is_named_and_files_are_left_alone(tmp_path):
    with socket.socket() as line, open("log.txt", "w") as log:
        log.write("kept")
        log.flush()
        clients = {"api": [line]}
        with pytest.raises(om.TransformError, match=r"closure clients\['api'\]\[0\] is a socket(.|\n)*thread"):
            om.map({"x": [1]}, lambda row: {"y": len(clients)}, workers=2, ignore="clients")
        with pytest.raises(om.TransformError, match=r"fn_kwargs\['to'\] is a _io"):
            om.map({"x": [1]}, lambda row, to: {"y": to.write("x")}, fn_kwargs={"to": log}, workers=2, ignore="to")
    assert (tmp_path / "log.txt").read_text() == "kept"


def test_dill_carries_what_cloudpickle_cannot():
    lock = threading.Lock()

    def guarded(row):
        with lock:
            return {"y": row["x"]}

    assert om.map({"x": [1, 2]}, guarded, workers=2)["y"] == [1, 2]


@pytest.mark.parametrize("workers", [7, om.Workers(7, kind="thread")])
def test_async_calls_overlap_up_to_the_bound(workers):
    gauge = {"now": 0, "most": 0}

    async def fetch(row):
        gauge["now"] += 1
        gauge["most"] = max(gauge["most"], gauge["now"])
        while gauge["most"] < 7:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.01)
        gauge["now"] -= 1
        return {"y": 1 // (row["x"] != 13)}

    async def inside_a_running_loop():
        return om.dataset({"x": list(range(60))}).map(fetch, workers=workers, ignore="gauge", on_error="skip")

    result = asyncio.run(inside_a_running_loop())
    assert (gauge["most"], len(result), result.run.errors[0].row) == (7, 59, 13)


def test_async_batches_in_processes():
    async def double(batch):
        return {"y": [2 * x for x in batch["x"]]}

    assert om.map({"x": [1, 2, 3]}, double, batched=True, batch_size=2, workers=om.Workers(2))["y"] == [2, 4, 6]


@pytest.mark.parametrize(
    "make", [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))]
)
def test_any_executor_works_and_stays_usable(make):
    with make(2) as pool:
        for offset in (1, 2):
            result = om.map(
                {"x": list(range(500))}, lambda row, k: {"y": row["x"] + k}, fn_kwargs={"k": offset}, workers=pool
            )
            assert result["y"] == list(range(offset, 500 + offset))
        with pytest.raises(om.TransformError, match="ZeroDivisionError on row 3"):
            om.map({"x": list(range(9))}, lambda row: {"y": 1 / (row["x"] - 3)}, workers=pool)
        assert pool.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    "make", [lambda: om.Workers(0), lambda: om.Workers(1, kind="threads"), lambda: om.Workers(1, kind="thread", env={})]
)
def test_bad_workers(make):
    with pytest.raises(om.InputError):
        make()


MODEL = """
import ssl, oncemap as om
client, name, model = ssl.create_default_context(), "small", None

def load():
    global model
    model = {"loaded": name}

@om.transform(ignore=["model", "client"])
def predict(row):
    return {"y": model["loaded"] * client.check_hostname}
"""


@pytest.mark.parametrize("home", ["module", "script"])
def test_init_can_load_what_the_function_uses(script, tmp_path, home):
    (tmp_path / "lib.py").write_text(MODEL)
    start = "from lib import *\nimport lib\nlib.name = 'large'" if home == "module" else MODEL + "name = 'large'"
    start += "\nclient = type('Client', (), {'check_hostname': 1})"
    script(start + "\nassert predict.map({'x': [1]}, workers=om.Workers(1, init=load))['y'] == ['large']")


def test_a_captured_dataset_is_sent_as_a_handle(script):
    script("""
        import oncemap as om
        table = om.dataset({"v": ["a", "b"]})
        assert om.map({"x": [1]}, lambda row: {"v": table[row["x"]]["v"]}, workers=2)["v"] == ["b"]
    """)


def test_an_exception_of_any_signature_comes_back_as_its_class():
    class Refused(Exception):
        def __init__(self, *, status):
            super().__init__(f"status {status}")
            self.status = status

    def refuse(row):
        raise Refused(status=429)

    ((_, error),) = om.dataset({"x": [1]}).map(refuse, workers=2, on_error="skip").run.errors
    assert (type(error), error.status, str(error)) == (Refused, 429, "status 429")


@pytest.mark.skipif(os.name != "posix", reason="uses process groups")
def test_a_timeout_also_ends_what_the_call_started():
    def shell(row):
        os.system("echo $$ >> pids; exec sleep 600")

    with pytest.raises(om.TransformError, match="passed its timeout"):
        om.map({"x": [1]}, shell, workers=om.Workers(1, timeout=1))
    for pid in map(int, pathlib.Path("pids").read_text().split()):
        with contextlib.suppress(psutil.NoSuchProcess):
            assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_plain_wrapper_of_an_async_function_and_a_nested_async_map():
    async def inner(row):
        return {"y": row["x"]}

    @functools.wraps(inner)
    def blocking(row):
        return asyncio.run(inner(row))

    async def outer(row):
        return om.map([row], inner)[0]

    assert om.map({"x": [1]}, blocking)["y"] == [1]
    with pytest.raises(om.TransformError, match="to_thread"):
        om.map({"x": [1]}, outer)


def test_an_executor_that_is_shut_down():
    with ThreadPoolExecutor(2) as pool:
        pass
    with pytest.raises(om.TransformError, match="takes no more work"):
        om.map({"x": [1]}, dict, workers=pool)
