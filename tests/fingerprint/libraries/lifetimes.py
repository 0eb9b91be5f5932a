"""Cases for objects that change as they are used, held to the laws of keys and sent to workers as a map sends them.

A case is a program that defines `f(text)`, where `<<one|two>>` marks what differs between its two versions. Each
version runs in a process of its own, under its own hash seed, and then:

- the keys agree or differ as the case says, and so do the results;
- a call leaves the key as it was (unless marked `drifts`);
- the first version, once used, has the same key and result in the second process (unless marked `stays`).
"""

import json
import os
import pickle
import re
import subprocess
import sys
import traceback
import types
from pathlib import Path

import pytest

TEXTS = ("Dr. Ada sold 3 hot kettles. She was running.", "Warm toast isn't cold, said Bo.")


def suite(text, needs=(), preamble=""):
    """A fixture that runs all the cases in two processes, and a test for each case. Bind both in a test module."""
    from importlib.util import find_spec

    from ..laws import CHOICE

    blocks = re.split(r"^=== (.*)\n", text, flags=re.M)[1:]
    cases = dict(zip(blocks[::2], blocks[1::2], strict=True))

    @pytest.fixture(scope="module", name="observed")
    def observed(tmp_path_factory):
        if missing := [name for name in needs if not find_spec(name)]:  # importing some would reach for the network
            pytest.skip(f"needs {missing}")
        root = tmp_path_factory.mktemp("cases")
        for side in "12":
            sources = {name: preamble + CHOICE.sub(rf"\{side}", source) for name, source in cases.items()}
            (root / side).mkdir()
            (root / side / "cases.json").write_text(json.dumps(sources))
            env = os.environ | OFFLINE | {"PYTHONHASHSEED": side, "TMPDIR": str(root)}
            done = subprocess.run([sys.executable, __file__], cwd=root / side, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        return [json.loads((root / side / "observed.json").read_text()) for side in "12"]

    @pytest.mark.parametrize("case", cases)
    def test_case(observed, case):
        judge(case.partition(":")[0], *(side[case] for side in observed))

    return observed, test_case


OFFLINE = {
    "DSPY_CACHEDIR": "dspy",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NLTK_DATA": "nltk_data",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


def judge(marks, one, two):
    def changes(first, second):
        from oncemap.fingerprint import Key

        return [str(change) for change in Key.from_json(first).diff(Key.from_json(second))]

    for side in (one, two):
        assert "crash" not in side, side["crash"]
    is_same = marks.startswith("same")
    assert (one["result"] == two["result"]) == is_same, f"the results contradict the claim: {one['result']}"
    assert bool(found := changes(one["key"], two["key"])) != is_same, found
    assert bool(found := changes(one["key"], one["used"])) == ("drifts" in marks), f"after a call: {found}"
    if "stays" not in marks:
        assert not (found := changes(one["used"], two["sent key"])), f"in a worker: {found}"
        assert one["next result"] == two["sent result"]


def observe(number, name, source):
    from oncemap import key
    from oncemap.engine.workers.pickling import dumps

    sys.modules["__main__"] = module = types.ModuleType("__main__")
    path = Path(f"case{number}.py").resolve()
    module.__file__ = str(path)
    path.write_text(source, encoding="utf-8")
    exec(compile(source, str(path), "exec"), vars(module))
    f = module.f
    probe = getattr(module, "probe", f)
    found = {"key": key(f).to_json(), "result": repr(probe(TEXTS[0])), "used": key(f).to_json()}
    if "stays" in name.partition(":")[0]:
        return found
    if Path.cwd().name == "1":
        Path(f"sent{number}").write_bytes(dumps(f))
        return found | {"next result": repr(f(TEXTS[0] + TEXTS[1]))}
    sent = pickle.loads(Path(f"../1/sent{number}").read_bytes())
    return found | {"sent key": key(sent).to_json(), "sent result": repr(sent(TEXTS[0] + TEXTS[1]))}


def main():
    results = {}
    for number, (name, source) in enumerate(json.loads(Path("cases.json").read_text()).items()):
        try:
            results[name] = observe(number, name, source)
        except Exception:
            results[name] = {"crash": traceback.format_exc(limit=-4)}
    Path("observed.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
