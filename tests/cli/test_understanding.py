"""A script's stages in why, lineage in show, calls in ls, and memoized functions in diff and export."""

import sys
from pathlib import Path

import pyarrow as pa
import pytest

import oncemap as om
from oncemap.cache import scripts

LIMIT = 0
CASE = str.lower


def tidy(row):
    return {"text": CASE(row["text"])}


def keep(row):
    return row["n"] > LIMIT


def label(row):
    return {"label": row["text"] + "!"}


@om.memoize
def report(data):
    return data["label"]


@pytest.fixture
def pipeline(monkeypatch, write):
    """Run the stages as a new script would, with some globals edited."""
    write("in.csv", "text,n\nAb,1\nCd,0\nEf,1\n")
    names = iter(range(100))

    def run(**edits):
        monkeypatch.setattr(scripts, "current", next(names).__str__)
        for name, value in edits.items():
            monkeypatch.setitem(globals(), name, value)
        report(om.read("in.csv").map(tidy).filter(keep).map(label))

    return run


def counts(told):
    return [(stage["name"], stage["computed"], stage["reused"], stage["unit"]) for stage in told["stages"]]


def test_why_lists_the_stages_and_blames_the_edit(pipeline, cli, as_json):
    om.memoize(abs)(1)
    pipeline()
    assert as_json("why")["root_causes"] == [{"stages": ["tidy", "keep", "label", "report"], "text": "a first run"}]
    pipeline(CASE=str.upper)
    told, text = as_json("why"), cli("why").stdout
    rows = [("tidy", 3, 0, "row"), ("keep", 0, 3, "row"), ("label", 2, 0, "row"), ("report", 1, 0, "call")]
    assert counts(told) == rows
    assert [cause["stages"] for cause in told["root_causes"]] == [["tidy"]]
    assert text.splitlines()[-1].startswith("root cause: tidy -> ") and "(reduced)" not in text
    assert ["STAGE", "COMPUTED", "REUSED", "TIME", "CAUSE"] in [line.split() for line in text.splitlines()]
    assert "STAGE" not in cli("why", "label").stdout
    pipeline()
    assert as_json("why")["root_causes"] == [] and {stage["cause"] for stage in as_json("why")["stages"]} == {None}


def test_why_blames_a_changed_file_beside_an_edit(pipeline, write, as_json):
    pipeline()
    write("in.csv", "text,n\nAb,1\nCd,0\nEf,1\nGh,2\n")
    pipeline(LIMIT=-1)
    causes = [cause["text"] for cause in as_json("why")["root_causes"]]
    assert causes == ["new or changed rows in in.csv", "keep -> global LIMIT changed: 0 -> -1"]


def test_why_sums_the_calls_of_a_real_script_and_its_workers(script, cli, as_json):
    source = """
        import multiprocessing, oncemap as om
        @om.memoize
        def inverse(n):
            return {} / n
        def work(n):
            return inverse(n)
        if __name__ == "__main__":
            for n in [*range(1, 13), 1, 2]:
                inverse(n)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(work, [1, 20])
            inverse(0)
    """
    if sys.platform != "linux":
        pytest.skip("elsewhere a worker counts as a script of its own")
    for top in (1, 2):
        assert "ZeroDivisionError" in script(source.format(top), check=False).stderr
    assert counts(as_json("why")) == [("inverse", 13, 3, "call")]
    assert "(not finished)" in cli("why").stdout


def test_show_traces_lineage_through_hits_beside_new_columns(pipeline, as_json):
    def again(row):
        return {"twice": 2 * row["n"]}

    for case in (str.lower, str.upper):
        pipeline(CASE=case)
        tidied = om.read("in.csv").map(tidy)
        tidied.filter(keep).filter(keep).map(again).map(lambda row: {"size": row["text"]})
    last = next(entry for entry in as_json("ls") if entry["name"].startswith("lambda@"))
    links = as_json("show", last["id"])["lineage"]
    assert [link["name"] for link in links[1:]] == ["again", "keep", "tidy", "in.csv"]
    assert links[-2]["digest"] == tidied.digest


def test_ls_tells_calls_apart_and_shows_no_text(pipeline, as_json, cli, monkeypatch):
    @om.memoize(ignore="verbose")
    def fetch(page, token, verbose=False):
        return page + LIMIT

    fetch(1, "secret"), fetch(2, "secret"), fetch(2, "other")
    monkeypatch.setitem(globals(), "LIMIT", 5)
    fetch(1, "secret")
    calls = [entry["call"].split(", ") for entry in as_json("ls", "fetch")]
    assert sorted((call[0], *call[2:]) for call in calls) == [
        *(("page=1", "LIMIT=0"), ("page=1", "LIMIT=5"), ("page=2",), ("page=2",))
    ]
    assert len(set(map(tuple, calls))) == 4 and "secret" not in cli("ls").stdout and "page=2" in cli("ls").stdout
    pipeline(LIMIT=0), pipeline(CASE=str.upper)
    assert len({entry["call"] for entry in as_json("ls", "label")}) == 2


JOB = """
    import oncemap as om
    FACTOR, RATES = {}, {{"a": 1, "b": 2}}
    @om.memoize(ignore="verbose")
    def total(name, n=1, *rest, verbose=False, **more):
        return RATES[name] * n * FACTOR + len(open(f"{{name}}.txt").read())
    class Model:
        def __init__(self):
            self.weight = 3
        def scale(self):
            return FACTOR
        @om.memoize
        def predict(self):
            return self.scale() * self.weight
    if __name__ == "__main__":
        total("a", 2, extra=[1]), Model().predict()
"""


def test_diff_compares_a_memoized_call_with_its_function(script, write, as_json):
    write("a.txt", "text")
    script(JOB.format(1), name="job.py")
    same = as_json("diff", "total", "job.py:total")
    assert same["changes"] == [] and {"name", "n", "RATES"} <= set(same["left_out"])
    write("job.py", JOB.format(2))
    [change] = as_json("diff", "job.py:total", "total", code=1)["changes"]
    assert change == {"path": "total -> global FACTOR", "what": "changed: 2 -> 1"}
    [change] = as_json("diff", "Model.predict", "job.py:Model.predict", code=1)["changes"]
    assert change["path"] == "predict -> self.scale -> global FACTOR"


def test_export_and_show_take_memoized_frames(cli, as_json):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    columns = {"shop": ["A", "B"], "amount": [1, 2]}
    frame = pd.DataFrame(columns)
    cases = {
        "shop,amount": [frame, frame[::-1][::-1], frame.groupby("shop").amount.sum()],
        "shop,amount ": [pl.DataFrame(columns), pa.table(columns), pa.record_batch(columns)],
        "shop,amount_sum": [frame.groupby("shop").agg({"amount": ["sum"]})],
        "index,value": [pd.Series([1, 2], ["A", "B"])],
    }
    for header, values in cases.items():
        for value in values:
            om.memoize(lambda value: value).clear()
            om.memoize(lambda value: value)(value)
            [entry] = om.Cache().entries()
            cli("export", entry.id, "out.csv")
            assert Path("out.csv").read_text().split() == [header.strip(), "A,1", "B,2"]
            assert len(as_json("show", entry.id)["first_rows"]) == entry.rows == 2
    assert len(om.Cache().entries()) == 1


def test_export_loads_no_pickle(cli):
    pd = pytest.importorskip("pandas")

    @om.memoize(pickle=True)
    def frame():
        return pd.DataFrame({"a": [object()]})

    frame()
    assert "holds no table" in cli("export", "frame", "out.csv", code=3).stderr
