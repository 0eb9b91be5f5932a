"""The columns that a function is proven to read."""

import functools
import types

import pytest

from oncemap.fingerprint import columns_read

PRELUDE = """
import types
NAME, NAMES, LISTED, MASK = "g", ("a", "b"), ["a", "b"], [True]
QUERY = "select * from other o, row"
CONFIG, config = {"column": "c"}, types.SimpleNamespace(column="d")
def rename():
    global NAME
    NAME = "other"
def extend():
    LISTED.append("c")
def retarget(of):
    of.column = "other"
"""


def read(body, signature="row", kwargs=None, prefix=""):
    module = types.ModuleType("__main__")
    lines = "\n    ".join(body.split("; "))
    exec(f"{PRELUDE}\n{prefix}def f({signature}):\n    {lines}", vars(module))
    return columns_read(module.f, kwargs or {})


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("return 1", ""),
        ("return row['a'] + row['b'][0]", "ab"),
        ("return row.get('a'), row.get('b', 0), 'c' in row", "abc"),
        ("row['b'] = row['a']; return row", "a"),
        ("row['a'] += 1; row[f'{NAME}_2'] = 0; return row", "a"),
        ("out = row; out['b'] = out['a']; return out", "a"),
        ("return row[NAME], row[CONFIG['column']], row[config.column], row[NAMES[0]]", "gcda"),
        ("name = 'a'; return row[name]", "a"),
        ("return [row['a'][i] for i in row['b']], (lambda: row['c'])()", "abc"),
        ("return row['a'] if row['b'] else row['c'] or row['d']", "abcd"),
        ("return {name: row[name] for name in NAMES}", "ab"),
        ("return [row[name] for name in LISTED]", "ab"),
        ("for name in ['a', 'b']:;     row[name + '_n'] = len(row[name]); return row", "ab"),
        ("try:;     return row['a']; except KeyError:;     return row['b']", "ab"),
        ("with open(row['a']) as file:;     return file.read(row['b'])", "ab"),
    ],
)
def test_proven(body, names):
    assert read(body) == frozenset(names)


@pytest.mark.parametrize(
    "body",
    [
        "return len(row)",
        "return {**row, 'a': 1}",
        "return [row]",
        "return row.a",
        "return row.pop('a')",
        "return list(row.keys())",
        "return row[0]",
        "return row[:2]",
        "return row[['a']]",
        "return row[row['a']]",
        "return row if row else None",
        "return [name for name in row]",
        "return (lambda: row)()",
        "return locals()",
        "return eval('row')",
        "return config.engine.query('select a from row')",
        "return config.engine.execute(QUERY)",
        "return f'{row}'",
        "yield row",
        "del row['a']; return row",
        "row[MASK] = 0; return row",
        "row |= {'a': 1}; return row",
        "get = row.get; return get(row['a'])",
        "match row:;     case {'a': a}: return a",
        "name = 'a'; name += 'b'; return row[name]",
        "for name in NAMES:;     name = name.upper();     row[name]",
        "global NAME; NAME = 'a'; return row[NAME]",
        "rename(); return row[NAME]",
        "extend(); return [row[name] for name in LISTED]",
        "retarget(config); return row[config.column]",
        "CONFIG.update(column='a'); return row[CONFIG['column']]",
        "CONFIG['column'] = 'a'; return row[CONFIG['column']]",
        "globals()['NAME'] = 'a'; return row[NAME]",
        "return row[UNDEFINED]",
    ],
)
def test_not_proven(body):
    assert read(body) is None


def test_arguments():
    assert read("return row[one], row[two]", "row, index=0, one='a', *, two", {"two": "b"}) == {"a", "b"}
    assert read("return row[one]", "row, one='a'", {"one": "b"}) == {"b"}
    assert read("return row[index]", "row, index") is None
    assert read("return args[0]['a']", "*args") is None
    assert read("return await row['a'], row['b']", prefix="async ") == {"a", "b"}


def test_kinds_of_callable():
    class Step:
        column = "a"

        def __call__(self, row):
            return row[self.column]

        @classmethod
        def made(cls, row):
            return row[cls.column]

    def pick(first, row, second):
        return row[first], row[second]

    name = "c"
    assert columns_read(Step(), {}) == columns_read(Step().__call__, {}) == columns_read(Step.made, {}) == {"a"}
    assert columns_read(functools.partial(pick, "a", second="b"), {}) == {"a", "b"}
    assert columns_read(lambda row: row[name], {}) == {"c"}
    assert columns_read(dict, {}) is columns_read(len, {}) is None
