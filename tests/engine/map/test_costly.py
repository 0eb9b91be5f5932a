"""limit, rate, max_errors and distinct, with the OpenAI client and a server that bills, fails and answers 429."""

import json
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context

import pandas as pd
import pyarrow as pa
import pytest

import oncemap as om

from ...systems import FORK

THREADS, FORKS = om.Workers(3, kind="thread"), om.Workers(2, kind=FORK)


class Api(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.billed = [], []
        self.status = lambda prompt: 200
        self.answer = lambda prompt: f"{prompt} {self.billed.count(prompt)}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api = self.server
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        api.requests.append(prompt)
        if (status := api.status(prompt)) == 200:
            api.billed.append(prompt)
        body = {"choices": [{"message": {"content": api.answer(prompt)}}]} if status == 200 else {"error": {}}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    pytest.importorskip("openai")
    with Api() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def asker(api, parse=str, is_async=False):
    import openai

    client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=api.url, api_key="none", max_retries=0)

    def ask(row):
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": row["text"]}])
        return {"answer": parse(reply.choices[0].message.content)}

    async def ask_async(row):
        reply = await client.chat.completions.create(model="m", messages=[{"role": "user", "content": row["text"]}])
        return {"answer": reply.choices[0].message.content}

    return ask_async if is_async else ask


def texts(values):
    return om.dataset({"text": list(map(str, values))})


@pytest.mark.parametrize("workers", [None, THREADS, FORKS, "async"])
def test_a_limit_caps_each_run_and_nothing_is_paid_for_twice(api, workers):
    ask, data = asker(api, is_async=workers == "async"), texts(range(12))
    options = {"workers": None if workers == "async" else workers}
    assert len(data.map(ask, limit=0, **options)) == 0
    assert data.map(ask, limit=5, **options)["text"] == list("01234")
    run = data.map(ask, limit=5, **options).run
    assert (run.rows_computed, run.rows_reused, run.rows_pending, len(api.billed)) == (5, 5, 2, 10)
    assert "2 left by limit" in str(run)
    assert len(data.map(ask, limit=0, **options)) == 10
    assert data.map(ask, **options)["answer"] == [f"{n} 1" for n in range(12)]
    assert (len(data.map(ask, limit=1, **options)), len(api.billed)) == (12, 12)


def test_a_limit_on_batches_packed_rows_filters_and_frames():
    double = lambda batch: {"y": [2 * x for x in batch["x"]]}  # noqa: E731
    data = om.dataset({"x": range(10)})
    assert data.map(double, batched=True, batch_size=4, limit=2)["y"] == list(range(0, 16, 2))
    assert data.map(double, batched=True, reuse="row", limit=3)["y"] == [0, 2, 4]
    assert data.filter(lambda row: row["x"] % 2, limit=5)["x"] == [1, 3]
    assert data.map(lambda row: {}, limit=3, max_calls=3).run.rows_computed == 3
    frame = pd.DataFrame({"x": [5, 6, 7]}, index=list("abc"))
    assert om.map(frame, lambda row: {"y": -row["x"]}, limit=2).y.to_dict() == {"a": -5, "b": -6}


def test_a_limited_run_of_a_function_with_state_is_never_served_as_the_whole(capsys):
    def run(**options):
        seen = []
        return om.dataset({"x": range(5)}).map(
            lambda row: {"y": seen.append(0) or len(seen)}, reuse="dataset", **options
        )

    assert run(limit=2)["y"] == [1, 2]
    assert "not kept" in capsys.readouterr().err
    assert run()["y"] == [1, 2, 3, 4, 5]


def test_a_look_does_not_wait_for_the_run_that_is_under_way():
    started, finish = threading.Event(), threading.Event()
    options = {"ignore": ["started", "finish"]}

    def slow(row):
        started.set()
        return {"y": finish.wait(30)}

    data = om.dataset({"x": [1]})
    thread = threading.Thread(target=data.map, args=[slow], kwargs=options)
    thread.start()
    started.wait(30)
    assert len(data.map(slow, limit=0, **options)) == 0
    finish.set()
    thread.join()


