"""A cold run, a hit in a new process, appended rows and an edit. It needs no network, and uses a temporary cache."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PIPELINE = """
import difflib
import oncemap as om

WORDS = ["excellent", "terrible", "delivery", "quality", "refund", "recommend", "broken", "perfect"]
CUTOFF = 0.8

@om.transform
def correct(row):
    words = row["text"].split()
    return {"corrected": " ".join((difflib.get_close_matches(w, WORDS, 1, CUTOFF) or [w])[0] for w in words)}

print("  ", om.read("reviews.csv").map(correct)[0])
"""
REVIEWS = ["exellent qualty and fast delivry", "terible it came brokn", "perfct would recomend", "i want a refnd"]


def run(title, rows, pipeline):
    Path(folder, "reviews.csv").write_text("id,text\n" + "".join(f"{i},{REVIEWS[i % 4]} #{i}\n" for i in range(rows)))
    Path(folder, "pipeline.py").write_text(pipeline)
    print(f"\n{title}", flush=True)
    env = os.environ | {"ONCEMAP_CACHE": os.path.join(folder, "cache")}
    subprocess.run([sys.executable, "pipeline.py"], cwd=folder, env=env, check=True)


with tempfile.TemporaryDirectory() as folder:
    run("1. A cold run", 5000, PIPELINE)
    run("2. A new process, after adding a comment: a hit", 5000, "# Fix spelling.\n" + PIPELINE)
    run("3. After appending 50 rows", 5050, PIPELINE)
    run("4. After changing a constant", 5050, PIPELINE.replace("0.8", "0.9"))
