"""Processes that start the same map share its calls, in a folder and on S3."""

import asyncio
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import pytest

import oncemap as om
from oncemap.cache import board
from oncemap.engine.map import front

ROWS = 1200
XS = list(range(ROWS))
DOUBLED = [2 * x for x in XS]
hook = [lambda x: None]
place = {"cache": lambda name: om.Cache()}


def log_of_calls():
    """Who made each call, and for which row."""
    lines = Path("calls").read_text().splitlines() if Path("calls").exists() else []
    return [(name, int(x)) for name, x in map(str.split, lines)]


def callers():
    return {path.stem for path in Path().glob("*.called")}


def said(name):
    return Path(f"{name}.log").read_text() if Path(f"{name}.log").exists() else ""


def until(condition):
    """Calls are slow until this holds, so that a test does not depend on how soon a process starts."""
    return lambda x: None if condition() else time.sleep(0.05)


def until_callers(count):
    return until(lambda: len(callers()) >= count)


def double(row):
    hook[0](row["x"])
    return {"y": row["x"] * 2}


def run(name, on_call, function=double, xs=XS, method="map", column="y", **options):
    def logged(x):
        Path(f"{name}.called").touch()
        with open("calls", "a") as calls:
            calls.write(f"{name} {x}\n")
        on_call(x)

    hook[0] = logged
    with open(f"{name}.log", "w", buffering=1) as log, contextlib.redirect_stderr(log):
        data = om.dataset({"x": xs}, cache=place["cache"](name))
        result = getattr(data, method)(function, ignore=["hook", "./"], **options)
    return result.run, result[column]


@pytest.fixture(autouse=True)
def imports_done():
    om.dataset({"x": [1]}, cache="rehearsal").map(lambda row: {"y": 1})


@pytest.fixture
def on_s3(server, tmp_path, monkeypatch):
    """Each process has a local tier of its own, as on a machine of its own."""
    url = f"s3://team/{tmp_path.name}"

    def cache(name):
        os.environ["ONCEMAP_LOCAL_CACHE"] = str(tmp_path / f"tier-{name}")
        return om.Cache(url, storage_options=server.options)

    monkeypatch.setitem(place, "cache", cache)
    monkeypatch.setattr(board, "RENEWAL_SECONDS", 0.5)
    monkeypatch.setattr(board, "EXPIRY_SECONDS", 8.0)
    return url


@pytest.fixture(params=["folder", "s3"])
def anywhere(request):
    if request.param == "s3":
        request.getfixturevalue("on_s3")


@pytest.fixture
def lead_and_helper(fork, wait_for):
    """The second starts once the first is making calls."""

    def start(lead, helper=None):
        first = fork(lambda: lead("lead"))
        wait_for(callers)
        return first, fork(lambda: (helper or lead)("helper"))

    return start


def assert_each_call_once(xs=XS):
    assert sorted(x for _, x in log_of_calls()) == sorted(xs)


@pytest.mark.usefixtures("anywhere")
def test_each_makes_a_part_of_the_calls_and_returns_the_whole_result(fork):
    outcomes = [child.result() for child in [fork(run, rank, until_callers(4)) for rank in range(4)]]
    assert [values for _, values in outcomes] == [DOUBLED] * 4
    assert_each_call_once()
    made = Counter(name for name, _ in log_of_calls())
    for rank, (summary, _) in enumerate(outcomes):
        assert summary.rows_computed == summary.calls == made[str(rank)] > 0
        assert summary.rows_reused == ROWS - summary.rows_computed
        assert summary.reason
    assert fork(run, "later", until_callers(0)).result()[0].calls == 0


def test_one_that_joins_late_helps_and_nothing_is_left_behind(lead_and_helper, files):
    lead, helper = lead_and_helper(lambda name: run(name, until_callers(2)))
    assert lead.result()[1] == helper.result()[1] == DOUBLED
    assert ("helper", ROWS - 1) in log_of_calls()
    assert "helping" in said("helper")
    assert_each_call_once()
    assert files("locks") == []
    assert om.Cache().verify() == []
    assert om.Cache().stats().rows_computed == ROWS


def test_only_the_missing_calls_are_shared(lead_and_helper):
    run("earlier", until_callers(0), xs=XS[::3])
    Path("earlier.called").unlink()
    lead, helper = lead_and_helper(lambda name: run(name, until_callers(2)))
    assert lead.result()[1] == helper.result()[1] == DOUBLED
    assert callers() == {"lead", "helper"}
    assert_each_call_once()


def double_all(batch):
    for x in batch["x"]:
        hook[0](x)
    return {"y": [x * 2 for x in batch["x"]]}


