"""What calls fill once is not state, unless a row can decide what it holds or learn who filled it."""

import re
import textwrap
import warnings
from pathlib import Path

import pytest

import oncemap as om

from ...systems import FORK

PRELUDE = """
import functools, itertools, json, random, threading, types
def load(name="model"):
    with open(f"{name}.json") as file:
        return json.load(file)
"""


def cases(text):
    blocks = re.split(r"^=== (.*)\n", text, flags=re.M)[1:]
    return dict(zip(blocks[::2], blocks[1::2], strict=True))


LAZY = cases("""
=== a global
model = None
def get():
    global model
    if model is None:
        model = load()
    return model
f = lambda row: {"y": get()["k"] * row["x"]}
=== a global that is compared with None
model = None
def f(row):
    global model
    if model == None:
        model = load()
    return {"y": model["k"] * row["x"]}
=== an empty dict that is replaced
model = {}
def f(row):
    global model
    if not model:
        model = load()
    return {"y": model["k"] * row["x"]}
=== a global, in the function itself
model = None
def f(row):
    global model
    if not model:
        print("loading")
        model = load()
    return {"y": sum(model["k"] for _ in range(row["x"]))}
=== an early return, under a lock
model, lock = None, threading.Lock()
def get(name):
    global model
    if model is not None:
        return model
    with lock:
        if model is None:
            loaded = load(name)
            model = loaded
    return model
f = lambda row: {"y": get("model")["k"] * row["x"]}
=== a closure
def make():
    model = None
    def f(row):
        nonlocal model
        if model is None:
            model = load()
        return {"y": model["k"] * row["x"]}
    return f
f = make()
=== two globals that are returned together
model = other = None
def get():
    global model, other
    if model is None or other is None:
        model, other = load(), load("other")
    return model, other
def f(row):
    one, two = get()
    return {"y": one["k"] * row["x"]}
=== an attribute that another method fills
class Step:
    def __init__(self, name):
        self.name, self.model, self.is_loaded = name, None, False
    def _load(self):
        self.model = load(self.name)
        self.is_loaded = True
    def ensure(self):
        if not self.is_loaded:
            self._load()
    def __call__(self, row):
        self.ensure()
        return {"y": dict(self.model)["k"] * row["x"]}
f = Step("model")
=== a property of an object that counts in whole
class Step:
    _model = None
    def reset(self):
        self._model = None
    @property
    def model(self):
        if self._model is None:
            self._model = load()
        return self._model
steps = [Step(), Step()]
f = lambda row: {"y": steps[row["x"] % 2].model["k"] * row["x"]}
=== hasattr
class Step:
    def __call__(self, row):
        if not hasattr(self, "model"):
            self.model = load()
        return {"y": self.model["k"] * row["x"]}
f = Step()
=== a cached property
class Step:
    @functools.cached_property
    def model(self):
        return load()
    def run(self, row):
        return {"y": self.model["k"] * row["x"]}
f = Step().run
=== a singleton
class Model:
    _instance = None
    def __init__(self):
        self.k = load()["k"]
    @classmethod
    def get(cls):
        if cls._instance is None:
            cls._instance = cls()
        return cls._instance
    def score(self, x):
        return self.k * x
f = lambda row: {"y": Model.get().score(row["x"])}
=== a function's attribute
def get():
    if not hasattr(get, "model"):
        get.model = load()
    return get.model
f = lambda row: {"y": get()["k"] * row["x"]}
=== entries by constant names
MODELS = {}
def get(name):
    if name not in MODELS:
        MODELS[name] = load(name)
    return MODELS[name]
f = lambda row: {"y": get("model")["k"] * row["x"] + 0 * get("other")["k"]}
=== an entry that is fetched into a local
MODELS, NAME = {}, "model"
def get(name):
    model = MODELS.get(name)
    if model is None:
        model = MODELS[name] = load(name)
    return model
def score(x, name):
    return get(name)["k"] * x
f = lambda row: {"y": score(row["x"], NAME)}
=== a dict that starts empty
STATE = {}
def f(row):
    if not STATE:
        STATE["model"] = load()
    return {"y": STATE["model"]["k"] * row["x"]}
=== a library's private field and cached property
import lazily
scorer = lazily.Scorer()
f = lambda row: {"y": scorer.score(row["x"])}
""")

