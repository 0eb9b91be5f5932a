"""A seeded script gets what its loop would, cold or warm, and an unseeded one keeps its reuse by row."""

import random
import textwrap

import numpy as np
import pytest

import oncemap as om

GENERATORS = {
    "random": ("import random\nrandom.seed(SEED)", "random.random()"),
    "aliased": ("from random import gauss, seed as start\nif SEED: start(SEED)", "gauss(0, 1)"),
    "numpy": ("import numpy as np\nnp.random.seed(SEED)", "np.random.normal()"),
    "torch": ("import torch\ntorch.manual_seed(SEED)", "torch.rand(1).item()"),
    "by a library": ("import random, seeder\nseeder.prepare(SEED)", "random.random()"),
    "captured": ("import numpy as np\nrng = np.random.default_rng(SEED)", "rng.random()"),
    "captured Random": ("import random\nrng = random.Random(SEED)", "rng.random()"),
    "captured RandomState": ("import numpy as np\ndraw = np.random.RandomState(SEED).normal", "draw()"),
}
STEPS = {
    "map": "om.map({'x': [0, 0]}, lambda row: {'y': DRAW})['y']",
    "spawned": "om.map({'x': [0, 0]}, lambda row: {'y': DRAW}, workers=2)['y']",
    "threads": "om.map({'x': [0, 0]}, lambda row: {'y': DRAW}, workers=om.Workers(2, kind='thread'))['y']",
    "memoized": "om.memoize(lambda: [DRAW, DRAW])()",
    "snapshot": "list(om.snapshot(lambda: (DRAW for _ in 'ab')))",
    "indexed": "list(om.snapshot(Items()))",
}
CASES = [(name, "map") for name in GENERATORS] + [("random", step) for step in list(STEPS)[1:]]
CASES += [("captured", step) for step in ("spawned", "memoized", "snapshot")]


@pytest.mark.parametrize(("generator", "step"), CASES)
def test_each_epoch_is_the_seeded_loops(generator, step, script, library):
    if generator == "torch":
        pytest.importorskip("torch")
    library("seeder", "import random, numpy\ndef prepare(seed): random.seed(seed); numpy.random.seed(seed)")
    start, draw = GENERATORS[generator]
    source = f"""import sys, warnings, oncemap as om
warnings.simplefilter("error", UserWarning)
SEED = int(sys.argv[1])
{start}
class Items:
    def __len__(self): return 2
    def __getitem__(self, index): return DRAW
print([{STEPS[step]} if sys.argv[2:] else [DRAW, DRAW] for epoch in range({2 if step == "spawned" else 10})], DRAW)
print(om.Cache().stats().runs - om.Cache().stats().hits, file=sys.stderr)
""".replace("DRAW", draw)
    loop, cold, warm = script(source, 1), script(source, 1, "cached"), script(source, 1, "cached")
    assert cold.stdout == warm.stdout == loop.stdout
    assert cold.stderr.split()[-1] == warm.stderr.split()[-1] != "0"
    assert script(source, 2, "cached").stdout == script(source, 2).stdout


SAMPLES = """
    import random, sys
    {start}
    def sample(row):
        {inside}
        return {{"y": random.random()}}
    om.dataset({{"x": list(range(int(sys.argv[1])))}}).map(sample, {options})
"""
SERVER = "import socket; server = socket.create_server(('127.0.0.1', 0)); address = server.getsockname()"


@pytest.mark.parametrize(
    ("start", "inside", "options"),
    [
        ("", "", ""),
        ("import numpy; numpy.random.seed(0)", "", ""),
        ("random.seed(0)", "", "ignore='random'"),
        ("", "random.seed(row['x'])", ""),
        ("random.seed(0)", "random.seed(row['x'])", "workers=2"),
        (f"random.seed(0); {SERVER}", "socket.create_connection(address).close()", "ignore='address'"),
    ],
    ids=["unseeded", "another is seeded", "opted out", "seeded by row", "seeded by row in workers", "a client"],
)
def test_rows_stay_reusable(start, inside, options, program):
    source = SAMPLES.format(start=start, inside=inside, options=options)
    (first, _), (second, computed) = program(source, 3), program(source, 4)
    assert (second[:3], computed) == (first, 1)
    assert "Warning" not in program.stderr


def test_unseeded_samples_are_not_served_once_there_is_a_seed(program):
    program(SAMPLES.format(start="", inside="", options=""), 2)
    expected = random.Random(5)
    seeded = SAMPLES.format(start="random.seed(5)", inside="", options="")
    assert program(seeded, 2) == ([expected.random(), expected.random()], 2)
    assert "the seed or state of random changed" in program.stderr


def test_a_seed_that_a_captured_object_set_when_it_was_made(program):
    source = """
        import random, sys
        class Noise:
            def __init__(self, seed): random.seed(seed)
            def __call__(self, row): return {"y": random.random() + len([self]) - 1}
        om.dataset({"x": [0]}).map(Noise(int(sys.argv[1])))
    """
    assert [program(source, seed)[0] for seed in (1, 2)] == [[random.Random(seed).random() + 1 - 1] for seed in (1, 2)]


@pytest.mark.parametrize(
    "inside", ["random.seed(random.random())", "was = random.getstate(); random.seed(1); random.setstate(was)"]
)
def test_the_scripts_seed_counts_though_a_call_sets_one_too(inside, program):
    samples = [program(SAMPLES.format(start=f"random.seed({seed})", inside=inside, options=""), 2) for seed in (1, 2)]
    assert samples[0][0] != samples[1][0]


def test_a_step_that_seeds_itself_leaves_the_generator_where_it_would(script):
    source = """
        import numpy as np, oncemap as om
        @om.memoize
        def split():
            np.random.seed(0)
            return np.random.permutation(5).tolist()
        print(split(), np.random.rand())
    """
    cold, warm = script(source), script(source)
    assert cold.stdout == warm.stdout
    assert "computed" not in warm.stderr


@pytest.mark.filterwarnings("error")
def test_a_generator_that_is_an_argument():
    calls = []

    @om.memoize
    def sample(rng):
        calls.append(1)
        return rng.random()

    runs = [[sample(rng), sample(rng), rng.random()] for rng in (np.random.default_rng(0), np.random.default_rng(0))]
    assert runs == [np.random.default_rng(0).random(3).tolist()] * 2
    assert len(calls) == 2


def test_a_consumers_draws_are_not_a_snapshots(script):
    source = textwrap.dedent("""
        import random, sys, oncemap as om
        random.seed(0)
        for epoch in range(2):
            print([(item, random.random()) for item in om.snapshot(lambda: range(3))])
    """)
    cold, warm = script(source), script(source)
    assert (cold.stdout, cold.stderr.count("stored"), warm.stderr) == (warm.stdout, 1, "")
