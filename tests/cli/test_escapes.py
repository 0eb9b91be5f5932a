"""A terminal escape in a name from data is spelt out wherever the name is shown."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

import oncemap as om
from oncemap.cli import oncemap
from oncemap.engine import report

NAME, SPELT = "\x1b]0;title\x07", r"\x1b]0;title\x07"


def test_datasets_runs_and_keys():
    data = om.dataset({NAME: [{NAME: 1}]})

    def named():
        return None

    named.__qualname__ = named.__name__ = NAME
    for text in (repr(data), str(data.map(dict, desc=NAME).run), om.key(named).explain(), repr(om.key(named))):
        assert SPELT in text
        assert "\x1b" not in text


def test_the_bar(monkeypatch, capsys):
    monkeypatch.setattr(report, "_has_screen", lambda: True)
    monkeypatch.setattr(report, "_BAR_AFTER", -1)
    progress = report.Report(NAME)
    progress.expect(2)
    progress.advance(1)
    progress.close()
    assert SPELT in capsys.readouterr().err


def test_a_usage_error():
    result = CliRunner().invoke(oncemap, ["export", "id", "a.csv", NAME])
    assert SPELT in result.stderr


def test_an_error_keeps_its_own_line_breaks():
    assert str(om.TransformError(f"{NAME} failed.\n  Do this.")) == f"{SPELT} failed.\n  Do this."


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such names")
def test_the_names_of_files():
    Path(f"{NAME}\n.csv").write_text("n\n1\n2\nx\n")
    with pytest.warns(UserWarning) as warned:
        om.read("*.csv")
    with pytest.raises(om.InputError) as raised:
        om.read("*.csv", dtype="int")
    for message in (warned[0].message, raised.value):
        assert str(message).startswith(rf"{SPELT}\n.csv, line 4: ")


def test_the_reprs_of_steps():
    def step():
        return []

    step.__name__ = step.__qualname__ = "\x1b[2J"
    assert all(r"\x1b[2J" in repr(wrap(step)) for wrap in (om.memoize, om.snapshot, om.transform))
