"""Explanations, differences, stored trees, and the options that shape a key."""

import dataclasses
import json
import pickle
import sqlite3
import sys
import threading
import types
import warnings

import numpy as np
import pytest

import oncemap
from oncemap import InputError, UnhashableError
from oncemap.fingerprint import Key, Recipe, key, module_values, recipe_key, reducers


def load(source, name="__main__", **values):
    module = types.ModuleType(name)
    vars(module).update(values)
    exec(source, vars(module))
    return module


def changes(one, two):
    return [str(change) for change in one.diff(two)]


@pytest.fixture
def project(monkeypatch):
    cleaning = load("MAX_LEN = 128\ndef strip_tags(text):\n    return text[:MAX_LEN]", "cleaning")
    monkeypatch.setitem(sys.modules, "cleaning", cleaning)
    return load("import cleaning\ndef tokenize(row):\n    return cleaning.strip_tags(row)")


@pytest.fixture(autouse=True)
def no_reducers(monkeypatch):
    monkeypatch.setattr(reducers, "REGISTERED", {})


def test_a_change_gives_its_path_and_both_values(project):
    before = key(project.tokenize)
    project.cleaning.MAX_LEN = 256
    (change,) = before.diff(key(project.tokenize))
    assert change.path == "tokenize -> cleaning.strip_tags -> global MAX_LEN"
    assert str(change) == "tokenize -> cleaning.strip_tags -> global MAX_LEN changed: 128 -> 256"
    assert "    global MAX_LEN = 128" in before.explain()


def test_new_code_is_one_change():
    before, after = (key(load(f"A = B = 1\ndef f(row):\n    return {body}").f) for body in ("A", "B + 1"))
    assert changes(before, after) == ["f -> code changed"]


def test_a_change_inside_a_cycle_is_found():
    source = "def f(n):\n    return g(n)\ndef g(n):\n    return f(n - STEP)"
    assert changes(key(load(source, STEP=1).f), key(load(source, STEP=2).f)) == [
        "f -> g -> global STEP changed: 1 -> 2"
    ]


def test_changes_in_objects_and_containers():
    def f(row):
        return str(config)

    config = types.SimpleNamespace(sizes=[1, 2], name="a")
    before = key(f)
    config.sizes[1], config.name, config.extra = 3, "b", None
    assert sorted(changes(before, key(f))) == [
        "f -> closure config.extra added",
        "f -> closure config.name changed",
        "f -> closure config.sizes[1] changed: 2 -> 3",
    ]


def test_an_explanation_leaves_out_generated_members_and_repeated_versions():
    @dataclasses.dataclass
    class Config:
        size: int = 1
        tags: list[str] = dataclasses.field(default_factory=list)

        def __len__(self):
            return self.size

    labels = [line.split()[0].strip(":") for line in key(Config()).explain().splitlines()]
    assert labels == ["Config", ".size", "class", ".__len__", "code", ".size", ".tags"]
    assert key([len, abs]).explain().count("package python") == 1


def test_an_explanation_shows_a_librarys_object_one_level_deep():
    lines = key(np.zeros(3)).explain().splitlines()
    assert [line.split()[0].strip(":") for line in lines] == [
        "ndarray",
        "class",
        "package",
        ".dtype",
        ".shape",
        ".values",
    ]


def test_a_key_survives_pickle_and_json(project):
    taken = key(project.tokenize)
    assert len(str(taken)) == 32 and int(str(taken), 16)
    for copy in (pickle.loads(pickle.dumps(taken)), Key.from_json(json.loads(json.dumps(taken.to_json())))):
        assert (copy, hash(copy), copy.explain(), copy.diff(taken)) == (taken, hash(taken), taken.explain(), [])


def test_the_tree_is_bounded_and_still_notices_a_change_beyond_it():
    rows = [[{i}, {"k": [i]}] for i in range(10_000)]
    before = key(rows)
    rows[-1][1]["k"][0] = -1
    assert len(json.dumps(before.to_json())) < 200_000
    assert changes(before, key(rows)) == ["list changed"]