def repeat_all(batch):
    return {"y": [y for y in double_all(batch)["y"] for _ in range(2)]}


async def double_later(row):
    await asyncio.sleep(0)
    return double(row)


def is_even(row):
    return double(row)["y"] % 4 == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"function": double_all, "batched": True, "batch_size": 7}, DOUBLED),
        ({"function": double_all, "batched": True, "batch_size": 7, "reuse": "row"}, DOUBLED),
        ({"function": repeat_all, "batched": True, "batch_size": 7, "remove_columns": "x"}, sorted(DOUBLED * 2)),
        ({"function": double_later, "workers": 3}, DOUBLED),
        ({"function": is_even, "method": "filter", "column": "x"}, XS[::2]),
        ({"workers": om.Workers(2, kind="thread")}, DOUBLED),
        ({"workers": om.Workers(2, kind="fork")}, DOUBLED),
        ({"xs": XS * 2, "distinct": True}, DOUBLED * 2),
    ],
    ids=["batches", "packed", "resized", "async", "filter", "threads", "processes", "distinct"],
)
def test_every_kind_of_map_is_shared(lead_and_helper, options, expected):
    lead, helper = lead_and_helper(lambda name: run(name, until_callers(2), **options))
    assert lead.result()[1] == helper.result()[1] == expected
    assert callers() == {"lead", "helper"}
    assert_each_call_once()


def stall(x):
    time.sleep(300)


@pytest.mark.usefixtures("anywhere")
def test_a_dead_helpers_range_is_taken_over(lead_and_helper, wait_for):
    lead, helper = lead_and_helper(lambda name: run(name, until_callers(2)), lambda name: run(name, stall))
    wait_for(lambda: len(callers()) == 2)
    helper.kill()
    summary, values = lead.result()
    assert (summary.rows_computed, values) == (ROWS, DOUBLED)


@pytest.mark.usefixtures("anywhere")
def test_a_helper_finishes_for_a_dead_lead(lead_and_helper, wait_for):
    lead, helper = lead_and_helper(lambda name: run(name, until(Path("killed").exists)))
    wait_for(lambda: len(callers()) == 2)
    lead.kill()
    Path("killed").touch()
    summary, values = helper.result()
    own = [x for name, x in log_of_calls() if name == "helper"]
    assert values == DOUBLED
    assert summary.rows_computed == len(own) == len(set(own)) < ROWS


def test_a_claim_on_s3_outlasts_a_call_that_is_slower_than_its_expiry(on_s3, server, lead_and_helper):
    def one_long_call(x):
        if x == ROWS - 1:
            time.sleep(1.5 * board.EXPIRY_SECONDS)

    lead, helper = lead_and_helper(lambda name: run(name, until_callers(2)), lambda name: run(name, one_long_call))
    assert lead.result()[1] == helper.result()[1] == DOUBLED
    assert_each_call_once()
    assert server.system().find(f"{on_s3}/v1/locks") == []


def test_the_lead_does_not_wait_for_ever_for_a_helper_that_is_stopped(lead_and_helper, monkeypatch):
    monkeypatch.setattr(front, "_PATIENCE_SECONDS", 0.2)
    lead, _ = lead_and_helper(lambda name: run(name, until_callers(2)), lambda name: run(name, stall))
    assert lead.result()[1] == DOUBLED
    assert "that another process has had for" in said("lead")


def test_an_interrupt_ends_a_lead_that_is_waiting_for_a_helper(lead_and_helper, wait_for):
    def lead_run(name):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return run(name, until_callers(2))

    lead, _ = lead_and_helper(lead_run, lambda name: run(name, stall))
    wait_for(lambda: len({x for _, x in log_of_calls()}) == ROWS)
    os.kill(lead.pid, signal.SIGINT)
    assert isinstance(lead.outcome(), KeyboardInterrupt)


def until_waited_for():
    """Slow until some calls after the helper has come, which is when the lead would let it in."""
    left = [20]

    def on_call(x):
        left[0] -= "waiting for" in said("helper")
        time.sleep(0.05 * (left[0] > 0))

    return on_call


total = [0]


def running_total(row):
    total[0] += double(row)["y"]
    return {"y": total[0]}


def draw(row):
    return {"y": double(row)["y"] + random.random()}


def run_seeded(name, on_call, function):
    random.seed(3)
    return *run(name, on_call, function), random.random()


@pytest.mark.filterwarnings("ignore:.*changed its own state")
@pytest.mark.usefixtures("anywhere")
def test_a_function_with_state_stays_in_one_process(lead_and_helper):
    lead, helper = lead_and_helper(lambda name: run(name, until_waited_for(), running_total, xs=XS[1:]))
    assert lead.result()[1] == helper.result()[1] == [x * (x + 1) for x in XS[1:]]
    assert callers() == {"lead"}