STATE = cases(
    """
=== an empty list that the first row replaces
first = []
def f(row):
    global first
    if not first:
        first = [row["x"]]
    return {"y": first[0]}
=== an empty list that is replaced after it is read
seen = []
def f(row):
    global seen
    y = len(seen)
    if not seen:
        seen = [1]
    return {"y": y}
=== a subclass that the first row chooses
class Base:
    model = None
    @classmethod
    def get(cls):
        if Base.model is None:
            Base.model = cls.K
        return Base.model
class Odd(Base): K = 1
class Even(Base): K = 2
f = lambda row: {"y": (Odd if row["x"] % 2 else Even).get()}
=== a singleton that the first row sets up
class One:
    only = None
    def __new__(cls, k):
        if cls.only is None:
            cls.only = super().__new__(cls)
        return cls.only
    def __init__(self, k):
        if not hasattr(self, "k"):
            self.k = k
f = lambda row: {"y": One(row["x"]).k}
=== an attribute that is set for the loader and put back
class Step:
    current = None
    @functools.cached_property
    def first(self):
        return self.current
    def __call__(self, row):
        self.current = row["x"]
        y = self.first
        self.current = None
        return {"y": y}
f = Step()
"""
    + "".join(
        f"""=== a row that reaches the slot by {name}
import contextvars, heapq, io, os
current = contextvars.ContextVar("current")
model = None
def get():
    global model
    if model is None:
        model = {value}
    return model
def f(row):
    x = row["x"]
    {body}
    return {{"y": y}}
"""
        for name, (value, body) in {
            "an operator": ("[]", "got = get(); got += [] if got else [x]; y = got[0]"),
            "a library's function": ("[]", "got = get()\n    if not got: heapq.heappush(got, x)\n    y = got[0]"),
            "a method in an expression": ("set()", "got = get(); got or got.update([x]); y = min(got)"),
            "print": ("io.StringIO()", "got = get(); got.tell() or print(x, file=got); y = int(got.getvalue())"),
            "a seed": ("random.randrange(10**9)", "random.seed(x); y = get()"),
            "a context variable": ("current.get()", "token = current.set(x); y = get(); current.reset(token)"),
            "the environment": ('int(os.environ["X"])', 'os.environ["X"] = str(x); y = get(); del os.environ["X"]'),
        }.items()
    )
    + """
=== the first row
start = None
def f(row):
    global start
    if start is None:
        start = row["x"]
    return {"y": row["x"] - start}
=== the first row, through a helper
start = None
def get(x):
    global start
    if start is None:
        start = x
    return start
def outer(x):
    return get(x)
f = lambda row: {"y": outer(row["x"])}
=== the first row, through a local and a comprehension
start = None
def f(row):
    global start
    x = row["x"]
    if start is None:
        start = [x for _ in "a"]
    return {"y": start[0]}
=== a constant that the first row chooses
mode = None
def f(row):
    global mode
    name = "model" if row["x"] % 2 else "other"
    if mode is None:
        mode = load(name)
    return {"y": mode["k"]}
=== a call that the first row chooses
model = None
def get(name):
    global model
    if model is None:
        model = load(name)
    return model
f = lambda row: {"y": (get("model") if row["x"] % 2 else get("other"))["k"]}
=== a helper that the first row chooses
model = None
def one():
    global model
    if model is None:
        model = 1
    return model
def two():
    global model
    if model is None:
        model = 2
    return model
f = lambda row: {"y": one() if row["x"] % 2 else two()}
=== an object that the first row chooses
shared = None
class Step:
    def __init__(self, k):
        self.k = k
    def run(self):
        global shared
        if shared is None:
            shared = self.k
        return shared
steps = [Step(1), Step(2)]
f = lambda row: {"y": steps[row["x"] % 2].run()}
=== a closure that the first row chooses
shared = None
def make(k):
    def get():
        global shared
        if shared is None:
            shared = k
        return shared
    return get
one, two = make(1), make(2)
f = lambda row: {"y": one() if row["x"] % 2 else two()}
=== a flag that some row sets
seen = False
def f(row):
    global seen
    if row["x"] == 2:
        seen = True
    return {"y": int(seen)}
=== a flag that some row sets behind a guard
seen = None
def f(row):
    global seen
    if row["x"] == 2 and seen is None:
        seen = 1
    return {"y": seen or 0}
=== a first call that returns early
started = False
def f(row):
    global started
    if not started:
        started = True
        return {"y": 0}
    return {"y": 1}
=== a first call that leaves a mark in a local
started = None
def f(row):
    global started
    y = 0
    if started is None:
        started, y = True, 1
    return {"y": y}
=== a first call that leaves a mark in a list
started = None
def f(row):
    global started
    marks = []
    if started is None:
        started = True
        marks.append(1)
    return {"y": len(marks)}
=== later calls that do more
started = None
def f(row):
    global started
    if started is None:
        started = True
    else:
        row["x"] += 10
    return {"y": row["x"]}
=== a first turn of a loop that is skipped
started = None
def f(row):
    global started
    y = 0
    for _ in range(2):
        if started is None:
            started = True
            continue
        y += 1
    return {"y": y}
=== a helper that says whether it loaded
model = None
def ensure():
    global model
    if model is None:
        model = load()
        return True
    return False
f = lambda row: {"y": int(ensure())}
=== a look before the fill
model = None
def get():
    global model
    if model is None:
        model = load()
    return model
def is_cold():
    return model is None
f = lambda row: {"y": is_cold() + get()["k"]}
=== a value that is handed on before the fill
model = None
def f(row):
    global model
    y = len(str(model))
    if model is None:
        model = load()
    return {"y": y}
=== a value that the first row is put in
stats = None
def get():
    global stats
    if stats is None:
        stats = {}
    return stats
def f(row):
    mine = get()
    if "first" not in mine:
        mine["first"] = row["x"]
    return {"y": mine["first"]}
=== a value that the first row is put in, by a helper of a pair
stats = None
def get():
    global stats
    if stats is None:
        stats = {}
    return stats, 1
def first(table, x):
    return table.setdefault("first", x)
def f(row):
    table, _ = get()
    return {"y": first(table, row["x"])}
=== a value that fits itself to the first row
class Scaler:
    base = None
    def __call__(self, x):
        if self.base is None:
            self.base = x
        return x - self.base
class Step:
    @functools.cached_property
    def scaler(self):
        return Scaler()
    def run(self, row):
        return {"y": self.scaler(row["x"])}
f = Step().run
=== a counter
ids = None
def f(row):
    global ids
    if ids is None:
        ids = itertools.count()
    return {"y": next(ids)}
=== a seeded generator
rng = None
def f(row):
    global rng
    if rng is None:
        rng = random.Random(0)
    return {"y": rng.randrange(1000)}
=== a library's object that counts its calls
import lazily
counter = None
def f(row):
    global counter
    if counter is None:
        counter = lazily.Counter()
    return {"y": counter()}
=== a library's field that the first row fills
import lazily
baseline = lazily.Baseline()
f = lambda row: {"y": baseline.subtract(row["x"])}
=== entries that rows name
IDS = {}
def number(x):
    if x not in IDS:
        IDS[x] = len(IDS)
    return IDS[x]
f = lambda row: {"y": number(row["x"])}
=== the number of entries
MODELS = {}
def get(name):
    if name not in MODELS:
        MODELS[name] = load(name)
    return MODELS[name]
def f(row):
    get("model") if row["x"] % 2 else get("other")
    return {"y": len(MODELS)}
=== an entry that is looked for before it is filled
MODELS = {}
def get(name):
    if name not in MODELS:
        MODELS[name] = load(name)
    return MODELS[name]
f = lambda row: {"y": ("model" in MODELS) + get("model")["k"]}
=== one entry for whichever name comes first
MODELS = {}
def get(name):
    if not MODELS:
        MODELS[name] = load(name)
    return next(iter(MODELS.values()))
f = lambda row: {"y": (get("model") if row["x"] % 2 else get("other"))["k"]}
"""
)