@pytest.mark.parametrize("workers", [None, THREADS, FORKS, "pool"])
def test_a_rate_spaces_the_starts_of_all_workers_retries_included(workers, tmp_path):
    log = str(tmp_path / "starts.log")

    def call(row):
        with open(log, "a") as file:
            print(time.time(), file=file)
        return {"y": 1 // row["x"]}

    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        options = {"workers": pool if workers == "pool" else workers, "retries": 1, "on_error": "skip"}
        began = time.time()
        om.dataset({"x": range(9)}).map(call, rate="1200/min", **options)
    starts = sorted(map(float, (tmp_path / "starts.log").read_text().split()))
    assert len(starts) == 10
    assert all(start >= began + 0.05 * number for number, start in enumerate(starts))


def test_calls_that_are_answered_429_are_tried_again_and_billed_once(api):
    api.status = lambda prompt: 429 if prompt == "2" and api.requests.count(prompt) < 3 else 200
    done = texts(range(4)).map(asker(api), retries=2, rate="100/s")
    assert (done.run.calls, len(done), sorted(api.billed)) == (6, 4, list("0123"))


@pytest.mark.parametrize("rate", [5, "5", "5/day", "0/s", "fast", "-1/s"])
def test_a_rate_that_cannot_be_read(rate):
    with pytest.raises(om.InputError, match="500/min"):
        om.dataset({"x": [1]}).map(dict, rate=rate)


@pytest.mark.parametrize("workers, slack", [(None, 0), (THREADS, 6), (FORKS, 4)])
def test_max_errors_stops_a_run_and_keeps_what_was_paid_for(api, workers, slack):
    api.status = lambda prompt: 200 if int(prompt) < 4 else 401
    ask, data = asker(api), texts(range(200))
    with pytest.raises(om.TransformError, match=r"stopped after \d+ failures, as max_errors is 3.*401"):
        data.map(ask, on_error="skip", max_errors=3, workers=workers)
    assert len(api.requests) <= 7 + slack
    api.status = lambda prompt: 500 if prompt in ("5", "6") else 200
    assert len(data.select(range(10)).map(ask, on_error="skip", max_errors=3)) == 8
    assert workers or sorted(api.billed) == list("01234789")


def test_a_run_in_which_every_call_failed_warns(api):
    api.status = lambda prompt: 500
    with pytest.warns(UserWarning, match="every call of ask failed.*500"):
        assert len(texts("ab").map(asker(api), on_error="skip")) == 0


@pytest.mark.parametrize("workers", [None, THREADS, FORKS])
def test_equal_inputs_share_the_first_one_s_call(api, workers):
    ask, data = asker(api), om.dataset({"text": list("abaab"), "id": range(5)})
    done = data.map(ask, distinct=True, workers=workers)
    assert done[:] == {"text": list("abaab"), "id": [0, 1, 2, 3, 4], "answer": ["a 1", "b 1", "a 1", "a 1", "b 1"]}
    assert (done.run.rows_computed, done.run.rows_reused) == (2, 3)
    assert data.map(ask)["answer"] == ["a 1", "b 1", "a 2", "a 3", "b 2"]
    assert (
        data.map(ask, distinct=True)["answer"]
        == data.select([0, 1, 2, 3, 4]).map(ask, distinct=True)["answer"]
        == done["answer"]
    )
    assert len(api.billed) == 5


def test_distinct_beside_failures_limits_refreshes_filters_and_batches(api):
    api.status = lambda prompt: 500 if prompt == "b" else 200
    ask, data = asker(api), texts("abacb")
    assert data.map(ask, distinct=True, limit=1)["text"] == ["a", "a"]
    done = data.map(ask, distinct=True, on_error="skip")
    assert (done["text"], [failure.row for failure in done.run.errors], api.requests) == (
        list("aac"),
        [1, 4],
        list("abc"),
    )
    again = texts("aca").map(ask, distinct=True, refresh=lambda row: row["text"] == "a")
    assert again["answer"] == ["a 2", "c 1", "a 2"]
    assert data.filter(lambda row: row["text"] != "a", distinct=True)["text"] == list("bcb")
    joined = texts("ababa").map(
        lambda batch: {"text": ["".join(batch["text"])]}, batched=True, batch_size=2, distinct=True
    )
    assert (joined["text"], joined.run.calls) == (["ab", "ab", "a"], 2)
    with pytest.raises(om.InputError, match="distinct cannot apply"):
        data.map(ask, distinct=True, reuse="dataset")


def test_an_odd_answer_is_skipped_once_there_is_a_schema_and_the_others_are_not_paid_for_again(api):
    api.answer = lambda prompt: '"N/A"' if prompt == "7" else prompt
    ask, data = asker(api, json.loads), texts(range(12))
    with pytest.raises(om.TransformError, match="give the type of 'answer' in schema="):
        data.map(ask, on_error="skip")
    done = data.map(ask, on_error="skip", schema={"answer": pa.int8()})
    assert (done["answer"], done.schema.field("answer").type) == ([n for n in range(12) if n != 7], pa.int8())
    assert [failure.row for failure in done.run.errors] == [7]
    assert sorted(api.billed, key=int) == sorted([*map(str, range(12)), "7"], key=int)


@pytest.mark.parametrize("workers", [om.Workers(2, kind="thread", timeout=0.4), om.Workers(2, kind=FORK, timeout=0.4)])
@pytest.mark.parametrize("packed", [False, True])
def test_a_call_that_keeps_timing_out_is_skipped(workers, packed):
    def fetch(row):
        time.sleep(5 if 3 in (row["x"] if packed else [row["x"]]) else 0)
        return {"y": row["x"]}

    options = {"batched": True, "batch_size": 2, "reuse": "row"} if packed else {}
    done = om.dataset({"x": range(6)}).map(fetch, workers=workers, on_error="skip", **options)
    assert done["y"] == [0, 1, 2, 4, 5]
    assert [(failure.row, type(failure.error)) for failure in done.run.errors] == [(3, TimeoutError)]


def test_calls_before_one_that_times_out_in_a_thread_are_not_made_again():
    calls = []

    def fetch(row):
        calls.append(row["x"])
        time.sleep(5 if row["x"] == 30 else 0)
        return {}

    workers = om.Workers(1, kind="thread", timeout=0.4)
    om.dataset({"x": range(40)}).map(fetch, workers=workers, on_error="skip", retries=2)
    assert sorted(calls) == sorted([*range(40), 30, 30])
