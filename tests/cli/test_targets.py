"""Commands that load the user's code, each in a real process."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import oncemap as om

PIPELINE = """
    import atexit, dataclasses, os, sys
    import oncemap as om
    import rules

    print("python print")
    os.write(1, b"raw write\\n")
    atexit.register(print, "at exit")
    assert len(sys.argv) == 1

    @dataclasses.dataclass
    class Settings:
        suffix: str = "!"

    def make():
        class Inner:
            mark = "?"
        return Inner()

    INNER = make()

    @om.transform(fn_kwargs={"times": 2})
    def clean(row, times=1):
        print("in a call")
        return {"short": rules.cut(row["text"]) + Settings().suffix * times + INNER.mark, "home": __name__}

    if __name__ == "__main__":
        open("ran-main", "w").close()
        print("key", om.key(clean))
"""
RULES = "LIMIT = {}\ndef cut(text):\n    return text[:LIMIT]\n"


def test_a_file_has_the_key_of_its_script_here_in_a_map_and_in_workers(write, words, process, as_json):
    write("code/my.pipe-line.py", PIPELINE)
    write("code/rules.py", RULES.format(3))
    target = "code/my.pipe-line.py:clean"
    done = process("key", target)
    assert "python print" in done.stderr and "raw write" in done.stderr and "at exit" in done.stderr
    mapped = process("map", target, words, "-o", "out.jsonl", "--workers", "2", "--json")
    assert "in a call" in mapped.stderr
    assert not Path("ran-main").exists()
    script = subprocess.run([sys.executable, "code/my.pipe-line.py"], capture_output=True, text=True, check=True)
    assert f"key {done.stdout}" in script.stdout
    run = json.loads(mapped.stdout)
    assert done.stdout == f"{run['key']}\n" and run["rows_computed"] == 3
    assert as_json("show", run["digest"])["key"] == run["key"]
    assert om.read("out.jsonl")[0] == {"id": 1, "text": "apple", "short": "app!!?", "home": "__main__"}


def test_flags_reach_the_reader_the_function_and_the_writer(write, process):
    Path("in.txt").write_bytes("id:text\n1:café\n2:=1+1\n".encode("cp1252"))
    source = """
        import oncemap as om

        @om.transform(fn_kwargs={"mark": "!"})
        def shout(batch, mark="", times=1, upper=True):
            return {"text": [(text.upper() if upper else text) + mark * times for text in batch["text"]]}
    """
    write("package/steps.py", source)
    keyed = ["package.steps:shout", "--batched", "--batch-size", "1", "--arg", "times=2", "--arg", "upper=false"]
    reading = ["--read", "format=csv", "--read", "delimiter=:", "--read", "encoding=cp1252"]
    writing = ["-o", "out.csv", "--escape-formulas", "--write", "header=False", "--remove-column", "id"]
    done = process("map", *keyed, "in.txt", *reading, *writing, "--cache", "other")
    assert Path("out.csv").read_text(encoding="utf-8") == "café!!\n'=1+1!!\n"
    assert "shout: 2 rows, 2 computed" in done.stderr
    entry = om.Cache("other").find(done.stdout.strip())
    assert json.loads(process("key", *keyed, "--json").stdout) == {"key": entry.key}
    assert not om.Cache().entries()
    process("map", *keyed, "in.txt", *reading, "-o", "parts", "--partition-by", "id", "--cache", "other")
    assert om.read("parts")["text"] == ["café!!", "=1+1!!"]


def test_a_dry_run_counts_and_explains_and_changes_nothing(write, words, process, cache_dir):
    def state():
        files = filter(Path.is_file, cache_dir.rglob("*"))
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    write("steps.py", "def size(row):\n    return {'n': len(row['text'])}\n")
    process("map", "steps.py:size", words)
    write("more.csv", "id,text\n1,apple\n4,fig\n")
    before = state()
    plan = json.loads(process("map", "steps.py:size", "more.csv", "-o", "out.csv", "--dry-run", "--json").stdout)
    assert (plan["rows"], plan["rows_to_compute"], plan["calls"]) == (2, 1, 1)
    assert "new or changed" in plan["reason"]
    refreshing = process("map", "steps.py:size", words, "--dry-run", env={"ONCEMAP_MODE": "refresh"})
    assert "3 rows, 3 to compute" in refreshing.stdout
    assert state() == before and not Path("out.csv").exists()


def test_diff_keeps_the_neighbours_of_two_files_apart(write, cli):
    for folder, limit in (("old", 3), ("new", 4)):
        write(f"{folder}/steps.py", "import rules\nprint('noise')\ndef clean(row):\n    return rules.cut(row)\n")
        write(f"{folder}/rules.py", RULES.format(limit))
    done = cli("diff", "old/steps.py:clean", "new/steps.py:clean", code=1)
    assert done.stdout == "clean -> rules.cut -> global LIMIT changed: 3 -> 4\n"
    cli("diff", "old/missing.py:clean", "new/steps.py:clean", code=3)


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]], ids=["here", "in workers"])
def test_a_failing_call_keeps_only_the_users_traceback(write, words, process, flags):
    write("steps.py", "def invert(row):\n    return {'x': 1 / (row['id'] - 2)}\n")
    done = process("map", "steps.py:invert", words, "--json", *flags, code=3)
    frames = [line for line in done.stderr.splitlines() if line.startswith("  File ")]
    assert len(frames) == 1 and frames[0].endswith('steps.py", line 2, in invert')
    assert "invert raised ZeroDivisionError on row 1" in done.stderr and not done.stdout


def test_skipped_rows_are_listed(write, words, process, cli):
    write("steps.py", "def invert(row):\n    return {'x': 1 / (row['id'] - 2)}\n")
    done = process("map", "steps.py:invert", words, "--on-error", "skip", "--json")
    assert json.loads(done.stdout)["errors"] == [{"row": 1, "error": "ZeroDivisionError: division by zero"}]
    assert "row 1 was left out" in done.stderr
    assert "computed 2 of 3 rows, 1 failed" in cli("why").stdout


@pytest.mark.parametrize(
    ("target", "source", "said", "traceback"),
    [
        ("steps.py:f", "def f(:\n", "SyntaxError", True),
        ("steps.py:f", "import sys\nsys.exit(0)\n", "exited while it was being loaded", True),
        ("steps.py:f", "from . import rules\n", "give package.module:f", True),
        ("steps:f", "import not_installed\n", "No module named 'not_installed'", True),
        ("absent.steps:f", "", "there is no module 'absent.steps'", False),
        ("steps.py:f", "class F:\n  __call__ = id\n  def __oncemap_key__(_): 1 / 0\nf = F()", "ZeroDivision", True),
        ("steps.py:f", "def g(row): ...\n", "has no 'f'. It defines: g.", False),
        ("steps.py:f", "rows = (n for n in [1])\ndef f(row): return next(rows)\n", "live generator", False),
    ],
)
def test_a_target_that_cannot_be_keyed(write, process, target, source, said, traceback):
    write("steps.py", source)
    done = process("key", target, code=3)
    assert said in done.stderr and not done.stdout
    frames = [line for line in done.stderr.splitlines() if line.startswith("  File ")]
    assert len(frames) == traceback and all("steps.py" in frame for frame in frames)


def test_ctrl_c_exits_with_130_and_keeps_finished_calls(write, words, process):
    source = """
        import signal

        def stop(row):
            if row["id"] == 3:
                signal.raise_signal(signal.SIGINT)
            return {"x": 1}
    """
    write("steps.py", source)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child inherits a signal that is ignored
    try:
        done = process("map", "steps.py:stop", words, "-o", "out.csv", code=130)
    finally:
        signal.signal(signal.SIGINT, before)
    assert "Traceback" not in done.stderr and not Path("out.csv").exists()
    assert "3 rows, 1 to compute" in process("map", "steps.py:stop", words, "--dry-run").stdout
