"""What would leave a worker waiting for ever: locks that arrive taken, other threads, and unfinished imports."""

import functools
import importlib
import logging
import os
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import oncemap as om
from oncemap.engine.workers import ties
from oncemap.engine.workers.pickling import dumps

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
LOCKS = [
    threading.Lock,
    threading.RLock,
    threading.Condition,
    threading.BoundedSemaphore,
    lambda: threading.Condition(threading.Lock()),
]


def in_a_worker(function, kind="spawn", **options):
    workers = om.Workers(1, kind=kind, timeout=30)
    return om.map({"x": [1]}, lambda row: {"y": function()}, workers=workers, **options)["y"][0]


@contextmanager
def another_thread_in(work):
    """`work` is given a function that waits until the block ends."""
    entered, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=work, args=[lambda: entered.set() or done.wait()])
    thread.start()
    try:
        assert entered.wait(60)
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("kind", ["spawn", pytest.param("fork", marks=forks)])
def test_locks_that_another_thread_holds_arrive_free(kind):
    locks = [make() for make in LOCKS]

    def hold(wait):
        for lock in locks:
            lock.acquire()
        wait()

    with another_thread_in(hold):
        assert in_a_worker(lambda: [lock.acquire(blocking=False) for lock in locks], kind) == [True] * len(LOCKS)


def test_a_condition_keeps_its_lock_and_a_thread_its_own_values():
    lock, local = threading.RLock(), threading.local()
    local.size = 3
    lock, condition, local = pickle.loads(dumps((lock, threading.Condition(lock), local)))
    with lock:
        condition.notify_all()  # it raises unless its lock is held
    assert local.size == 3


def test_an_engine_that_has_been_used_makes_new_connections():
    sqlalchemy = pytest.importorskip("sqlalchemy")

    def ask(engine, query):
        with engine.begin() as connection:
            return connection.execute(sqlalchemy.text(query)).scalar()

    def filled(url):
        engine = sqlalchemy.create_engine(url)
        with engine.begin() as connection:
            connection.execute(sqlalchemy.text("create table prices as select 7 as price"))
        return engine

    engine = filled("sqlite:///shop.db")
    assert in_a_worker(lambda: ask(engine, "select price from prices"), ignore="engine") == 7
    engine.dispose()
    engine = filled("sqlite://")
    with pytest.raises(om.TransformError, match=r"cannot send(.|\n)*sqlite3.Connection"):
        in_a_worker(lambda: ask(engine, "select price + 1 from prices"), ignore="engine")
    engine.dispose()


def test_weak_references_still_lead_somewhere():
    class Node:
        size = 3

        def double(self):
            return 2 * self.size

    root, others = Node(), [Node() for _ in range(6)]
    root.child = Node()
    root.child.parent = weakref.ref(root)
    reference, proxy, method = weakref.ref(others[0]), weakref.proxy(others[1]), weakref.WeakMethod(others[2].double)
    tables = weakref.WeakSet(others[3:4]), weakref.WeakValueDictionary(a=others[4]), weakref.WeakKeyDictionary()
    tables[2][others[5]] = 1
    dead = weakref.ref(Node())

    def follow():
        sizes = [reference().size, proxy.size, method()(), *map(len, tables)]
        return [*sizes, int(root.child.parent() is root), int(dead() is None)]

    assert in_a_worker(follow) == follow() == [3, 3, 6, 1, 1, 1, 1, 1]
    assert not ties.take_referents()


@forks
def test_a_fork_while_a_thread_fills_a_cached_property():
    class Lazy:
        def __init__(self, make):
            self.make = make

        @functools.cached_property
        def value(self):
            return self.make()

    with another_thread_in(lambda wait: Lazy(wait).value):
        assert in_a_worker(lambda: Lazy(int).value, "fork") == 0


@forks
def test_a_fork_while_a_thread_is_writing_a_log():
    reading, writing = os.pipe()
    log = logging.Logger("piped")
    with open(reading, "rb", buffering=0) as pipe, open(writing, "w") as stream, ThreadPoolExecutor(2) as pool:
        log.addHandler(logging.StreamHandler(stream))
        pool.submit(log.warning, "a" * 2**20)
        pipe.read(1)  # the rest does not fit in the pipe, so that thread holds the handler's lock and the file's

        def drain():
            while not os.path.exists("forked"):
                threading.Event().wait(0.01)
            return b"".join(iter(lambda: pipe.read(2**16), b""))

        def write():
            open("forked", "a").close()
            return log.warning("!") or 1

        logged = pool.submit(drain)
        try:
            assert in_a_worker(write, "fork", ignore="log") == 1
        finally:
            Path("forked").touch()
            stream.close()
        assert b"!" in logged.result()


@forks
def test_a_fork_while_a_thread_is_importing(monkeypatch, tmp_path):
    Path("slow.py").write_text("import os, sys\nsys.pauses.get(os.getpid(), int)()\nSIZE = 5")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "pauses", pauses := {}, raising=False)
    load = importlib.import_module
    with another_thread_in(lambda wait: pauses.update({os.getpid(): wait}) or load("slow")):
        assert in_a_worker(lambda: load("slow").SIZE, "fork", ignore="load") == 5
    del sys.modules["slow"]


@forks
def test_a_forked_worker_can_use_a_pool_whose_threads_stayed_behind():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(abs, -1).result() == 1
        assert in_a_worker(lambda: pool.submit(abs, -2).result(), "fork") == 2


RUN = "print(om.map({'x': [1, 2]}, f, workers=om.Workers(1), refresh=True)['y'])"
IMPORTS = {
    "a module that imports the one that maps": {
        "first.py": "SIZE = 1\ndef base(x): return x + SIZE\nimport second\nsecond.run()",
        "second.py": "import oncemap as om, first\nfrom first import SIZE\n"
        f"def f(row): return {{'y': first.base(row['x']) * SIZE}}\ndef run(): {RUN}",
    },
    "an import inside the function": {
        "first/__init__.py": "from . import steps",
        "first/steps.py": "def base(x): return x + 1\nfrom . import maps",
        "first/maps.py": "import oncemap as om, socket\nunused = socket.socket()\n"
        f"def f(row):\n from first.steps import base\n return {{'y': base(row['x'])}}\n{RUN}",
    },
}


def python(command):
    done = subprocess.run([sys.executable, "-c", command], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("layout", IMPORTS)
def test_a_map_during_a_circular_import(layout):
    for name, source in IMPORTS[layout].items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)
    assert python("import first") == ["[2, 3]"]


def test_a_map_during_a_reload():
    Path("steps.py").write_text(f"import oncemap as om\ndef f(row): return {{'y': row['x'] + 1}}\n{RUN}")
    assert python("import importlib, steps; importlib.reload(steps)") == ["[2, 3]"] * 2
