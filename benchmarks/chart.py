"""Draw docs/benchmarks.svg from the first table of docs/benchmarks.md: python benchmarks/chart.py. Needs matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
RIVALS = {"oncemap": "#0b62a4", "datasets": "#e08a1e", "baseline": "#9aa0a6"}

rows = re.findall(r"^\| \*\*(.+?)\*\*.*?" + r"\| ([\d.]+) s " * 3, (DOCS / "benchmarks.md").read_text(), re.MULTILINE)
seconds = np.array([row[1:] for row in rows], float)
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "oncemap", "font.size": 10})
figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
for number, (rival, colour) in enumerate(RIVALS.items()):
    ratios = seconds[:, number] / seconds[:, 2]
    bars = axes.barh(np.arange(len(rows)) + 0.27 * (number - 1), ratios, 0.25, label=rival, color=colour)
    axes.bar_label(bars, [f"{time:g} s" for time in seconds[:, number]], padding=3, fontsize=8)
axes.set_yticks(range(len(rows)), [row[0] for row in rows])
axes.set_xlabel("time, as a multiple of the baseline's (shorter is better)")
axes.invert_yaxis()
axes.margins(x=0.08)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig(DOCS / "benchmarks.svg", metadata={"Date": None, "Creator": None})
