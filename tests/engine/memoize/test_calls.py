"""Which calls are the same call, and what happens around one."""

import asyncio
import functools
import inspect
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oncemap as om


def test_arguments_count_however_they_are_given():
    calls = []

    @om.memoize
    def add(a, /, b=2, *rest, scale=1, **more):
        calls.append(1)
        return (a + b + sum(rest) + sum(more.values())) * scale

    assert [add(1), add(1, 2), add(1, b=2, scale=1)] == [3, 3, 3]
    assert len(calls) == 1
    assert [add(1, 3), add(1, 2, 3), add(1, scale=2), add(1, a=5), add(1, x=4), add(1, x=5)] == [4, 6, 6, 8, 7, 8]
    assert repr(add(1.0)) == "3.0"
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        add()


def test_ignore_version_and_depends_on(tmp_path):
    calls = []

    def step(x, client=None, **options):
        calls.append(client)
        return x

    (tmp_path / "db").write_text("one")
    first = om.memoize(ignore=["client", "verbose"], depends_on="db")(step)
    first(1, "a", verbose=True), first(1, "b", verbose=False)
    assert calls == ["a"]
    (tmp_path / "db").write_text("two")
    first(1, "c"), om.memoize(step, ignore="client", depends_on="db", version=2)(1, "d")
    assert calls == ["a", "c", "d"]


def test_an_argument_without_a_key_is_named():
    with pytest.raises(om.UnhashableError, match="argument rows is a live generator"):
        om.memoize(lambda rows: list(rows))(row for row in "ab")


def test_tables_and_arrays_count_by_value():
    calls = []

    @om.memoize
    def total(data):
        calls.append(1)
        return int(sum(data["a"]))

    assert [total({"a": np.arange(size)}) for size in (3, 3, 4)] == [3, 3, 6]
    assert [total(om.dataset({"a": values})) for values in ([1, 2], [1, 2], [5])] == [3, 3, 5]
    assert len(calls) == 4


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @om.memoize
    def apply(self, x):
        print("ran")
        return self.factor * x

    @om.memoize
    @classmethod
    def named(cls, x):
        return cls.__name__ * x

    @staticmethod
    @om.memoize
    def double(x):
        return 2 * x


@om.memoize
def square(x):
    """The square."""
    return x * x


def test_methods(capsys):
    assert [Scaler(2).apply(3), Scaler(2).apply(3), Scaler(3).apply(3), Scaler.apply(Scaler(4), 3)] == [6, 6, 9, 12]
    assert capsys.readouterr().out.count("ran") == 3
    assert (Scaler.named(1), Scaler(1).double(2)) == ("Scaler", 4)


def test_it_stands_in_for_the_function():
    assert (square.__name__, square.__doc__, str(inspect.signature(square))) == ("square", "The square.", "(x)")
    assert pickle.loads(pickle.dumps(square))(3) == 9
    assert om.dataset({"a": [2]}).map(lambda row: {"b": square(row["a"])})["b"] == [4]


def test_other_callables():
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    for function in (functools.partial(pow, 2), logged(lambda x: 2**x), functools.partial(lambda b, x: b**x, 2)):
        assert [om.memoize(function)(x) for x in (3, 4, 3)] == [8, 16, 8]
    assert [om.memoize(max)(1, x) for x in (2, 3)] == [2, 3]


def test_recursion():
    calls = []

    @om.memoize
    def fibonacci(n):
        calls.append(n)
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @om.memoize(ignore="attempt")
    def retried(attempt=0):
        return retried(1) if not attempt else "done"

    assert (fibonacci(10), len(calls), retried()) == (55, 11, "done")


def test_decorating_is_light(script, cache_dir):
    source = """
        import sys, oncemap
        oncemap.memoize(lambda: 1)
        print([name for name in ("numpy", "pyarrow", "filelock") if name in sys.modules])
    """
    assert script(source).stdout.strip() == "[]"
    assert not cache_dir.exists()


