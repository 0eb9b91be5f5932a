"""A map's work grows in step with the number of columns. It is counted, not timed."""

import numpy as np
import pyarrow as pa
import pytest

import oncemap as om


def add_one(row):
    return {name: value + 1 for name, value in row.items()}


def some_missing(row):
    return {name: None if value % 7 == 0 else value + 1 for name, value in row.items()}


def some_unchanged(row):
    return {name: value if row["c0"] < 10 else value + 0.5 for name, value in row.items() if row["c0"] % 5}


def add_to_lists(batch):
    return {name: [value + 1 for value in cells] for name, cells in batch.items()}


def table_of(columns, rows):
    return pa.table({f"c{number}": np.arange(rows) + number for number in range(columns)})


@pytest.fixture
def work(monkeypatch):
    """How many names Arrow has handed to Python, and how many buffers it has made."""
    names, decode = [0], pa.lib.frombytes

    def counting(*arguments, **options):
        names[0] += 1
        return decode(*arguments, **options)

    monkeypatch.setattr(pa.lib, "frombytes", counting)
    monkeypatch.setattr("oncemap.engine.map.collector._COLUMN_SECONDS", 1.0)  # the same units at any width
    return lambda: np.array([names[0], pa.default_memory_pool().num_allocations()])


@pytest.mark.parametrize(
    ("function", "options_for"),
    [
        (add_one, lambda names: {}),
        (some_missing, lambda names: {}),
        (some_unchanged, lambda names: {}),
        (add_one, lambda names: {"schema": dict.fromkeys(names, pa.int32())}),
        (add_one, lambda names: {"remove_columns": names}),
        (add_one, lambda names: {"workers": om.Workers(2, kind="thread")}),
        (add_one, lambda names: {"batched": True, "batch_size": 8, "batch_format": "numpy"}),
        (add_to_lists, lambda names: {"batched": True, "batch_size": 8, "reuse": "row"}),
    ],
)
def test_work_is_linear_in_columns(function, options_for, work):
    def cost(columns):
        """Of a miss, a hit and a run that reuses most calls, each with the reading of its result."""
        costs = []
        for rows in (20, 20, 24):
            data, before = om.dataset(table_of(columns, rows)), work()
            assert data.map(function, **options_for(data.column_names)).to_arrow().shape == (rows, columns)
            costs.append(work() - before)
        return np.array(costs)

    narrow, wide = cost(20), cost(120)
    assert narrow[0].all()
    assert (wide <= 1.6 * 6 * narrow).all(), wide / np.maximum(1, narrow)


def test_wide_rows_are_not_converted_one_at_a_time():
    data, pool = om.dataset(table_of(400, 100)), pa.default_memory_pool()
    before = pool.num_allocations()
    result = data.map(lambda row: {name: value + 0.5 for name, value in row.items()})
    assert pool.num_allocations() - before < 400 * 30
    assert result[99]["c399"] == 498.5
