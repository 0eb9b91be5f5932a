"""What a memoized function says, and ``clear``."""

from pathlib import Path

import pytest

import oncemap as om

FACTOR = 2
RATES = {"a": 1, "b": 2}


def scaled(number, name="a", **more):
    return number * FACTOR * RATES[name]


def test_a_new_argument_is_not_recomputing(capsys):
    step = om.memoize(scaled)
    for number in range(12):
        step(number, "ab"[number % 2], **{f"extra{number % 3}": 1})
    said = capsys.readouterr().err
    assert said.count("scaled: computed") == 12 and "recomputing" not in said


def test_an_edit_is_named_for_each_call_that_it_undoes(capsys, monkeypatch):
    step = om.memoize(scaled)
    step(1), step(2)
    monkeypatch.setitem(globals(), "FACTOR", 3)
    step(5)
    assert "recomputing" not in capsys.readouterr().err
    step(1), step(2)
    assert capsys.readouterr().err.count("recomputing, since scaled -> global FACTOR changed: 2 -> 3\n") == 2


def test_an_edit_is_named_once_in_a_loop_longer_than_the_history(capsys, monkeypatch):
    step = om.memoize(scaled)
    for factor in (2, 3):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        assert [step(number) for number in range(20)][1] == factor
    assert capsys.readouterr().err.count("recomputing, since scaled -> global FACTOR changed") == 1


@pytest.mark.parametrize("kind", [str, Path])
def test_another_file_is_a_new_argument_and_new_content_is_not(kind, capsys):
    step = om.memoize(lambda path: Path(path).read_text())
    for name, text in (("a.txt", "one"), ("copy.txt", "one"), ("b.txt", "two")):
        Path(name).write_text(text)
        step(kind(name))
    assert "recomputing" not in capsys.readouterr().err
    Path("b.txt").write_text("other")
    assert step(kind("b.txt")) == "other"
    assert "recomputing" in capsys.readouterr().err


def test_progress_false_is_silent_and_shares_the_results(capsys, monkeypatch):
    step = om.memoize(scaled, progress=False)
    step(1)
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert step(1) == om.memoize(scaled)(1) == 3
    assert capsys.readouterr().err == ""
    with pytest.raises(om.InputError, match="pickle is 'no', but must be True or False"):
        om.memoize(pickle="no")
    with pytest.raises(TypeError, match="memoize has no option 'verify'"):
        om.memoize(verify=2)


def defined(source, file):
    names = {"__name__": "__main__", "__file__": file}
    exec(source, names)
    return om.memoize(next(value for value in reversed(names.values()) if callable(value)))


def test_clear_removes_all_of_one_function_and_nothing_of_a_namesake():
    cache = om.Cache()
    old, new = (defined(f"def load(x): return x + {n}", "a.py") for n in (1, 2))
    other = defined("def load(x): return -x", "b.py")
    assert new.clear().entries == []
    old(1), new(1), new(2), other(1), new(3)
    cache.pin(next(entry.id for entry in cache.entries()))
    assert len(new.clear().entries) == 3
    new(3), other(1), new(1)
    assert cache.stats().hits == 2


def test_clear_reaches_the_calls_that_a_renamed_function_hits():
    defined("def load(x): return x + 1", "a.py")(1)
    renamed = defined("def fetch(x): return x + 1", "b.py")
    renamed(1)
    assert om.Cache().stats().hits == 1
    renamed.clear()
    assert om.Cache().entries() == []


@pytest.mark.parametrize("body", ["{}(x)", "next({}(one) for one in [x])"])
def test_clear_spares_a_function_that_differs_only_in_what_it_calls(body):
    label, summary = (
        defined(f"def {helper}(x): return {n}\ndef {name}(x): return {body.format(helper)}", "a.py")
        for n, (name, helper) in enumerate([("label", "classify"), ("summary", "shorten")])
    )
    label(1), summary(1)
    assert [entry.name for entry in label.clear().entries] == ["label"]


def test_clear_on_a_method_and_in_a_cache_that_is_read_only(monkeypatch):
    class Model:
        @om.memoize
        def predict(self, x):
            return x

    Model().predict(1)
    with monkeypatch.context() as patch, pytest.raises(om.CacheError, match="readonly"):
        patch.setenv("ONCEMAP_MODE", "readonly")
        Model.predict.clear()
    assert len(Model().predict.clear().entries) == 1