def test_no_captured_string_is_kept(monkeypatch, tmp_path):
    source = """import os
def f(row, default="hunter2", **rest):
    return TEXT, DATA, MAP, SET, BAG, BY_NAME[TEXT], os.environ["PASSWORD"], os.getenv(NAME), open(FILE), PATH
"""
    keys = []
    for secret in ("hunter2", "hunter3"):
        monkeypatch.setenv("PASSWORD", secret)
        (tmp_path / secret).write_text(secret)
        values = {"TEXT": secret, "DATA": secret.encode(), "MAP": {secret: [secret]}, "SET": {secret, (secret,)}}
        values |= {"BAG": types.SimpleNamespace(token=secret), "BY_NAME": {secret: 1}, "NAME": secret}
        f = load(source, FILE=secret, PATH=tmp_path / secret, **values).f
        keys.append(key(Recipe(f, {"fn_kwargs": {"auth": {secret: 1}}}), version=secret))
    shown = [json.dumps(keys[0].to_json()), keys[0].explain(), *changes(*keys), str(pickle.dumps(keys[0]))]
    assert "hunter" not in "".join(shown)
    assert "f -> global os.environ -> environment PASSWORD changed" in shown


@pytest.mark.parametrize(
    "entry",
    [
        "MAX_LEN",
        "cleaning.MAX_LEN",
        "cleaning.strip_tags.MAX_LEN",
        "tokenize -> cleaning.strip_tags -> global MAX_LEN",
        "cleaning.strip_tags",
    ],
)
def test_ignore_takes_names_and_paths(project, entry, recwarn):
    before = key(project.tokenize, ignore=entry)
    project.cleaning.MAX_LEN = 256
    assert key(project.tokenize, ignore=[entry]) == before
    assert ": ignored" in before.explain()
    assert not recwarn.list


@pytest.mark.parametrize("use", ["self.db, self.k", "str(self)"])
@pytest.mark.parametrize("entry", ["db", "self.db", "step.db"])
def test_ignore_reaches_an_attribute_of_self(entry, use):
    module = load(f"class Step:\n    def run(self, row):\n        return {use}\nstep = Step()")
    exec("def f(row):\n    return step.run(row)", vars(module))
    module.step.db, module.step.k = (i for i in ()), 1
    before = key(module.f, ignore=entry)
    module.step.k = 2
    assert changes(before, key(module.f, ignore=entry)) == ["f -> step.run -> self.k changed: 1 -> 2"]


def test_ignore_reaches_into_whole_objects_and_dicts():
    def f(row):
        return str(context), str(settings)

    context, settings = types.SimpleNamespace(), {"size": 1}
    ignore = ["context.rows", "settings.rows"]
    with pytest.warns(UserWarning):
        before = key(f, ignore=ignore)
    context.rows = settings["rows"] = (i for i in ())
    assert key(f, ignore=ignore) == before


def test_a_name_alone_does_not_ignore_an_attribute_of_that_name():
    f = load("def f(row):\n    return model, config.model", model=1, config=types.SimpleNamespace(model=1)).f
    before = key(f, ignore="model")
    f.__globals__["config"].model = 2
    assert key(f, ignore="model") != before


def test_ignore_that_matches_nothing_warns_with_the_closest_names(project):
    with pytest.warns(UserWarning, match='"MAX_LENGTH" matches nothing in the key of tokenize.*MAX_LEN') as caught:
        key(project.tokenize, ignore="MAX_LENGTH")
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        recipe_key(Recipe(project.tokenize, ignore="MAX_LENGTH"), warn=False)


def test_a_refusal_gives_the_path_and_ways_out_that_work():
    db = sqlite3.connect(":memory:")
    enrich = load("def enrich(row):\n    return db.execute(row)", db=db).enrich
    with pytest.raises(UnhashableError) as caught:
        key(enrich)
    lines = str(caught.value).splitlines()
    assert lines[0].startswith("cannot make a key for enrich: enrich -> global db is a live sqlite3.Connection")
    assert lines[1].endswith('ignore=["db"]')
    assert 'register_reducer("sqlite3.Connection"' in lines[3]
    ignored = key(enrich, ignore=["db"])
    oncemap.register_reducer("sqlite3.Connection", lambda db: list(db.iterdump()))
    empty = key(enrich)
    db.execute("create table t (a)")
    assert len({ignored, empty, key(enrich)}) == 3
    db.close()


@pytest.mark.parametrize("use", ["context.inner.rows.send(1)", "str(context)", "[str(context.inner)]"])
def test_the_name_that_a_refusal_offers_is_enough(use):
    context = types.SimpleNamespace(inner=types.SimpleNamespace(rows=(i for i in ()), size=1))
    f = load(f"def f(row):\n    return {use}, context.inner.size", context=context).f
    with pytest.raises(UnhashableError, match=r'ignore=\["context.inner.rows"\]'):
        key(f)
    before = key(f, ignore="context.inner.rows")
    context.inner.size = 2
    assert key(f, ignore="context.inner.rows") != before


