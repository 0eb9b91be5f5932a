"""Cases that say when a key must stay, change or be refused, and the laws that every one of them is held to.

A case is a program that defines `f`. `<<one|two>>` marks what differs between its two versions, and a line
`--- path` starts another file. Each version runs in its own folder and process, under its own hash seed, and then:

- the keys agree or differ as the case says, and so do the results of `f(3)`, so that a case checks its own claim;
- taking a key twice gives the same key, and a change always has an explanation;
- the first version, sent through cloudpickle to the second process, has the same key there (unless marked `stays`).
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from oncemap.fingerprint import Key

CHOICE = re.compile(r"<<(.*?)\|(.*?)>>", re.S)


def suite(text, needs=()):
    """A fixture that runs all the cases in two processes, and a test for each case. Bind both in a test module."""
    blocks = re.split(r"^=== (.*)\n", text, flags=re.M)[1:]
    cases = dict(zip(blocks[::2], blocks[1::2], strict=True))
    assert len(cases) == len(blocks) // 2

    @pytest.fixture(scope="module", name="observed")
    def observed(tmp_path_factory):
        for name in needs:
            pytest.importorskip(name)
        root = tmp_path_factory.mktemp("cases")
        return dict(zip(cases, zip(*(run(root, cases, side) for side in (1, 2)), strict=True), strict=True))

    @pytest.mark.parametrize("case", cases)
    def test_case(observed, case):
        judge(case, *observed[case])

    return observed, test_case


def run(root, cases, side):
    for number, source in enumerate(cases.values()):
        pieces = ["main.py", *re.split(r"^--- (.*)\n", CHOICE.sub(rf"\{side}", source), flags=re.M)]
        for name, content in zip(pieces[::2], pieces[1::2], strict=True):
            path = root / f"{number}-{side}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, encoding="utf-8")
    env = {**os.environ, "PYTHONHASHSEED": str(side), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [
        sys.executable,
        "-X",
        "faulthandler",
        str(Path(__file__).with_name("observe.py")),
        str(root),
        str(side),
        *cases,
    ]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((root / f"{side}.json").read_text())


def judge(case, one, two):
    expected = case.split()[0].strip(":,")
    for side in (one, two):
        assert "crash" not in side, side["crash"]
        assert ("refusal" in side) == (expected == "refused"), side.get("refusal")
    if expected == "refused":
        return
    first, second = Key.from_json(one["key"]), Key.from_json(two["key"])
    changes = list(map(str, first.diff(second)))
    assert (one["result"] == two["result"]) == (expected == "same"), "the case's results contradict its claim"
    assert (first == second) == (expected == "same"), changes or first.explain()
    assert bool(changes) == (first != second)
    for side, key in ((one, first), (two, second)):
        assert not (changes := key.diff(Key.from_json(side["again"]))), f"a second key differs: {changes}"
    if "stays" not in case.partition(":")[0]:
        assert not (changes := first.diff(Key.from_json(two["shipped"]))), f"a worker's key differs: {changes}"