def test_seeded_draws_stay_in_one_process_and_leave_every_generator_where_a_loop_would(lead_and_helper):
    lead, helper = lead_and_helper(lambda name: run_seeded(name, until_waited_for(), draw))
    loop = random.Random(3)
    assert lead.result()[1:] == helper.result()[1:] == ([y + loop.random() for y in DOUBLED], loop.random())
    assert callers() == {"lead"}


@pytest.mark.parametrize("options", [{"reuse": "dataset"}, {"rate": "100000/s"}, {"limit": ROWS}], ids=str)
def test_options_that_speak_of_all_the_calls_keep_them_in_one_process(lead_and_helper, options):
    lead, helper = lead_and_helper(lambda name: run(name, until_waited_for(), **options))
    assert lead.result()[1] == helper.result()[1] == DOUBLED
    assert callers() == {"lead"}


def test_threads_of_one_process_do_not_help_since_they_share_the_functions_state():
    threads, results = set(), []

    def on_call(x):
        threads.add(threading.get_ident())
        time.sleep(0.05 * (x < 20))

    def work():
        results.append(om.dataset({"x": XS}).map(double, ignore=["hook"])["y"])

    hook[0] = on_call
    pair = [threading.Thread(target=work) for _ in range(2)]
    for thread in pair:
        thread.start()
    for thread in pair:
        thread.join()
    assert results == [DOUBLED] * 2
    assert len(threads) == 1


LATE = ROWS - 5


def total_of_last_rows(row):
    total[0] += row["x"] >= LATE
    return {"y": double(row)["y"] + total[0]}


def total_of_a_middle_row(row):
    total[0] += row["x"] == ROWS // 2
    return {"y": double(row)["y"] + total[0]}


def draw_for_last_rows(row):
    return draw(row) if row["x"] >= LATE else {"y": float(double(row)["y"])}


@pytest.mark.filterwarnings("ignore:.*changed its own state")
@pytest.mark.parametrize("function", [total_of_last_rows, total_of_a_middle_row, draw_for_last_rows])
def test_calls_that_depend_on_each_other_only_later_still_give_the_loops_result(lead_and_helper, fork, function):
    def loop():
        random.seed(3)
        hook[0] = lambda x: None
        return [function({"x": x})["y"] for x in XS], random.random()

    lead, helper = lead_and_helper(lambda name: run_seeded(name, until_callers(2), function))
    assert lead.result()[1:] == helper.result()[1:] == fork(loop).result()
    assert callers() == {"lead", "helper"}


def test_a_helper_whose_state_has_changed_does_not_go_on_from_there(lead_and_helper, wait_for):
    def never_done(name):
        warnings.simplefilter("ignore")
        return run(name, until(lambda: name == "helper"), total_of_last_rows)

    lead, helper = lead_and_helper(never_done)
    wait_for(lambda: len(callers()) == 2)
    lead.kill()
    with pytest.raises(om.TransformError, match="changed its own state while it helped"):
        helper.result()