def test_a_reducer_covers_subclasses_and_may_return_a_stripped_copy():
    class Model:
        def __init__(self, size, rows=None):
            self.size, self.rows = size, rows

    class Large(Model): ...

    oncemap.register_reducer(Model, lambda model: type(model)(model.size))
    assert key([Large(1, (i for i in ()))]) == key([Large(1)]) != key([Large(2)])


def test_a_reducer_that_fails_is_reported_with_its_cause():
    oncemap.register_reducer(threading.Event, lambda event: 1 / 0)
    with pytest.raises(UnhashableError, match="whose reducer failed") as caught:
        key([threading.Event()])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_reducer_that_never_ends_is_refused():
    class Model:
        def __oncemap_key__(self):
            return [Model()]

    with pytest.raises(UnhashableError, match="no end"):
        key(Model())


@pytest.mark.parametrize(
    "call",
    [
        lambda: oncemap.register_reducer("Connection", str),
        lambda: oncemap.register_reducer(int, None),
        lambda: key(1, ignore=[len]),
        lambda: key(1, depends_on=3),
    ],
)
def test_bad_options_are_input_errors(call):
    with pytest.raises(InputError):
        call()


def test_properties_are_never_run():
    class Lazy:
        @property
        def model(self):
            raise SystemExit

        def __getattr__(self, name):
            if name.startswith("__"):
                raise AttributeError(name)
            raise SystemExit

    lazy = Lazy()
    assert key(lambda row: lazy.model) != key(lambda row: lazy.other) != key(lambda row: str(lazy))


def test_version_adds_to_a_key(project):
    keys = {key(project.tokenize, version=version) for version in (None, 1, "1", 2)}
    project.cleaning.MAX_LEN = 1
    assert len(keys | {key(project.tokenize, version=1)}) == 5


def test_a_recipe_alone_is_its_function(project):
    assert key(Recipe(project.tokenize)) == key(project.tokenize)
    assert pickle.loads(pickle.dumps(Recipe(len, {"a": 1}, "b"))).ignore == ("b",)
    with pytest.raises(AttributeError):
        Recipe(len).version = 1


def test_options_and_arguments_show_by_name():
    def f(row, scale, client=None):
        return row * scale, client

    def recipe(batch_size, scale, ignore):
        options = {"batch_size": batch_size, "fn_kwargs": {"scale": scale, "client": (i for i in ())}}
        return key(Recipe(f, options, ignore))

    assert changes(recipe(1000, 1, "client"), recipe(10, 2, "fn_kwargs.client")) == [
        "f -> option batch_size changed: 1000 -> 10",
        "f -> fn_kwargs.scale changed: 1 -> 2",
    ]


def test_a_decorated_helper_brings_its_own_options(tmp_path):
    source = """import oncemap
class Step:
    @oncemap.transform(ignore="self.rows", depends_on="words.txt")
    def run(self, row):
        return self.rows, self.k
step = Step()
def f(row):
    return step.run(row)
"""
    module = load(source)
    (tmp_path / "words.txt").write_text("a")
    vars(module.step).update(rows=(i for i in ()), k=1, unread=1)
    before = key(module.f)
    module.step.unread = 2
    assert key(module.f) == before
    (tmp_path / "words.txt").write_text("b")
    assert [change.path for change in before.diff(key(module.f))] == ["f -> step.run -> depends_on words.txt"]
    assert "package oncemap" not in before.explain()


def test_module_values_include_what_the_key_leaves_out(monkeypatch):
    source = "K = SPARE = HIDDEN = 1\nlog = []\nclass Rules:\n    RATE = 1\ndef g():\n    log.append(K + HIDDEN)"
    tools = load(source, "tools")
    monkeypatch.setitem(sys.modules, "tools", tools)
    f = load("import tools\ndef f(row):\n    return tools.g(), tools.Rules.RATE").f
    found = module_values(Recipe(f, ignore="HIDDEN"))
    assert set(found) == {*((tools, name) for name in ("g", "log", "K", "HIDDEN", "Rules")), (tools.Rules, "RATE")}
    assert (tools, "SPARE") in module_values(Recipe(load("import tools\ndef f(row):\n    return vars(tools)").f))


def test_a_small_key_imports_nothing_heavy(script):
    source = """
        import sys, oncemap
        before = set(sys.modules)
        oncemap.key(lambda row: row["a"] + len(before))
        print(*set(sys.modules) - before)
    """
    heavy = {"numpy", "pyarrow", "dill", "fsspec", "importlib.metadata", "inspect", "dataclasses"}
    assert not heavy & set(script(source).stdout.split())
