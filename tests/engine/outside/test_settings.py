"""What is set in a library counts where the function can reach it, and is the same on every kind of worker."""

import contextlib
import decimal

import numpy as np
import pytest

import oncemap as om

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def third(row):
    return {"y": str(decimal.Decimal(row["x"]) / 3)}


def test_the_decimal_context(workers):
    plain = om.key(lambda row: row)
    for precision, expected in [(2, ["0.33", "0.67"]), (3, ["0.333", "0.667"])]:
        with decimal.localcontext(prec=precision):
            assert (
                om.map({"x": [1, 2]}, lambda row: {"y": str(decimal.Decimal(row["x"]) / 3)}, workers=workers)["y"]
                == expected
            )
            assert om.key(lambda row: row) == plain


def test_decimals_in_the_rows():
    for precision, expected in [(2, "0.33"), (3, "0.333")]:
        with decimal.localcontext(prec=precision):
            assert om.map({"x": [decimal.Decimal(1)]}, lambda row: {"y": str(row["x"] / 3)})["y"] == [expected]


@pytest.mark.parametrize("kind", ["inline", "thread", "spawn", "async"])
def test_autocast(kind):
    torch = pytest.importorskip("torch")

    def product(row):
        return {"y": str((torch.ones(1, 1) @ torch.ones(1, 1)).dtype)}

    async def later(row):
        return product(row)

    function, workers = (
        later if kind == "async" else product,
        om.Workers(2, kind=kind) if kind in ("thread", "spawn") else None,
    )
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert om.map({"x": [1, 2]}, function, workers=workers)["y"] == ["torch.bfloat16"] * 2
    assert om.map({"x": [1, 2]}, function, workers=None if kind == "spawn" else workers)["y"] == ["torch.float32"] * 2


def test_a_setting_that_the_function_makes_for_itself_is_no_state():
    def rounded(row):
        with decimal.localcontext(prec=2):
            return third(row)

    def careless(row):
        decimal.getcontext().prec = 2
        return third(row)

    for function in (rounded, careless):
        for rows, computed in [([1, 2], 2), ([1, 2, 4], 1)]:
            with decimal.localcontext():
                assert om.dataset({"x": rows}).map(function).run.rows_computed == computed


def test_options_for_display_count_only_for_code_that_displays():
    pd = pytest.importorskip("pandas")
    data, runs = om.dataset({"x": [1 / 3]}), []
    for precision in (2, 3):
        with pd.option_context("display.precision", precision), np.printoptions(precision=precision):
            shown = data.map(
                lambda row: {"y": pd.Series([row["x"]]).to_string(index=False), "z": str(np.array([row["x"]]))}
            )
            runs.append(
                (shown["y"], shown["z"], data.map(lambda row: {"y": pd.Series([row["x"]]).sum()}).run.rows_computed)
            )
    assert runs == [(["0.33"], ["[0.33]"], 1), (["0.333"], ["[0.333]"], 0)]


def test_defaults_leave_a_key_as_it_is():
    pd = pytest.importorskip("pandas")

    def function(row):
        return pd.Series(np.ones(1)), decimal.Decimal(1)

    before = om.key(function)
    assert "setting" not in before.explain()
    for setting in (pd.option_context("mode.string_storage", "python"), np.errstate(all="raise")):
        with setting:
            assert om.key(function) != before
    with contextlib.suppress(FloatingPointError), np.errstate(all="ignore"):
        assert om.key(function) == before


@pytest.mark.parametrize("hour", ["datetime.datetime.fromtimestamp(0).hour", "calendars.hour(0)"])
def test_the_time_zone(hour, library, program):
    library("calendars", "import time\ndef hour(moment): return time.localtime(moment).tm_hour")
    source = f"import datetime, calendars\nom.dataset({{'x': [0]}}).map(lambda row: {{'y': {hour}}})"
    runs = [program(source, env={"TZ": zone}) for zone in ("UTC0", "EST5", "GMT0")]
    assert runs == [([0], 1), ([19], 1), ([0], 0)]


WORDS = """
    LIMIT, TABLE, _mode = 0, {}, 0
    class Splitter:
        seed = 0
        def __init__(self): self.extra = 0
        def add(self, number): self.extra = number
        def total(self): return self.extra + LIMIT + TABLE.get("a", 0) + _mode + Splitter.seed
        @classmethod
        def set_seed(cls, seed): cls.seed = seed
    default = Splitter()
    add, bound = default.add, default.total
    def set_mode(mode):
        global _mode
        _mode = mode
    def configure(number): add(number)
    def total(): return default.total()
"""
SETTERS = {
    "module": ("words.LIMIT = N", "words.total()"),
    "class": ("from words import Splitter as S\nS.seed = N", "words.total()"),
    "entry": ("words.TABLE['a'] = N", "words.total()"),
    "update": ("from words import TABLE\nTABLE.update(a=N)", "words.total()"),
    "object": ("words.default.extra = N", "words.total()"),
    "method": ("words.add(N)", "words.total()"),
    "class method": ("words.Splitter.set_seed(N)", "words.total()"),
    "function": ("def main():\n    import words as w\n    w.set_mode(N)\nmain()", "words.total()"),
    "behind a bound method": ("words.configure(N)", "words.bound()"),
    "beneath": ("words.LIMIT = N", "outer.total()"),
    "called beneath": ("words.set_mode(N)", "outer.total()"),
}


@pytest.mark.parametrize("setter", SETTERS)
def test_state_in_a_library_counts_and_reaches_workers(setter, library, program):
    library("words", WORDS), library("outer", "import words\ndef total(): return words.total()")
    statement, call = SETTERS[setter]
    function = f"om.dataset({{'x': [0, 0]}}).map(lambda row: {{'y': {call}}}, workers=int(sys.argv[2]))"
    source = f"import sys, outer, words\nN = int(sys.argv[1])\n{statement}\n{function}"
    assert program(f"import sys, outer, words\n{function}", 0, 1) == ([0, 0], 2)
    assert program(source, 1, 2) == ([1, 1], 2)
    assert ("starts again" in program.stderr) == (setter == "called beneath")
    assert [program(source, 1, 1), program(source, 2, 1)] == [([1, 1], 0), ([2, 2], 2)]


def test_a_credential_in_a_library_reaches_workers_and_does_not_count(library, program):
    library("service", "api_key = None\ndef ask(): return bool(api_key)")
    source = """
        import sys, service
        service.api_key = sys.argv[1]
        om.dataset({"x": [0, 0]}).map(lambda row: {"y": service.ask()}, workers=2)
    """
    assert [program(source, "one"), program(source, "two")] == [([True, True], 2), ([True, True], 0)]


def test_a_setting_that_cannot_be_sent_is_an_error(library, script):
    library("service", "source = None\ndef ask(): return source and source.name")
    source = """
        import oncemap as om, service
        service.source = open("main.py")
        om.map({"x": [0, 0]}, lambda row: {"y": service.ask()}, workers=2)
    """
    assert "service.source could not be set as it is here" in script(source, check=False).stderr


@pytest.mark.parametrize(("form", "name"), [("numpy", "numpy"), ("arrow", "pyarrow"), ("pandas", "pandas")])
def test_the_library_of_the_batch_format_counts(form, name, monkeypatch):
    library, data = pytest.importorskip(name), om.dataset({"x": [1]})
    before = data.map(lambda batch: {"y": [0]}, batched=True, batch_format=form).run.key
    monkeypatch.setattr(library, "__version__", "99.0")
    assert data.map(lambda batch: {"y": [0]}, batched=True, batch_format=form).run.key != before
