"""A spawned worker serves the next map too, unless it differs in any way from a new one."""

import importlib
import multiprocessing
import os
import random
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import oncemap as om
from oncemap.engine.workers import spares
from oncemap.fingerprint.settings.effects import may_set_something

HELPERS = """
import dataclasses, functools, itertools, logging, re, threading, typing
import numpy as np

LIMIT, SEEN, WEIGHTS, COUNT = 1, {}, np.zeros(2), itertools.count()
log, lock, WORD = logging.getLogger(__name__), threading.Lock(), re.compile("a+")

@dataclasses.dataclass
class Box:
    size: typing.Optional[int] = 0

box = Box()

@functools.cache
def read(path):
    with open(path) as file:
        return file.read()

def note(value, notes=[]):
    notes.append(value)

def clip(x):
    with lock:
        log.debug("clipping")
        return min(x, LIMIT) + box.size + len(WORD.findall("b"))
"""


@pytest.fixture
def helpers(monkeypatch, tmp_path):
    Path("helpers.py").write_text(HELPERS)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("helpers")
    del sys.modules["helpers"]


def run(function=lambda: None, ignore=(), **workers):
    """What a function gives in a worker, and which process that is."""
    data = om.dataset({"x": [os.urandom(8)]})
    options = {"workers": om.Workers(1, **workers), "ignore": ignore}
    done = data.map(lambda row: {"y": function(), "pid": os.getpid(), "x": row["x"]}, **options)
    return done[0]["y"], done[0]["pid"]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for_end(pid):
    deadline = time.monotonic() + 60
    while not has_ended(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_next_map_has_the_same_worker_and_new_random_numbers(helpers):
    first, pid = run(lambda: [helpers.clip(5), random.random(), np.random.rand()], ignore="random")
    second, again = run(lambda: [helpers.clip(0), random.random(), np.random.rand()], ignore="random")
    assert again == pid != os.getpid()
    assert (first[0], second[0]) == (1, 0) and len({*first[1:], *second[1:]}) == 4
    assert not multiprocessing.active_children()


def test_init_runs_once_until_it_or_what_it_read_changes():
    source = """
def init():
    global model
    open("inits.log", "a").write("+")
    model = [scale * int(open("k.txt").read())]
"""
    exec(source, script := {"__name__": "__main__", "scale": 1, "model": None})

    def use(expression):
        return run(eval(f"lambda: {expression}", script), ignore="model", init=script["init"])[0]

    Path("k.txt").write_text("2")
    assert (use("model[0]"), use("model[0] + 1"), Path("inits.log").read_text()) == (2, 3, "+")
    Path("k.txt").write_text("30")
    assert use("model[0]") == 30
    script["scale"] = 10
    assert use("model.pop()") == 300
    assert (use("model[0]"), Path("inits.log").read_text()) == (300, "++++")


def test_an_init_that_uses_the_network_runs_again():
    source = """
def init():
    global model
    with socket.create_connection(address) as line:
        model = line.recv(1).decode()
"""

    def answer(text):
        with suppress(OSError), server.accept()[0] as line:
            line.sendall(text.encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        exec(source, script := {"__name__": "__main__", "socket": socket, "address": server.getsockname(), "model": ""})
        for text in "ab":
            threading.Thread(target=answer, args=[text], daemon=True).start()
            assert run(eval("lambda: model", script), ignore="model", init=script["init"])[0] == text


def test_a_worker_follows_this_process(monkeypatch, tmp_path):
    def probe():
        return [os.popen("echo $COLOUR" if os.name == "posix" else "echo %COLOUR%").read().strip(), os.getcwd()]

    monkeypatch.setenv("COLOUR", "red")
    _, first = run()
    monkeypatch.setenv("COLOUR", "blue")
    assert run(probe)[0] == ["blue", str(tmp_path)]
    assert has_ended(first)
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir("inner")
    assert run(probe)[0] == ["blue", str(tmp_path / "inner")]
    monkeypatch.syspath_prepend(tmp_path / "more")
    assert run(lambda: __import__("sys").path[0])[0] == str(tmp_path / "more")
    assert run(probe, env={"COLOUR": "green"})[0][0] == "green"


def test_an_edited_module_is_not_served_from_an_idle_worker(helpers):
    assert run(lambda: helpers.clip(5))[0] == 1
    Path("helpers.py").write_text(HELPERS.replace("min(x, LIMIT)", "max(x,  LIMIT)"))
    with pytest.raises(om.TransformError, match="not the same in a worker"):
        run(lambda: helpers.clip(5))
    importlib.reload(helpers)
    assert run(lambda: helpers.clip(5))[0] == 5


def test_what_was_sent_for_one_map_is_not_there_for_the_next(helpers):
    helpers.LIMIT = 3
    with np.printoptions(precision=2):
        result, pid = run(lambda: [str(helpers.clip(5)), str(np.array([1 / 3]))])
    assert result == ["3", "[0.33]"]
    assert run(lambda: [str(helpers.clip(5)), str(np.array([1 / 3]))]) == (["3", "[0.33333333]"], pid)
    helpers.LIMIT = 1
    assert run(lambda: sys.modules["help" + "ers".strip()].LIMIT if "helpers" in sys.modules else 1, "sys")[0] == 1


def test_a_file_that_a_library_has_cached_is_read_again():
    import linecache

    def first_line():
        return linecache.getline("words.txt".strip(), 1)

    for text in ("old\n", "newer\n"):
        Path("words.txt").write_text(text)
        assert run(first_line)[0] == text


def test_a_file_that_one_row_named_and_native_code_has_cached_is_read_again(monkeypatch, tmp_path):
    import zoneinfo

    def name(row):
        return {"y": zoneinfo.ZoneInfo(row["zone"]).tzname(None)}

    monkeypatch.setenv("PYTHONTZPATH", str(tmp_path))
    for text in ("OLD", "NEWER"):
        header = struct.pack(">4s16x6l", b"TZif", 0, 0, 0, 0, 1, len(text) + 1)
        Path("zone").write_bytes(header + bytes(6) + text.encode() + b"\0")
        assert om.map({"zone": ["zone"]}, name, workers=om.Workers(1))["y"] == [text]


def test_a_scripts_class_does_not_keep_what_a_call_put_on_it():
    class Tally:
        pass

    def mark():
        had = hasattr(Tally, "mark")
        Tally.mark = 1
        return had

    assert [run(mark, ignore="Tally")[0] for _ in range(2)] == [False, False]


@pytest.mark.filterwarnings("ignore:.*(own state|matches nothing)")
@pytest.mark.parametrize(
    "trace",
    [
        "helpers.SEEN.setdefault(1, 2)",
        "helpers.WEIGHTS.fill(1)",
        "next(helpers.COUNT)",
        "helpers.read('helpers.py')",
        "helpers.note(1)",
        "setattr(helpers.box, 'size', 2)",
        "sys.modules['o' + 's'.strip()].environ.__setitem__('LEFT', '1')",
        "getattr(np, 'set_' + 'printoptions'.strip())(precision=2)",
        "threading.Thread(target=time.sleep, args=[99], daemon=True).start()",
        "setattr(time, 'left', 1)",
    ],
)
def test_a_worker_ends_if_a_call_leaves_a_trace(helpers, trace):
    names = {"helpers": helpers, "os": os, "sys": sys, "np": np, "threading": threading, "time": time}
    function = eval(f"lambda: [{trace}] and open('pid', 'w').write(str(os.getpid()))", names)
    run(function, ignore=["helpers", "sys"])
    pid = int(Path("pid").read_text())
    assert pid != os.getpid() and has_ended(pid)


@pytest.mark.parametrize(
    ("statement", "sets"),
    [
        ("json.dumps = str", True),
        ("json.JSONEncoder.item_separator = ';'", True),
        ("csv.field_size_limit(9)", True),
        ("add_type('a/b', '.b')", True),
        ("import mimetypes; mimetypes.types_map['.b'] = 'a/b'", True),
        ("from string import Template; Template.delimiter = '%'", True),
        ("old = np.seterr(all='ignore'); row['y'] = old", True),
        ("getattr(json, 'encoder').INFINITY = 1", True),
        ("row['y'] = json.dumps(sorted(set(row)))", False),
        ("y = np.zeros(2); y[0] = 1; y.sort(); print(y)", False),
        ("with np.errstate(all='ignore'): json.dump(row, open('out', 'a'))", False),
    ],
)
def test_which_code_sets_something_in_a_library(statement, sets):
    exec(f"import csv, json, numpy as np\nfrom mimetypes import add_type\ndef f(row):\n {statement}", names := {})
    assert may_set_something(om.key(names["f"])._reach) == sets


@pytest.mark.skipif(sys.platform != "linux", reason="reads what a process holds as Linux shows it")
def test_an_idle_worker_holds_no_model_and_nothing_of_the_cache_and_soon_ends(monkeypatch, cache_dir):
    def megabytes(pid):
        return psutil.Process(pid).memory_info().rss // 2**20

    weights = np.ones(200 * 2**17)
    held, pid = run(lambda: megabytes(os.getpid()) * int(weights[0]))
    assert megabytes(pid) < held - 150
    worker = psutil.Process(pid)
    assert not [file for file in (*worker.open_files(), *worker.memory_maps()) if file.path.startswith(str(cache_dir))]
    monkeypatch.setattr(spares, "IDLE_SECONDS", 0.1)
    _, pid = run()
    wait_for_end(pid)


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_an_idle_worker_may_be_interrupted_or_killed():
    import signal

    _, pid = run()
    os.kill(pid, signal.SIGINT)
    assert run(lambda: 1)[0] == 1
    pid = run()[1]
    os.kill(pid, signal.SIGKILL)
    assert run(lambda: 2)[0] == 2


def test_threads_never_share_a_worker():
    def meet(own):
        with socket.create_connection(address) as line:
            line.recv(1)
        return own

    server = socket.create_server(("127.0.0.1", 0))
    server.settimeout(120)
    address, results, (_, idle) = server.getsockname(), {}, run()
    threads = [threading.Thread(target=lambda own=own: results.update([run(lambda: meet(own))])) for own in "ab"]
    for thread in threads:
        thread.start()
    with server, server.accept()[0], server.accept()[0]:
        pass  # both calls are under way
    for thread in threads:
        thread.join()
    assert results.keys() == {"a", "b"} and len({*results.values()}) == 2 and idle in results.values()
    assert run(lambda: 3)[0] == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_fork_has_its_own_workers_and_all_end_with_their_parents(script):
    done = script("""
        import os, sys, warnings, oncemap as om
        from oncemap.engine.workers import spares
        spares.IDLE_SECONDS = 1e6
        warnings.simplefilter("ignore", DeprecationWarning)

        def show(x):
            done = om.map({"x": [x]}, lambda row: {"y": [row["x"], os.getpid()]}, workers=2, progress=False)
            print(done["y"][0][1], flush=True)

        show(1)
        if not (child := os.fork()):
            show(2)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        show(3)
    """)
    first, forks, again = map(int, done.stdout.split())
    assert first == again != forks and has_ended(first) and has_ended(forks)
    assert "Traceback" not in done.stderr
