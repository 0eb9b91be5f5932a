"""The ranks of a real torchrun job share a map."""

import subprocess
import sys
from pathlib import Path

import pytest

TRAIN = """
import os, pathlib, time
import torch, torch.distributed as dist
import oncemap as om

meeting = pathlib.Path("group").resolve().as_uri()
dist.init_process_group("gloo", init_method=meeting, rank=int(os.environ["RANK"]), world_size=2)
torch.manual_seed(0)
model = torch.nn.Linear(1, 1).eval()

def wait_for_company():
    pathlib.Path(f"{dist.get_rank()}.called").touch()
    time.sleep(0.05 * (len(list(pathlib.Path().glob("*.called"))) < 2))

@torch.no_grad()
def score(row):
    wait_for_company()
    return {"y": model(torch.tensor([float(row["x"])])).item()}

result = om.dataset({"x": range(2000)}).map(score, ignore=["wait_for_company", "./"])
calls = [None, None]
dist.all_gather_object(calls, result.run.calls)
assert sum(calls) == 2000 and min(calls) > 0, calls
assert result["y"] == [score({"x": x})["y"] for x in range(2000)]
dist.destroy_process_group()
"""


def test_each_rank_makes_some_calls_and_has_the_whole_result(torchrun):
    pytest.importorskip("torch")
    Path("train.py").write_text(TRAIN)
    done = subprocess.run([sys.executable, *torchrun, "train.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
