"""Every message that offers something to paste is followed here, and what comes of it must be right."""

import ast
import collections
import re
import sqlite3
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest

import oncemap as om


def complaint(work):
    """The first warning or error of some work."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            work()
        except om.OncemapError as error:
            return str(error)
    return str(caught[0].message)


def offered(work):
    found = re.search(r"ignore=(\[.*?\])", complaint(work))
    return found and ast.literal_eval(found[1])


def in_a_dict(scale):
    config = {"calls": 0, "scale": scale}

    def function(row):
        config["calls"] += 1
        return {"y": row["x"] * config["scale"] * (config["calls"] > 0)}

    return function


def in_a_dict_that_is_passed_on(scale):
    config = {"calls": 0, "scale": scale}

    def function(row):
        config["calls"] += 1
        return {"y": row["x"] * dict(config)["scale"]}

    return function


def in_a_memo_that_starts_with_data(scale):
    table = {1: scale}
    return lambda row: {"y": row["x"] * table.setdefault(row["x"], table[1])}


def in_an_empty_memo(scale, kind=dict):
    memo = kind()
    return lambda row: {"y": memo.setdefault(row["x"], row["x"] * scale)}


def on_an_object(scale):
    model = SimpleNamespace(scale=scale, mode="train")

    def function(row):
        vars(model).update(mode="eval")
        return {"y": row["x"] * vars(model)["scale"]}

    return function


def on_a_function(scale):
    def helper(x):
        helper.last = x
        return x * scale

    helper.last = None
    return lambda row: {"y": [helper][0](row["x"])}


def in_a_function_that_replaces_itself(scale):
    def helper(x):
        nonlocal helper
        helper = lambda x: x * scale  # noqa: E731  (that is the state)
        return helper(x)

    return lambda row: {"y": helper(row["x"])}


def under_a_name_that_is_used_twice(scale):
    def make(table):
        return lambda x: table.setdefault(x, x) * table.get("scale", 1)

    def make_constant(table):
        return lambda: dict(table)["scale"]

    first, second = make({}), make_constant({"scale": scale})
    return lambda row: {"y": first(row["x"]) * second()}


STATES = [
    (in_a_dict, ["config.calls"]),
    (in_an_empty_memo, ["memo"]),
    (lambda scale: in_an_empty_memo(scale, collections.OrderedDict), ["memo"]),
    (on_an_object, ["model.mode"]),
    (on_a_function, None),
    (in_a_dict_that_is_passed_on, None),
    (in_a_memo_that_starts_with_data, None),
    (in_a_function_that_replaces_itself, None),
    (under_a_name_that_is_used_twice, None),
]


@pytest.mark.parametrize(("make", "expected"), STATES)
def test_state_in_a_map(make, expected):
    data = {"x": [1, 2]}
    assert offered(lambda: om.map(data, make(1))) == expected
    options = {"ignore": expected} if expected else {"reuse": "dataset"}
    with warnings.catch_warnings(action="error"):
        assert [om.map(data, make(scale), **options)["y"] for scale in (2, 3)] == [[2, 4], [3, 6]]


@pytest.mark.parametrize(("make", "expected"), STATES)
def test_state_in_a_memoized_step(make, expected):
    assert offered(lambda: om.memoize(make(1))({"x": 2})) == expected
    if expected:
        assert [om.memoize(make(scale), ignore=expected)({"x": 2}) for scale in (2, 3)] == [{"y": 4}, {"y": 6}]


def appends(values):
    values.append(0)
    return len(values)


def assigns(values):
    values["total"] = sum(values.values())
    return values["total"]


@pytest.mark.parametrize(("step", "argument"), [(appends, []), (appends, [1]), (assigns, {"a": 1})])
def test_a_changed_argument_is_to_be_copied_and_never_ignored(step, argument):
    message = complaint(lambda: om.memoize(step)(argument))
    assert "ignore=" not in message
    assert ".copy()" in message
    copying = om.memoize(lambda values: step(values.copy()))
    with warnings.catch_warnings(action="error"):
        assert copying(argument) == step(argument.copy())


def test_a_source_is_never_to_be_ignored_whole():
    class Source:
        def __init__(self, items):
            self.items = items

        def __iter__(self):
            while self.items:
                yield self.items.pop()

    assert offered(lambda: list(om.snapshot(Source([1, 2])))) is None


def test_a_value_without_a_key():
    def lookup(scale, holder):
        config = holder(db=sqlite3.connect(":memory:"), scale=scale)
        return lambda row: {"y": row["x"] * (config if holder is dict else vars(config)).copy()["scale"]}

    assert offered(lambda: om.map({"x": [1]}, lookup(1, dict))) is None
    assert offered(lambda: om.map({"x": [1]}, lookup(1, SimpleNamespace))) == ["config.db"]
    assert [om.map({"x": [1]}, lookup(scale, SimpleNamespace), ignore="config.db")["y"] for scale in (2, 3)] == [
        [2],
        [3],
    ]


@pytest.mark.parametrize("given", [(x for x in [1]), [(x for x in [1])], {"rows": (x for x in [1])}])
def test_an_argument_without_a_key_is_never_to_be_ignored(given):
    assert offered(lambda: om.memoize(lambda rows: len([rows]))(given)) is None
    assert offered(lambda: om.map({"x": [1]}, lambda row, rows: {"y": len([rows])}, fn_kwargs={"rows": given})) is None


def test_the_data_behind_a_value_without_a_key():
    with sqlite3.connect("shop.db") as db:
        cursor = db.cursor()

    def version(row):
        return {"y": cursor.execute("pragma user_version").fetchone()[0]}

    assert 'ignore=["cursor"], depends_on=' in complaint(lambda: om.map({"x": [0]}, version))
    for number in (1, 2):
        db.execute(f"pragma user_version = {number}")
        assert om.map({"x": [0]}, version, ignore=["cursor"], depends_on=["shop.db"])["y"] == [number]
    db.close()


def test_threads_for_what_cannot_be_sent():
    with open("log", "w") as log:
        function = lambda row: {"y": log.write("a")}  # noqa: E731  (a script's would be one)
        assert 'kind="thread"' in complaint(lambda: om.map({"x": [0, 1]}, function, workers=2))
        assert om.map({"x": [0, 1]}, function, workers=om.Workers(2, kind="thread"))["y"] == [1, 1]


def test_a_difference_that_init_makes(script):
    source = """
        import ast, re, oncemap as om
        model, SCALE = None, {}
        def load():
            global model
            model = 10
        def run(**options):
            function = lambda row: {{"y": row["x"] * model * SCALE}}
            return om.map({{"x": [1, 2]}}, function, workers=om.Workers(2, init=load), **options)["y"]
        try:
            run()
        except om.TransformError as error:
            print(run(ignore=ast.literal_eval(re.search("ignore=(.*)", str(error))[1])))
    """
    assert [script(source.format(scale)).stdout for scale in (1, 2)] == ["[10, 20]\n", "[20, 40]\n"]


def test_columns_that_no_longer_line_up():
    data, explode = {"x": [1, 2]}, lambda batch: {"y": [*batch["x"], 0]}
    names = ast.literal_eval(
        re.search(r"remove_columns=(\[.*?\])", complaint(lambda: om.map(data, explode, batched=True)))[1]
    )
    assert om.map(data, explode, batched=True, remove_columns=names, max_calls=0) == {"y": [1, 2, 0]}


@pytest.mark.parametrize("remedy", [{"refresh": True}, {"version": 2}])
def test_a_result_that_is_found_to_be_stale(remedy):
    service = [1]

    def ask(**options):
        return om.map({"x": [0]}, lambda row: {"y": service[0]}, ignore="service", **options)["y"]

    ask()
    service[0] = 2
    assert f"{next(iter(remedy))}=" in complaint(lambda: ask(verify=1))
    assert ask(**remedy) == ask(verify=1, version=remedy.get("version")) == [2]


def test_a_hit_says_once_what_it_does_not_fill(script):
    source = """
        import collections, oncemap as om
        errors, tally, total, seen = [], collections.Counter(), 0, set()
        def count(row):
            global total
            errors.append(1); tally[row["x"]] += 1; total += 1
            return {}
        def first(row):
            return row["x"] not in seen and not seen.add(row["x"])
        data = om.dataset({"x": [1, 1]})
        data.filter(first, reuse="dataset")
        data.map(count), data.map(count), data.map(count)
    """
    cold, warm = (re.findall(r"(\w+): reused calls do not update (.*)\. ", script(source).stderr) for _ in range(2))
    assert cold == [("count", "errors, tally, total")]
    assert warm == [("first", "seen"), *cold]


def test_no_other_message_offers_ignore():
    """One that does needs a test here."""
    sources = {path: path.read_text(encoding="utf-8") for path in Path(om.__file__).parent.rglob("*.py")}
    offering = {path.name for path, text in sources.items() if re.search(r"""(:  +|f")ignore=""", text)}
    assert offering == {"compute.py", "drift.py", "passes.py", "walk.py"}