LIBRARY = """
import functools, json
class Scorer:
    def __init__(self):
        self._table = None
    @functools.cached_property
    def path(self):
        return "model" + ".json"
    def score(self, x):
        if self._table is None:
            with open(self.path) as file:
                self._table = json.load(file)
        return self._table["k"] * x
class Baseline:
    _first = None
    def subtract(self, x):
        if self._first is None:
            self._first = x
        return x - self._first
class Counter:
    count = 0
    def __call__(self):
        self.count += 1
        return self.count
"""


@pytest.fixture(autouse=True)
def models(write, library):
    write({"model.json": '{"k": 2}', "other.json": '{"k": 7}'})
    library("lazily", LIBRARY)


def fresh(source):
    """The names of a program, as a new process would have them."""
    names = {"__name__": "__main__"}
    exec(compile(PRELUDE + textwrap.dedent(source), "main.py", "exec"), names)
    return names


def mapped(function, values, **options):
    done = om.dataset({"x": values}).map(function, **options)
    return done["y"], done.run.rows_computed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", LAZY)
def test_a_lazy_model_keeps_reuse_by_row_and_its_file_counts_for_every_row(case, write):
    function = fresh(LAZY[case])["f"]
    cold = om.key(function)
    assert mapped(function, [1, 2, 3]) == ([2, 4, 6], 3)
    assert om.key(function) == cold
    assert mapped(function, [1, 2, 3, 4]) == ([2, 4, 6, 8], 1)
    assert mapped(fresh(LAZY[case])["f"], [5, 4, 2]) == ([10, 8, 4], 1)
    write({"model.json": '{"k": 3}'})
    assert mapped(fresh(LAZY[case])["f"], [4, 2]) == ([12, 6], 2)


