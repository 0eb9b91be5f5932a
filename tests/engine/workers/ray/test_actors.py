"""Actors give the loop's result, are watched, and start as they are told to."""

import asyncio
import os
import pathlib
import random
import time

import pytest

import oncemap as om

pytestmark = pytest.mark.usefixtures("ray")
ONE, TWO = om.Workers(1, kind="ray"), om.Workers(2, kind="ray")


def meet(rank):
    """Wait until both workers have made a call, so that both take part."""
    open(f"here-{rank}", "w").close()
    deadline = time.monotonic() + 120
    while not os.path.exists(f"here-{1 - rank}") and time.monotonic() < deadline:
        time.sleep(0.01)


def test_a_model_goes_once_to_each_actor_and_the_result_is_reused():
    def load(weights):
        with open("loads.log", "a") as file:
            file.write(f"{os.getpid()}\n")
        return Model(weights)

    class Model:
        def __init__(self, weights):
            self.weights = weights

        def __oncemap_key__(self):
            return self.weights

        def __reduce__(self):
            return load, (self.weights,)

    model = Model(b"w" * 20_000_000)

    def predict(row):
        return {"y": row["x"] + len(model.weights), "pid": os.getpid()}

    data = om.dataset({"x": range(3000)}).shuffle(0)
    result = data.map(predict, workers=om.Workers(5, kind="ray"))  # three never get a place
    assert result["y"] == [x + 20_000_000 for x in data["x"]]
    loads = [int(pid) for pid in pathlib.Path("loads.log").read_text().split()]
    assert len(loads) == len(set(loads)) <= 2 and set(result["pid"]) <= set(loads)
    assert data.map(predict).run.rows_computed == 0


def test_each_actor_has_its_gpu_rank_environment_and_numbers():
    def init():
        os.environ["SEEN_BY_INIT"] = os.environ["NAME"]
        random.seed(0)

    def probe(row, rank):
        meet(rank)
        seen = os.popen("echo $SEEN_BY_INIT $POLARS_MAX_THREADS; echo $CUDA_VISIBLE_DEVICES").read().splitlines()
        return {"rank": rank, "seen": seen[0], "gpu": seen[1], "draw": random.random()}

    workers = om.Workers(2, kind="ray", init=init, env=lambda rank: {"NAME": f"w{rank}"}, resources={"num_gpus": 1})
    result = om.map({"x": [0] * 10}, probe, with_rank=True, workers=workers, ignore=["random", "./"])
    assert set(zip(result["rank"], result["seen"], strict=True)) == {(0, "w0 1"), (1, "w1 1")}
    assert set(result["gpu"]) == {"0", "1"}
    assert len(set(result["draw"])) == 10


def test_files_that_calls_read_are_watched():
    def read(row):
        time.sleep(0.15)  # long enough for the actor to ask Ray whether to halt, which must leave no trace
        return {"text": pathlib.Path(row["name"] + ".txt").read_text()}

    for name in "abc":
        pathlib.Path(f"{name}.txt").write_text(name)
    data = om.dataset({"name": list("abc")})
    assert data.map(read, workers=ONE)["text"] == list("abc")
    assert data.map(read, workers=ONE).run.rows_computed == 0
    pathlib.Path("b.txt").write_text("edited")
    again = data.map(read, workers=ONE)
    assert (again["text"], again.run.rows_computed) == (["a", "edited", "c"], 1)


@pytest.mark.parametrize("function", [lambda row: os.getenv("SCALE"), lambda row: os.environ[row["name"]]])
def test_variables_in_the_key_reach_the_actors(monkeypatch, function):
    monkeypatch.setenv("SCALE", "7")  # long after the cluster has started
    assert om.map({"name": ["SCALE"]}, lambda row: {"y": function(row)}, workers=ONE)["y"] == ["7"]


def test_the_users_modules_are_imported_and_an_edited_one_is_an_error(monkeypatch, tmp_path):
    source = tmp_path / "code" / "ray_rules.py"
    source.parent.mkdir()
    source.write_text("LIMIT = 1\ndef clip(row):\n    return {'y': min(row['x'], LIMIT)}\n")
    monkeypatch.syspath_prepend(source.parent)
    import ray_rules

    ray_rules.LIMIT = 5
    assert om.map({"x": [3, 9]}, ray_rules.clip, workers=ONE)["y"] == [3, 5]
    source.write_text(source.read_text().replace("min(", "sum([").replace("LIMIT)", "LIMIT])"))
    with pytest.raises(om.TransformError, match="not the same in a worker"):
        om.map({"x": [4]}, ray_rules.clip, workers=ONE)


def test_a_function_that_keeps_state_starts_again_here():
    seen = set()

    def fresh(row):
        is_new = row["x"] not in seen
        seen.add(row["x"])
        return is_new

    with pytest.warns(UserWarning, match="starts again in this process"):
        assert om.dataset({"x": [1, 2, 1, 3, 2]}).filter(fresh, workers=TWO)["x"] == [1, 2, 3]


def test_an_async_function_at_a_rate_with_a_failure_left_out():
    async def ask(row):
        await asyncio.sleep(0)
        return {"y": 6 // row["x"], "started": time.time()}

    result = om.dataset({"x": [1, 2, 0, 3, 6, 1]}).map(ask, workers=TWO, rate="5/s", on_error="skip")
    assert result["y"] == [6, 3, 2, 1, 6]
    assert [(row, type(error)) for row, error in result.run.errors] == [(2, ZeroDivisionError)]
    assert max(result["started"]) - min(result["started"]) > 0.5


def test_the_stages_of_a_stream_keep_their_actors_from_round_to_round():
    stream = om.stream({"x": x} for x in range(3000))
    stream = stream.map(lambda row: {"y": -row["x"], "first": os.getpid()}, workers=ONE)
    rows = list(stream.map(lambda row: {"z": 2 * row["y"], "second": os.getpid()}, workers=ONE))
    assert [row["z"] for row in rows] == [-2 * x for x in range(3000)]
    assert len({(row["first"], row["second"]) for row in rows}) == 1


def test_stages_that_each_want_the_whole_cluster_take_turns():
    greedy = om.Workers(2, kind="ray", resources={"num_gpus": 2})
    stream = om.stream([{"x": 1}]).map(lambda row: {"y": row["x"] + 1}, workers=greedy)
    assert [row["z"] for row in stream.map(lambda row: {"z": row["y"] * 2}, workers=greedy)] == [4]


def test_the_manual(run_blocks, cluster, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    assert run_blocks("workers.md", "python ray")
