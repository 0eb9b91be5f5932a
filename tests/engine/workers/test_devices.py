"""One model for each worker. The meta device stands in for a GPU."""

import os
import warnings
from pathlib import Path

import pytest

import oncemap as om

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

PRELUDE = """
import functools, os, torch
def load(device):
    with open("loads.log", "a") as log:
        log.write(f"{os.getpid()}\\n")
    return {"k": int(open("k.txt").read())}
def tied():
    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 2), torch.nn.GRU(2, 2))
    net[2].weight = net[0].weight
    return net
"""


def defined(source, **names):
    exec(PRELUDE + source, scope := {"__name__": "__main__", **names})
    return scope["f"]


def state_warning(function, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        om.map({"x": [1, 2]}, function, **options)
    return "".join(str(each.message) for each in caught)


def moving(statement):
    return defined(f"""
net, table = tied(), torch.ones(3)
class Step:
    def __init__(self):
        self.device, self.bias = torch.device("cpu"), torch.zeros(2)
step = Step()
def f(row, rank):
    global net, table
    {statement}
    return {{"y": len(str([net, table.shape, vars(step).keys()]))}}
""")


@pytest.mark.parametrize(
    "statement",
    [
        "net.to('meta')",
        "net = net.to(torch.device('meta'))",
        "net[0].to('meta'); net[1].cpu()",
        "table = table.to('meta')",
        "step.device = torch.device('cuda', rank); step.bias = step.bias.to('meta')",
    ],
)
def test_a_move_is_not_state(statement):
    assert state_warning(moving(statement), with_rank=True) == ""


@pytest.mark.parametrize(
    ("statement", "path"),
    [
        ("net.to('meta', torch.float16)", "net"),
        ("net.to(torch.float64)", "net"),
        ("net.to('meta').eval()", "training"),
        ("net[0].to('meta'); net[1].bias.data += 1", "bias"),
        ("net.to('meta'); table = table + 1", "table"),
        ("table = table.to('meta')[1:]", "table"),
        ("step.device = 'meta'", "step"),
    ],
)
def test_any_other_change_is(statement, path):
    said = state_warning(moving(statement), with_rank=True)
    assert "changed its own state" in said and path in said.splitlines()[0]


def test_a_pipeline_and_its_model_may_move(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.BertConfig(vocab_size=5, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n")
    tokenizer = transformers.BertTokenizer.from_pretrained(tmp_path)
    pipe = transformers.pipeline("fill-mask", transformers.BertForMaskedLM(config), tokenizer=tokenizer, device="cpu")

    def move(row):
        pipe.device = torch.device("meta")
        return {"y": str(pipe.model.to(pipe.device).device), "task": pipe.task, "all": len(repr(pipe)[:1])}

    assert state_warning(move) == ""

    keys = set()
    for device in (0, 1):
        pipe.model.hf_device_map = {"": device}
        keys.add(om.key(pipe))
    assert len(keys) == 1


def test_a_model_that_is_moved_stays_on_the_workers_and_rows_are_reused():
    net = torch.nn.Linear(1, 1)

    def infer(batch, rank):
        net.to("meta")
        return {"pid": [os.getpid()] * len(batch["x"])}

    options = {"batched": True, "batch_size": 1, "with_rank": True, "num_proc": 2}
    assert os.getpid() not in om.map({"x": [1, 2, 3]}, infer, **options)["pid"]
    assert om.dataset({"x": [3, 2, 1]}).map(infer, **options).run.rows_computed == 0
    assert not net.weight.is_meta


BY_RANK = {
    "an entry": """
MODELS = {}
def model_for(rank):
    if rank not in MODELS:
        MODELS[rank] = load(rank)
    return MODELS[rank]
f = lambda row, rank: answer(row, rank, model_for(rank))
""",
    "an entry by device": """
MODELS = {}
def model_on(device):
    if device not in MODELS:
        MODELS[device] = load(device)
    return MODELS[device]
f = lambda row, rank: answer(row, rank, model_on(f"cuda:{rank % 8}"))
""",
    "a global that shows its device": """
model = None
def f(row, rank=None):
    global model
    device = f"cuda:{(rank or 0) % 8}" if torch.get_num_threads() > 0 else "cpu"
    if model is None:
        model = load(device) | {"device": device}
    return answer(row, rank, model)
""",
    "an attribute": """
class Step:
    model = None
    def __call__(self, row, rank):
        if self.model is None:
            self.rank, self.model = rank, load(rank)
        return answer(row, rank, self.model)
f = Step()
""",
    "a cache": """
model_for = functools.lru_cache(load)
f = lambda row, rank: answer(row, rank, model_for(rank))
""",
    "a variable": """
model = None
def f(row, rank):
    global model
    if model is None:
        model = load(torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))))
    return answer(row, rank, model)
""",
}
ANSWER = """
import time
def answer(row, rank, model):
    deadline = time.monotonic() + 120
    while len(set(os.popen("cat loads.log").read().split())) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    return {"y": model["k"] * row["x"], "pid": os.getpid()}
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, to spare importing torch each time")
@pytest.mark.parametrize("way", BY_RANK)
def test_each_worker_loads_its_own_model(way):
    def run(rows):
        workers = om.Workers(2, kind="fork", env=lambda rank: {"LOCAL_RANK": rank})
        function = defined(ANSWER + BY_RANK[way])
        return om.dataset({"x": rows}).map(function, with_rank=True, workers=workers, ignore="./loads.log")

    Path("k.txt").write_text("2")
    first = run(list(range(8)))
    assert first["y"] == list(range(0, 16, 2))
    assert sorted(map(int, Path("loads.log").read_text().split())) == sorted(set(first["pid"]) - {os.getpid()})
    assert len(set(first["pid"])) == 2
    assert run([7, 0, 9]).run.rows_computed == 1
    Path("k.txt").write_text("30")
    assert run([7, 0])["y"] == [210, 0]


@pytest.mark.parametrize(
    "argument", ["row['x']", "rank + row['x']", "rank if row['x'] else 0", "row['x'] and rank", "index"]
)
@pytest.mark.parametrize("call", ["model = dict(k=choice)", "model = made(choice)"])
def test_a_model_that_a_row_chooses_is_state(argument, call):
    source = f"""
model, made = None, lambda choice: dict(k=choice)
def f(row, index, rank):
    global model
    choice = {argument}
    if model is None:
        {call}
    return {{"y": model["k"]}}
"""
    assert "changed its own state" in state_warning(defined(source), with_rank=True, with_indices=True)


def test_workers_that_draw_different_weights_are_not_one_loop():
    source = """
model = None
def f(row, rank):
    global model
    if model is None:
        model = load(rank) | {"weights": torch.tensor(list(os.urandom(16)))}
    return answer(row, rank, model)
"""
    Path("k.txt").write_text("2")
    workers = om.Workers(2, kind="fork" if hasattr(os, "fork") else "spawn")
    said = state_warning(defined(ANSWER + source), with_rank=True, workers=workers, ignore="./loads.log")
    assert "starts again in this process" in said


@pytest.mark.parametrize(
    ("parameter", "sample"), [("rank", "os.urandom(8 + rank).hex()"), ("size=8", "os.urandom(size).hex()")]
)
def test_rows_that_saw_different_samples_are_not_mixed(parameter, sample):
    source = f"""
sample = None
def f(row, {parameter}):
    global sample
    if sample is None:
        sample = {sample}
    return {{"y": sample, "x": row["x"]}}
"""
    for rows in ([1, 2], [1, 2, 3]):
        assert len(set(om.map({"x": rows}, defined(source), with_rank=parameter == "rank")["y"])) == 1


def keys_of_ranks(monkeypatch, source):
    keys = set()
    for rank in range(3):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        keys.add(om.key(defined(source, rank=rank, device=f"cuda:{rank}")))
    return len(keys)


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda row: torch.ones(1).to(rank)",
        "f = lambda row: torch.ones(1, device=rank % torch.cuda.device_count())",
        "f = lambda row: torch.cuda.set_device(int(os.environ['LOCAL_RANK']))",
        "f = lambda row: row.to(f\"cuda:{os.getenv('LOCAL_RANK', '0')}\")",
        "on = functools.cache(lambda number: tied().to(f'cuda:{number}'))\nf = lambda row: on(rank)",
        "M = {}\ndef f(row):\n if rank not in M: M[rank] = tied().cuda(rank)\n return M[rank]",
        "M = {}\ndef f(row):\n if M.get(device) is None: M[device] = tied().to(device)\n return M[device]",
        "def f(row):\n on = f'cuda:{rank}' if torch.cuda.is_available() else 'cpu'\n return row.to(on)",
        "def f(row):\n if torch.cuda.is_available(): on = f'cuda:{rank}'\n else: on = 'cpu'\n return row.to(on)",
        "where = torch.device('cuda', rank)\nf = lambda row: row.to(where)",
    ],
)
def test_ranks_that_only_pick_devices_share_a_key(monkeypatch, source):
    assert keys_of_ranks(monkeypatch, source) == 1


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda row: row.to(rank)",
        "def f(row):\n on = device if row else 'cpu'\n return torch.ones(1).to(on), on",
        "f = lambda row: (torch.ones(1).to(device if row else 'cpu'), [device])",
        "def f(row):\n if row: on = device\n else: on = 'cpu'\n return torch.ones(1).to(on), on",
        "def f(row):\n if row: on = device\n else: on = 'cpu'\n return torch.ones(1).to(on), lambda: on[-1]",
        "def f(row):\n if row: on = device\n else: on = 'cpu'\n return torch.ones(1).to(on), locals()",
        "f = lambda row: (torch.ones(1), row.query(device=rank))",
        "f = lambda row: torch.ones(1).to(7 % rank)",
        "f = lambda row: torch.ones(int(os.environ['LOCAL_RANK']))",
        "f = lambda row: (row.cuda(int(os.environ['LOCAL_RANK'])), os.environ['LOCAL_RANK'])",
        "M = {0: 'a', 1: 'a', 2: 'a'}\nf = lambda row: M[rank]",
        "M = {}\ndef f(row):\n M[rank] = 1\n return list(M)",
        "M = {}\ndef f(row):\n for i, name in enumerate('abc'): M[i] = name\n return M[rank]",
        "M = {}\ndef fill(): M[1] = 'a'\ndef f(row):\n fill()\n if rank not in M: M[rank] = 'b'\n return M[rank]",
        "M = {}\ndef f(row):\n M[row['x']] = 1\n return M.get(rank)",
        "M = {}\ndef f(row):\n M[rank] = 1\n return row['x'] in M",
        "M = {}\ndef f(row):\n M[rank] = 1\n return list(map(M.get, row['x']))",
        "M = {}\nf = lambda row: M[rank]",
        "M = {}\nL = [M]\ndef f(row):\n M[rank] = 1\n return str(L)",
        "import types\nM = {}\nN = types.SimpleNamespace(m=M)\ndef f(row):\n M[rank] = 1\n return str(N)",
    ],
)
def test_a_rank_with_any_other_use_counts(monkeypatch, source):
    assert keys_of_ranks(monkeypatch, source) == 3


def test_another_rank_reuses_the_calls_unless_unseen_code_reads_its_variable(monkeypatch):
    def computed(source):
        counts = []
        for rank in "01":
            monkeypatch.setenv("LOCAL_RANK", rank)
            counts.append(om.dataset({"x": ["LOCAL_RANK"]}).map(defined(source)).run.rows_computed)
        return counts

    placed = "f = lambda row: {'y': torch.device('cuda', int(os.environ['LOCAL_RANK'])) is None"
    assert computed(placed + "}") == [1, 0]
    assert computed(placed + ", 'z': os.environ[row['x']]}") == [1, 1]