@pytest.mark.filterwarnings("ignore:.*changed its own state")
@pytest.mark.parametrize("case", STATE)
def test_a_slot_that_a_row_can_decide_is_state(case):
    for values in ([1, 2, 3], [2, 3], [3, 2, 1], [4, 1, 2]):
        loop = fresh(STATE[case])["f"]
        assert mapped(fresh(STATE[case])["f"], values)[0] == [loop({"x": x})["y"] for x in values]


@pytest.mark.filterwarnings("error")
def test_a_lazy_model_in_workers(workers, write):
    source = LAZY["entries by constant names"]
    assert mapped(fresh(source)["f"], [1, 2, 3, 4], workers=workers) == ([2, 4, 6, 8], 4)
    function = fresh(source)["f"]
    assert mapped(function, [4, 5]) == ([8, 10], 1)
    assert mapped(function, [5, 6, 7], workers=workers) == ([10, 12, 14], 2)
    write({"model.json": '{"k": 3}'})
    assert mapped(fresh(source)["f"], [4, 7]) == ([12, 21], 2)


def test_a_second_function_shares_the_loader_whether_or_not_the_first_was_a_hit(write):
    def run():
        names = fresh(LAZY["a global"] + 'g = lambda row: {"y": get()["k"] + row["x"]}')
        return mapped(names["f"], [1, 2]), mapped(names["g"], [1, 2])

    assert run() == (([2, 4], 2), ([3, 4], 2))
    assert run() == (([2, 4], 0), ([3, 4], 0))
    write({"model.json": '{"k": 3}'})
    assert run() == (([3, 6], 2), ([4, 5], 2))


@pytest.mark.parametrize("edit", ['model = {"k": 7}', 'model["k"] = 7', 'NAME = "other"; model = None'])
def test_a_slot_that_the_user_changes_between_maps_counts(edit):
    names = fresh('NAME = "model"\n' + LAZY["a global"].replace("load()", "load(NAME)"))
    assert mapped(names["f"], [1, 2]) == ([2, 4], 2)
    exec(edit, names)
    assert mapped(names["f"], [1, 2]) == ([7, 14], 2)


def test_a_model_that_was_loaded_under_another_name_is_not_stored_as_the_new_one():
    source = 'NAME = "model"\n' + LAZY["a global"].replace("load()", "load(NAME)")
    names = fresh(source)
    mapped(names["f"], [1])
    names["NAME"] = "other"
    assert mapped(names["f"], [1, 2])[0] == [2, 4]
    assert mapped(fresh(source + 'NAME = "other"')["f"], [1, 2])[0] == [7, 14]


def test_a_function_that_reads_the_slot_without_the_loader_counts_its_value(write):
    for k in (2, 3):
        write({"model.json": f'{{"k": {k}}}'})
        names = fresh(LAZY["a global"] + 'g = lambda row: {"y": model["k"]}')
        mapped(names["f"], [k])
        assert mapped(names["g"], [1]) == ([k], 1)


@pytest.mark.parametrize("workers", [None, om.Workers(2, kind=FORK)])
def test_rows_never_mix_two_values_of_a_slot(workers):
    source = LAZY["a global"].replace(
        "load()", '{"k": random.SystemRandom().random(), "": __import__("time").sleep(0.2)}'
    )
    for count in (8, 12):
        with warnings.catch_warnings(action="ignore"):
            found, _ = mapped(fresh(source)["f"], [1] * count, workers=workers)
        assert len(set(found)) == 1


def test_a_late_row_s_own_file_is_not_shared_with_the_others(write):
    source = LAZY["a global"].replace('row["x"]}', 'load(str(row["x"]))}')
    write({f"{x}.json": str(x) for x in (1, 2, 3)})
    mapped(fresh(source)["f"], [1, 2, 3])
    write({"3.json": "30"})
    assert mapped(fresh(source)["f"], [1, 2, 3]) == ([2, 4, 60], 1)


def test_a_slot_that_a_memoized_call_s_argument_fills_is_state():
    names = fresh(STATE["a call that the first row chooses"])
    with pytest.warns(UserWarning, match="is not cached"):
        assert om.memoize(names["get"])("other") == {"k": 7}


@pytest.mark.filterwarnings("error")
def test_a_memoized_step_with_a_lazy_model(write):
    def run():
        names = fresh(LAZY["a global"] + "calls = []\ng = lambda x: (calls.append(x), get()['k'] * x)[1]")
        step = om.memoize(names["g"])
        return [step(1), step(2), step(1)], names["calls"]

    assert run() == ([2, 4, 2], [1, 2])
    assert run() == ([2, 4, 2], [])
    Path("model.json").write_text('{"k": 30}')
    assert run() == ([30, 60, 30], [1, 2])
