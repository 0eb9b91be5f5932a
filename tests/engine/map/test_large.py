"""Columns past the 2 GB at which Arrow's 32-bit offsets end, and memory that does not grow with them."""

import shutil

import pytest

PROGRAM = """
    import threading, time, psutil, pyarrow as pa, oncemap as om

    peak, done = [0], threading.Event()
    def watch():
        while not done.wait(0.02):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", memory.rss))
    threading.Thread(target=watch, daemon=True).start()

    wide = om.dataset({"i": list(range(2200))}).map(lambda row: {"text": f"{row['i']:04}" * 250_000})
    order = wide.shuffle(0)["i"]
    assert wide.shuffle(0).map(lambda row: {"j": int(row["text"][-4:])})["j"] == order
    done.set()
    assert peak[0] < 400e6, peak

    column = wide.shuffle(0).to_arrow()["text"]
    assert column.nbytes > 2**31 and column[2199].as_py()[:4] == f"{order[-1]:04}"
    del column
    def heads(table):
        return {"head": [cell.as_py()[:4] for cell in table["text"]]}
    assert wide.map(heads, batched=True, batch_size=None, batch_format="arrow")[2199]["head"] == "2199"
"""


def test_a_column_over_two_gigabytes(script, cache_dir, tmp_path):
    if shutil.disk_usage(tmp_path).free < 4e9:
        pytest.skip("needs 4 GB of free disk")
    try:
        assert "2,200 computed" in script(PROGRAM).stderr
    finally:
        shutil.rmtree(cache_dir)
