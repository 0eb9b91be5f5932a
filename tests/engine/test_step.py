"""What every kind of step shares: drift, the reasons for a miss, and claims."""

import subprocess
import sys
from pathlib import Path

import pytest

import oncemap as om


class Rule:
    def __init__(self, number):
        self.__dict__.update({f"field{at}": number + at for at in range(1 + number % 20)})


RULES = [Rule(number) for number in range(150)]  # more than a key's tree shows
SUFFIX = Path("suffix.txt")
editor = []  # stands for someone who saves a file while a step runs


def suffix():
    text = SUFFIX.read_text() + str(len(list(RULES)))
    while editor:
        editor.pop()()
    return text


def label(row):
    return {"y": suffix()}


def labels():
    yield suffix()


STEPS = {
    "map": lambda: om.dataset({"x": [0, 1]}).map(label, ignore="editor")["y"][1],
    "whole map": lambda: om.dataset({"x": [0, 1]}).map(label, ignore="editor", reuse="dataset")["y"][1],
    "memoize": lambda: om.memoize(suffix, ignore="editor")(),
    "snapshot": lambda: [*om.snapshot(labels, ignore="editor")][0],  # noqa: RUF015  (a pass must reach its end)
}


@pytest.mark.filterwarnings("ignore:a file changed while")
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_file_edited_during_a_run_keeps_it_out_of_the_cache_however_large_the_key(step, capsys):
    SUFFIX.write_text("old")
    editor.append(lambda: subprocess.run([sys.executable, "-c", "open('suffix.txt', 'w').write('new')"]))
    step()
    SUFFIX.write_text("old")
    capsys.readouterr()
    assert step() == "old150"
    assert "or was not kept" in capsys.readouterr().err


def test_a_change_of_state_does_not_hide_a_change_of_file():
    seen = []

    def count(row):
        seen.append(row["x"])
        if len(seen) == 3 and editor:
            editor.pop()()
        return {"y": f"{len(seen)} {SUFFIX.read_text()}"}

    SUFFIX.write_text("old")
    editor.append(lambda: SUFFIX.write_text("new"))
    with pytest.warns(UserWarning, match="its own state"), pytest.warns(UserWarning, match="suffix.txt changed"):
        assert om.map({"x": [0, 1, 2]}, count, ignore="editor")["y"] == ["1 old", "2 old", "3 new"]
    SUFFIX.write_text("old"), seen.clear()
    with pytest.warns(UserWarning, match="its own state"):
        assert om.map({"x": [0, 1, 2]}, count, ignore="editor")["y"] == ["1 old", "2 old", "3 old"]


def test_a_variable_that_is_named_like_a_file_is_state():
    file = {"depends_on x": 0}

    def count(row):
        file["depends_on x"] = number = file["depends_on x"] + 1
        return {"y": number}

    with pytest.warns(UserWarning, match="its own state"):
        assert om.map({"x": [0, 0]}, count)["y"] == [1, 2]


def test_only_one_module_reads_the_mode():
    sources = {path: path.read_text(encoding="utf-8") for path in Path(om.__file__).parent.rglob("*.py")}
    assert [path.name for path, text in sources.items() if '"ONCEMAP_MODE"' in text] == ["step.py"]