def test_a_new_process_hits_and_a_miss_says_why(script, cache_dir):
    source = """
        import os, oncemap as om
        LIMIT = {}

        @om.memoize
        def step(token):
            import colorsys, email.mime.text
            print("ran")
            return LIMIT + len(token) + len(os.environ["PASSWORD"])

        print(step("hunter2-token"))
    """
    runs = [script(source.format(limit), env={"PASSWORD": "hunter2"}) for limit in (1, 1, 2)]
    assert [run.stdout.split() for run in runs] == [["ran", "21"], ["21"], ["ran", "22"]]
    assert "recomputing, since step -> global LIMIT changed: 1 -> 2" in runs[2].stderr
    assert not any(b"hunter2" in path.read_bytes() for path in cache_dir.rglob("*") if path.is_file())


def test_nested_keys_store_no_strings(cache_dir):
    def items(token):
        yield len(token)

    inner = om.memoize(lambda token: len(str(token)))
    outer = om.memoize(lambda token: [inner(token), *om.snapshot(items, fn_kwargs={"token": token})])
    assert [outer(token) for token in ("hunter2.key", "db://hunter2/a.b")] == [[11, 11], [16, 16]]
    assert not any(b"hunter2" in path.read_bytes() for path in cache_dir.rglob("*") if path.is_file())


def test_exceptions_pass_through_and_are_not_kept():
    calls = []

    @om.memoize
    def step():
        calls.append(1)
        raise KeyError("boom")

    for _ in range(2):
        with pytest.raises(KeyError, match="boom"):
            step()
    assert len(calls) == 2


def test_generators_are_refused():
    with pytest.raises(om.InputError, match=r"oncemap\.snapshot"):
        om.memoize(lambda: (yield 1))


def test_a_step_that_changes_its_argument_always_runs():
    @om.memoize
    def shifted(values):
        values += 1
        return int(values.sum())

    for _ in range(2):
        values = np.zeros(2)
        with pytest.warns(UserWarning, match=r"(?s)argument values.*copy\(\)"):
            assert shifted(values) == 2
        assert values.tolist() == [1, 1]


class Table:
    def __init__(self, rows):
        self.rows = rows

    def smallest(self):
        self.rows.sort()
        return self.rows[0]


def _smallest(rows):
    rows.sort()
    return int(rows[0])


def _sorted_rows(rows):
    rows.sort()
    yield from rows


@pytest.mark.parametrize(
    "run",
    [
        lambda: om.memoize(_smallest)([2, 1]),
        lambda: om.memoize(_smallest)(np.array([2, 1])),
        lambda: om.memoize(Table([2, 1]).smallest)(),
        lambda: list(om.snapshot(_sorted_rows, fn_kwargs={"rows": [2, 1]})),
    ],
    ids=["list", "array", "self", "fn_kwargs"],
)
def test_changed_input_is_never_offered_to_ignore(run):
    with pytest.warns(UserWarning, match="work on a copy") as caught:
        run()
    assert "ignore" not in str(caught[0].message)


def test_a_step_that_works_on_a_copy_is_cached_for_each_input(capsys):
    @om.memoize
    def smallest(rows):
        rows = rows.copy()
        rows.sort()
        return rows[0]

    assert [smallest(rows) for rows in ([2, 1], [4, 3], [2, 1])] == [1, 3, 1]
    assert capsys.readouterr().err.count("computed") == 2


@pytest.mark.parametrize(("event", "runs"), [(("os.remove", "some.lock", None), 1), (("os.remove",), 2)])
def test_an_odd_audit_event_never_fails_a_step(event, runs):
    """filelock on Windows sends the first. One that cannot be understood means that the result is not kept."""
    calls = []

    @om.memoize
    def step():
        calls.append(1)
        sys.audit(*event)
        return 1

    assert [step(), step()] == [1, 1]
    assert len(calls) == runs


