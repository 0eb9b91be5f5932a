"""After any sequence of edits, maps, filters and interruptions, the result is that of the plain loop."""

import tempfile

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import oncemap as om

fuse = []  # while it has an exception, the call that uses up its other items raises that


def burn():
    if fuse and (item := fuse.pop()):
        raise item


def length(row):
    burn()
    return {"n": None if row["text"] is None else len(row["text"])}


def half(row):
    burn()
    return {"h": row["k"] / 2 if row["k"] % 2 else row["k"] // 2}


def sometimes(row):
    burn()
    return {"text": "odd", "extra": [row["k"]]} if row["k"] % 2 else {}


def bump(row):
    burn()
    row["k"] = row["k"] + (row["k"] > 2)
    return row


def everything(row):
    burn()
    return {**row, "width": len([value for value in row.values() if value is not None])}


def place(row, index):
    burn()
    return {"place": index + row["k"]}


def centre(batch):
    burn()
    return {"c": [k - min(batch["k"]) for k in batch["k"]]}


def double(batch):
    burn()
    return {"d": [2 * k for k in batch["k"]]}


def repeat(batch):
    burn()
    return {
        name: [cell for cell, k in zip(cells, batch["k"], strict=True) for _ in range(k % 3)]
        for name, cells in batch.items()
    }


def above(row, least):
    burn()
    return row["k"] >= least


def filled(rows):
    names = dict.fromkeys(name for row in rows for name in row)
    return [{name: row.get(name) for name in names} for row in rows]


def batches(function, rows, size):
    result = []
    for start in range(0, len(rows), size):
        batch = {name: [row[name] for row in rows[start : start + size]] for name in rows[0]}
        batch |= function(batch)
        result += [dict(zip(batch, cells, strict=True)) for cells in zip(*batch.values(), strict=True)]
    return result


ROW = st.builds(lambda k, text: {"k": k, "text": text}, st.integers(0, 5), st.sampled_from(["", "a", "bb", None]))
FUSE = st.none() | st.tuples(st.integers(0, 6), st.sampled_from([KeyboardInterrupt, ValueError]))


class Pipeline(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.source = [{"k": k, "text": "a"} for k in range(6)]
        self.restart()

    def teardown(self):
        self.folder.cleanup()

    @rule()
    def restart(self):
        self.rows, self.data = list(self.source), om.dataset(self.source, cache=self.folder.name)

    @rule(at=st.integers(0, 12), dropped=st.integers(0, 2), rows=st.lists(ROW, min_size=1, max_size=4))
    def edit(self, at, dropped, rows):
        self.source[at : at + dropped] = rows
        self.restart()

    @rule(seed=st.integers(0, 2))
    def shuffle(self, seed):
        order = om.dataset({"i": list(range(len(self.rows)))}, cache=self.folder.name).shuffle(seed)["i"]
        self.rows, self.data = [self.rows[i] for i in order], self.data.shuffle(seed)

    @precondition(lambda self: len(self.rows) < 20)
    @rule()
    def concat(self):
        self.rows, self.data = (
            filled(self.rows + self.source),
            self.data.concat(om.dataset(self.source, cache=self.folder.name)),
        )

    def apply(self, method, function, stop, **options):
        options |= {"ignore": "fuse", "progress": False}
        if stop:
            fuse[:] = [stop[1]] + [None] * stop[0]
            try:
                method(function, **options)
            except (KeyboardInterrupt, om.TransformError):
                assert not fuse
            fuse.clear()
        self.data = method(function, **options)
        assert method(function, **options).run.calls == 0

    @rule(
        function=st.sampled_from([length, half, sometimes, bump, everything]),
        stop=FUSE,
        reuse=st.sampled_from([None, None, "batch", "dataset"]),
    )
    def map_rows(self, function, stop, reuse):
        self.rows = filled([{**row, **function(dict(row))} for row in self.rows])
        self.apply(self.data.map, function, stop, reuse=reuse, batch_size=3)

    @rule(stop=FUSE)
    def map_with_indices(self, stop):
        self.rows = [row | place(row, index) for index, row in enumerate(self.rows)]
        self.apply(self.data.map, place, stop, with_indices=True)

    @rule(
        way=st.sampled_from([(centre, None), (double, "row"), (repeat, None)]), size=st.sampled_from([2, 5]), stop=FUSE
    )
    def map_batches(self, way, size, stop):
        self.rows = batches(way[0], self.rows, size)
        self.apply(self.data.map, way[0], stop, batched=True, batch_size=size, reuse=way[1])

    @rule(least=st.integers(0, 3), stop=FUSE)
    def filter(self, least, stop):
        self.rows = [row for row in self.rows if above(row, least)]
        self.apply(self.data.filter, above, stop, fn_kwargs={"least": least})

    @invariant()
    def equals_the_loop(self):
        assert list(self.data) == self.rows
        assert not self.rows or self.data.column_names == list(self.rows[0])
        if not self.rows:
            self.restart()


@pytest.mark.parametrize("inline_pieces", [128, 0])
def test_any_sequence_equals_the_loop(inline_pieces, monkeypatch):
    monkeypatch.setattr("oncemap.cache.rows._INLINE_PIECES", inline_pieces)
    case = Pipeline.TestCase
    case.settings = settings(max_examples=20, stateful_step_count=20)
    case().runTest()
