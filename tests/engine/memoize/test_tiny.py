"""Thousands of quick calls: what they take on the disk, and that their shortcuts lose nothing."""

import itertools
import json

import pytest
from click.testing import CliRunner

import oncemap as om
from oncemap.cache import history
from oncemap.cache.store import journal
from oncemap.cli import oncemap as group
from oncemap.engine import arguments

FACTOR = 2


def scaled(number):
    return number * FACTOR


def inverse(number):
    return 1 / scaled(number)


def cli(*args):
    done = CliRunner().invoke(group, args, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def space(folder):
    files = (path.stat() for path in folder.glob("v1/*/**/*") if path.is_file())
    return sum(max(status.st_size, 512 * getattr(status, "st_blocks", 0)) for status in files)


@pytest.fixture(autouse=True)
def every_call_is_quick(monkeypatch):
    monkeypatch.setattr(history, "_QUICK_SECONDS", 1000.0)


def test_a_call_takes_one_file_and_the_size_is_what_the_disk_spends(cache_dir):
    step = om.memoize(scaled)
    assert [step(number) for number in [*range(50), *range(50)]] == [*range(0, 100, 2)] * 2
    assert [path.parent.name for path in cache_dir.glob("v1/*/**/*.*")].count("entries") == 50
    assert len(list(cache_dir.glob("v1/*/**/*.*"))) == 53  # with the first key, the runs and their journal
    stats = om.Cache().stats()
    assert (stats.runs, stats.hits, stats.size) == (100, 50, space(cache_dir))
    assert om.Cache().verify() == []


def test_max_size_bounds_the_disk_and_spares_what_was_used_last(cache_dir):
    cache = om.Cache(max_size="400kB")
    step = om.memoize(scaled, cache=cache)
    for number in range(1, 150):
        step(0), step(number)
    assert space(cache_dir) <= 400_000
    assert cache.stats().hits == 148


def test_an_edit_between_two_calls_misses_and_is_explained(monkeypatch, capsys):
    step = om.memoize(inverse)
    assert [step(4), step(1), step(1)] == [0.125, 0.5, 0.5]
    monkeypatch.setitem(globals(), "FACTOR", 4)
    assert step(1) == 0.25
    assert "global FACTOR changed: 2 -> 4" in capsys.readouterr().err
    assert "global FACTOR changed: 2 -> 4" in cli("why", "inverse")
    new, old, _ = om.Cache().entries()
    assert "2 -> 4" in CliRunner().invoke(group, ["diff", old.key[:12], new.key[:12]]).stdout
    assert "global FACTOR = 4" in cli("show", new.id)
    monkeypatch.setattr(scaled, "__code__", (lambda number: number + FACTOR).__code__)
    assert step(1) == 0.2


def test_a_quick_call_that_fails_leaves_its_key():
    step = om.memoize(inverse)
    step(1)
    with pytest.raises(ZeroDivisionError):
        step(0)
    assert "argument number = 0" in cli("key", "inverse", "--tree")


def test_a_process_that_ends_abruptly_loses_no_count(script):
    source = """
        import os, oncemap as om
        step = om.memoize(abs)
        for number in range(300):
            step(number % 10)
        os._exit(0)
    """
    om.memoize(abs)(0)
    script(source)
    om.memoize(abs)(-1)
    stats = om.Cache().stats()
    assert (stats.runs, stats.hits) == (302, 291)
    assert "-1" in json.dumps(json.loads(cli("why", "abs", "--json")))


def test_the_journal_stays_short_and_a_torn_line_is_passed_over(cache_dir):
    step = om.memoize(scaled)
    for _ in range(1000):
        step(1)
    [path] = cache_dir.glob("v1/runs/*.jsonl")
    assert path.stat().st_size < journal.FULL_BYTES + 1000
    assert om.Cache().stats().runs == 1000
    path.write_bytes(path.read_bytes()[:-9])
    step(1), step(1)
    assert (om.Cache().stats().runs, om.Cache().verify()) == (1000, [])


def test_a_reader_counts_the_journal_once_and_leaves_it(cache_dir, monkeypatch):
    step = om.memoize(scaled)
    step(1), step(1)
    before = {path: path.read_bytes() for path in cache_dir.glob("v1/runs/*")}
    monkeypatch.setenv("ONCEMAP_MODE", "readonly")
    assert [step(1), step(2), step(2)] == [2, 4, 4]
    assert {path: path.read_bytes() for path in cache_dir.glob("v1/runs/*")} == before


@pytest.mark.parametrize(
    "source",
    [
        "def step(x):\n global N\n N = N + 1\n return N",
        "def bump():\n global N\n N = N + 1\n return N\ndef step(x): return bump()",
        "def step(x):\n globals()['N'] += 1\n return N",
        "def step(x, seen=[]):\n seen.append(x)\n return len(seen)",
        "def step(x):\n step.n = getattr(step, 'n', 0) + 1\n return step.n",
        "def one(): return 1\ndef two(): return 2\ndef step(x):\n global one\n n, one = one(), two\n return n",
        "def get(n=1): return n\ndef step(x):\n n = get()\n get.__defaults__ = (n + 1,)\n return n",
        "def make(n):\n def step(x):\n  nonlocal n\n  n = n + 1\n  return n\n return step\nstep = make(0)",
    ],
)
def test_a_function_of_scalars_that_changes_its_state_is_not_kept(source):
    names = {"__name__": "__main__", "N": 0}
    exec(source, names)
    with pytest.warns(UserWarning, match="its own state"):
        assert om.memoize(names["step"])(0) == 1
    assert om.Cache().entries() == []


@pytest.mark.parametrize("parameters", ["", "a", "a, b=2", "a, /, b=2", "a=1, *, b", "a, /, b, *, c=3", "*, b=2, a"])
def test_arguments_are_bound_as_inspect_binds_them(parameters):
    function = eval(f"lambda {parameters}: None")
    for count, size in itertools.product(range(4), range(4)):
        for names in itertools.permutations("abcd", size):
            args, kwargs = tuple(range(10, 10 + count)), {name: name for name in names}
            bound = arguments.bound(function, args, kwargs)
            assert list(bound.items()) == list(arguments._by_signature(function, args, kwargs).items())