def test_a_step_that_changes_its_state_always_runs():
    seen = {}

    def step(name):
        return seen.setdefault(name, len(seen))

    for _ in range(2):
        seen.clear()
        with pytest.warns(UserWarning, match=r'ignore=\["seen"\]'):
            assert [om.memoize(step)(name) for name in "ab"] == [0, 1]


def test_threads_make_one_call():
    calls, start = [], threading.Barrier(4)

    @om.memoize
    def step():
        calls.append(1)
        time.sleep(0.2)
        return [1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: (start.wait(), step())[1], range(4))) == [[1]] * 4
    assert len(calls) == 1


def test_processes_make_one_call(tmp_path):
    (tmp_path / "main.py").write_text(
        "import time, oncemap as om\n@om.memoize\ndef f():\n  print('ran')\n  time.sleep(1)\n  return 5\nprint(f())"
    )
    running = [subprocess.Popen([sys.executable, "main.py"], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted(process.communicate()[0] for process in running) == ["5\n", "5\n", "ran\n5\n"]


def test_async_calls_share_one_run_and_keep_their_files_apart(tmp_path):
    calls = []

    @om.memoize
    async def read(number):
        calls.append(number)
        await asyncio.sleep(0.05)
        return await asyncio.to_thread(lambda: (tmp_path / chr(ord("a") + number)).read_text())

    async def main():
        return await asyncio.gather(read(0), read(1), read(0))

    (tmp_path / "a").write_text("A"), (tmp_path / "b").write_text("B")
    assert asyncio.run(main()) == ["A", "B", "A"]
    (tmp_path / "b").write_text("new")
    assert asyncio.run(main()) == ["A", "new", "A"]
    assert calls == [0, 1, 1]


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_a_missing_or_damaged_object_is_a_miss(cache_dir, harm, capsys):
    calls = []

    @om.memoize
    def step():
        calls.append(1)
        return np.arange(100_000), "too long for the entry" * 200

    step()
    for number, path in enumerate(list(cache_dir.rglob("*.arrow")), 2):
        harm(path)
        assert step()[0].sum() == step()[0].sum() == 4_999_950_000
        assert len(calls) == number
    assert len(calls) == 3
    assert "removed or damaged" in capsys.readouterr().err


def test_clean_up_and_statistics_know_a_result():
    @om.memoize
    def step():
        return np.arange(100_000), om.dataset({"a": [1]}).shuffle(0), om.dataset({"b": [2, 3]}).select([1])

    cache = om.Cache()
    step()
    cache.remove(*(entry.id for entry in cache.entries() if entry.kind != "memo"))
    assert (step()[2]["b"], cache.verify(), cache.stats().hits) == ([3], [], 1)
    cache.remove("step")
    step()
    assert cache.stats().hits == 1


def test_a_cache_that_cannot_be_written_does_not_lose_the_result(cache_dir):
    (cache_dir / "v1").mkdir(parents=True)
    (cache_dir / "v1" / "objects").write_text("in the way")
    with pytest.warns(UserWarning, match="is not cached: cannot write"):
        assert square(10**1500) == 10**3000


def test_modes(monkeypatch, cache_dir):
    hidden = [1]
    step = om.memoize(lambda x=0: hidden[0], ignore="hidden")

    def run(mode, *args):
        monkeypatch.setenv("ONCEMAP_MODE", mode)
        return step(*args)

    def files():
        return {path: path.read_bytes() for path in cache_dir.rglob("*") if path.is_file()}

    assert run("off") == 1
    assert not cache_dir.exists()
    assert (run("on"), run("verify")) == (1, 1)
    hidden[0], before = 2, files()
    assert (run("off"), run("readonly"), run("readonly", 1)) == (2, 1, 2)
    assert files() == before
    with pytest.raises(om.CacheError, match=r"no longer gives its stored result.*1 -> 2"):
        run("verify")
    assert (run("on"), run("refresh"), run("on")) == (1, 2, 2)
