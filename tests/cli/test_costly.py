"""accept, and the flags for costly calls."""

import json

import oncemap as om

SOURCE = "def label(row):\n    {}\n    return {{'size': len(row['text']) // (row['id'] != 2)}}\n"


def test_accepting_a_target_for_its_last_run(process, words, write, cli, as_json):
    def calls():
        return json.loads(process("map", "job.py:label", words, "--on-error", "skip", "--json").stdout)["calls"]

    write("job.py", SOURCE.format("pass"))
    assert calls() == 3
    write("job.py", SOURCE.format("print(row)"))
    assert "--yes" in cli("accept", "label", "job.py:label", code=2).stderr
    planned = as_json("accept", "label", "job.py:label", "--dry-run")
    assert (planned["calls"], planned["changes"][0]["path"]) == (2, "label -> code")
    assert om.Cache().accept("label", "job.py:label") == 2
    assert calls() == 1
    assert as_json("why")["accepted"] == [planned["old"]]
    assert "no longer carries" in cli("accept", planned["old"], planned["new"], "--undo", "--yes").stderr
    assert calls() == 3


def test_accepting_a_script_does_not_make_its_calls(process, script, write):
    ending = "import oncemap as om\nom.map({'id': [1], 'text': ['a']}, label)\n"
    script(SOURCE.format("pass") + ending, name="job.py")
    write("job.py", SOURCE.format("print('paid')") + ending)
    refusal = process("accept", "label", "job.py:label", "--dry-run", code=3).stderr
    assert "label has calls to make" in refusal
    assert "paid" not in refusal


def test_the_flags(process, write):
    write("job.py", "def label(row):\n    return {'size': 6 // len(row['text'].strip('-'))}\n")
    write("in.csv", "text\naa\naa\nbbb\n-\n--\n")

    def run(*flags, code=0):
        return process("map", "job.py:label", "in.csv", "--json", *flags, code=code)

    found = json.loads(run("--limit", "1", "--distinct", "--rate", "100/s").stdout)
    assert (found["calls"], found["rows_reused"], found["rows_pending"]) == (1, 1, 3)
    assert json.loads(run("--limit", "0").stdout)["rows_pending"] == 4
    assert "max_errors is 2" in run("--on-error", "skip", "--max-errors", "2", code=3).stderr
    assert "500/min" in run("--rate", "fast", code=3).stderr