def fail_twice(row):
    result = double(row)
    if row["x"] in (ROWS // 2, ROWS - 1):
        raise ValueError(f"bad {row['x']}")
    return result


def test_each_raises_the_failure_that_a_loop_meets_first(lead_and_helper):
    for child in lead_and_helper(lambda name: run(name, until_callers(2), fail_twice)):
        with pytest.raises(om.TransformError, match=f"bad {ROWS // 2}"):
            child.result()
    assert "stopped helping" in said("helper")


def test_each_leaves_out_the_same_failures(lead_and_helper):
    for child in lead_and_helper(lambda name: run(name, until_callers(2), fail_twice, on_error="skip")):
        summary, values = child.result()
        assert [failure.row for failure in summary.errors] == [ROWS // 2, ROWS - 1]
        assert values == DOUBLED[: ROWS // 2] + DOUBLED[ROWS // 2 + 1 : -1]
    assert {x for x, times in Counter(x for _, x in log_of_calls()).items() if times > 1} == {ROWS // 2, ROWS - 1}


model = None


def with_lazy_model(row):
    global model
    if model is None:
        model = int(Path(os.environ["MODEL_FILE"]).read_text())
    return {"y": double(row)["y"] * model}


def test_each_loads_its_own_model_and_the_models_file_counts_for_every_call(
    lead_and_helper, fork, wait_for, tmp_path_factory, monkeypatch
):
    weights = tmp_path_factory.mktemp("models") / "weights"
    weights.write_text("1")
    monkeypatch.setenv("MODEL_FILE", str(weights))
    lead, helper = lead_and_helper(lambda name: run(name, until(Path("killed").exists), with_lazy_model))
    wait_for(lambda: len(callers()) == 2)
    lead.kill()  # so that the helper goes on with a model that it loaded while it helped
    Path("killed").touch()
    assert helper.result()[1] == DOUBLED
    assert fork(run, "same", until_callers(0), with_lazy_model).result()[0].calls == 0
    weights.write_text("30")
    assert fork(run, "changed", until_callers(0), with_lazy_model).result()[1] == [30 * y for y in DOUBLED]


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))


def through_a_file(path, x):
    Path(path).write_text(str(2 * x))
    hook[0](x)
    return {"y": int(Path(path).read_text())}


def with_scratch(row):
    return through_a_file(os.path.join(tempfile.gettempdir(), "scratch"), row["x"])


def with_scratch_for_a_subprocess(row):
    Path(scratch := os.path.join(tempfile.gettempdir(), "scratch")).write_text(str(2 * row["x"]))
    hook[0](row["x"])
    command = [sys.executable, "-S", "-c", "import sys; print(open(sys.argv[1]).read())", scratch]
    output = subprocess.check_output(command)
    os.remove(scratch)
    return {"y": int(output)}


def with_temporary_file(row):
    with tempfile.NamedTemporaryFile() as file, tempfile.TemporaryDirectory() as folder:
        Path(folder, "copy").write_text("")
        Path(folder, "copy").read_text()
        return through_a_file(file.name, row["x"])


def with_thumbnail(row):
    Path(f"{row['x']}.thumbnail").write_text("")
    return double(row)


LATE_SCRATCH = ROWS // 2


def with_scratch_later(row):
    return with_scratch(row) if row["x"] >= LATE_SCRATCH else double(row)


@pytest.mark.parametrize(("function", "rows"), [(with_scratch, ROWS), (with_scratch_for_a_subprocess, 60)])
@pytest.mark.usefixtures("scratch")
def test_calls_that_use_one_scratch_file_stay_in_one_process(lead_and_helper, function, rows):
    lead, helper = lead_and_helper(lambda name: run(name, until_waited_for(), function, xs=XS[:rows]))
    assert lead.result()[1] == helper.result()[1] == DOUBLED[:rows]
    assert callers() == {"lead"}


@pytest.mark.parametrize("function", [with_temporary_file, with_thumbnail])
def test_calls_that_write_files_of_their_own_are_shared(lead_and_helper, function):
    lead, helper = lead_and_helper(lambda name: run(name, until_callers(2), function))
    assert lead.result()[1] == helper.result()[1] == DOUBLED
    assert callers() == {"lead", "helper"}


@pytest.mark.usefixtures("scratch")
def test_calls_that_may_have_clashed_in_a_scratch_file_are_made_again(lead_and_helper, fork, wait_for):
    """Only later rows use the file, and each side's first such call ends only once the other has written it too."""

    def on_call(x):
        until_callers(2)(x)
        if x in (LATE_SCRATCH, ROWS - 1):
            Path(f"{x}.wrote").touch()
            wait_for(lambda: len(list(Path().glob("*.wrote"))) == 2)

    lead, helper = lead_and_helper(lambda name: run(name, on_call, with_scratch_later))
    assert lead.result()[1] == helper.result()[1] == DOUBLED
    assert fork(run, "later", on_call, with_scratch_later, XS[1:]).result()[1] == DOUBLED[1:]


def seeds_itself(row):
    random.seed(row["x"])
    return draw(row)


def test_a_function_that_seeds_itself_is_shared_and_leaves_every_generator_where_a_loop_would(lead_and_helper):
    lead, helper = lead_and_helper(lambda name: run_seeded(name, until_callers(2), seeds_itself))
    last = random.Random(ROWS - 1)
    expected = [2 * x + random.Random(x).random() for x in XS], [last.random(), last.random()][1]
    assert lead.result()[1:] == helper.result()[1:] == expected
    assert callers() == {"lead", "helper"}
    assert_each_call_once()


def text_at_the_end(row):
    return {"y": "n/a"} if row["x"] >= ROWS else double(row)


def test_a_conflict_with_stored_calls_is_raised_by_each(lead_and_helper):
    run("earlier", until_callers(0), text_at_the_end, xs=[ROWS])
    for child in lead_and_helper(lambda name: run(name, until_waited_for(), text_at_the_end, [*XS, ROWS])):
        with pytest.raises(om.TransformError, match="'y'"):
            child.result()
