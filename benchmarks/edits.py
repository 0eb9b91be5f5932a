"""What each cache does after an everyday edit: python benchmarks/edits.py

A small project is run, edited, and run again, each time in a new process. The second run's calls are counted, and its
result is compared with that of a plain loop. `datasets` and oncemap run the same script. It needs datasets and joblib.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROWS, NEW_ROWS = 20, 2
PROJECT = {
    "reviews.jsonl": "".join(json.dumps({"text": f"The Kettle {n} is very good"}) + "\n" for n in range(ROWS)),
    "stop.txt": "the\n",
    "cleaning.py": "def clean(text):\n    return text.lower()\n",
    "train.py": """
import json, types
import cleaning

config = types.SimpleNamespace(max_length=4, learning_rate=0.1)
SEPARATOR = " "

def prepare(row):
    print("call")
    with open("stop.txt") as file:
        stop = file.read().split()
    words = [word for word in cleaning.clean(row["text"]).split() if word not in stop]
    return {"text": SEPARATOR.join(words[: config.max_length])}

""",
}
_LOAD = 'rows = [json.loads(line) for line in open("reviews.jsonl")]\n'
LOOP = _LOAD + "result = [prepare(row) for row in rows]\n"
JOBLIB = 'import joblib\nprepare = joblib.Memory("cache", verbose=0).cache(prepare)\n' + LOOP
DATASETS = 'import datasets\nresult = datasets.Dataset.from_json("reviews.jsonl").map(prepare).to_list()\n'
RIVALS = {"oncemap": (DATASETS, ["-m", "oncemap", "run"]), "`datasets`": (DATASETS, []), "joblib": (JOBLIB, [])}


def replace(name, old, new):
    def edit(folder):
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))

    return edit


def append_rows(folder):
    with (folder / "reviews.jsonl").open("a") as file:
        file.writelines(json.dumps({"text": f"New review {n}"}) + "\n" for n in range(NEW_ROWS))


EDITS = {
    "Add a comment to the function": replace("train.py", "    words =", "    # Drop the stop words.\n    words ="),
    "Rename a local variable": replace("train.py", "words", "tokens"),
    "Change the learning rate in its config": replace("train.py", "learning_rate=0.1", "learning_rate=0.01"),
    "Append rows": append_rows,
    "Change the function": replace("train.py", "word not in stop", "word in stop"),
    "Change a global that it reads": replace("train.py", 'SEPARATOR = " "', 'SEPARATOR = "_"'),
    "Change a helper in another module": replace("cleaning.py", "lower()", "title()"),
    "Change a file that it opens": replace("stop.txt", "the", "is"),
}


def run(folder, ending, command=()):
    """The number of calls, and the result."""
    (folder / "main.py").write_text((folder / "train.py").read_text() + ending + "print(json.dumps(result))\n")
    env = os.environ | {"ONCEMAP_CACHE": str(folder / ".oncemap"), "HF_HOME": str(folder / ".hf")}
    env |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, *command, "main.py"], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *calls, result = done.stdout.splitlines()
    return calls.count("call"), json.loads(result)


def outcome(edit, ending, command):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in PROJECT.items():
            (folder / file).write_text(text)
        run(folder, ending, command)
        edit(folder)
        calls, result = run(folder, ending, command)
        rows, right_result = run(folder, LOOP)
    if result != right_result:
        return "**a stale result**"
    return {0: "a hit", NEW_ROWS: "the new rows", rows: "everything"}.get(calls, f"{calls} of {rows} rows")


if __name__ == "__main__":
    print("| edit |", " | ".join(RIVALS), "|\n" + "|---" * (1 + len(RIVALS)) + "|")
    for title, edit in EDITS.items():
        print(f"| {title} |", " | ".join(outcome(edit, *rival) for rival in RIVALS.values()), "|", flush=True)
