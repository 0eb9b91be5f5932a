"""Digests that must not change by accident: a change here empties every user's cache."""

import sys

import numpy as np
import pyarrow as pa
import pytest

from oncemap.fingerprint import Recipe, key
from oncemap.inputs.finding import place_of

SOURCE = """
LIMIT = 5
class Rules:
    def clean(self, text):
        return [word for word in text.split() if len(word) < LIMIT]
def f(row, rules=Rules()):
    try:
        return {"words": rules.clean(row["text"])}
    except KeyError:
        return None
"""
BY_PYTHON = {
    (3, 11): "36ef3b616b11e7ac3b2f0ee93c95a6cf",
    (3, 12): "95b478a027165cdb9beb8b6ad296a003",
    (3, 13): "b84f8f07f66b7b5df6406e7806c73609",
    (3, 14): "04d747e6a1b2ed4c36b48ef7d4f6ef47",
    (3, 15): "d490fa4bc50a4c896008f937bbdfa911",
}
VALUES = {
    "scalars": ([None, True, 2**80, -0.0, 1j, "é", b"b"], "71397e9e805f4356a62c970031af6d59"),
    "containers": ({"a": (1, [2]), 3: {"x", "y"}, (): frozenset({1, (2,)})}, "8a39748478a28c7b3f078d20b56b5433"),
    "table": ([(str(number), number) for number in range(300)], "e8144d1b76ddcc57a84bd607ae795768"),
    "options": (Recipe(None, {"batch_size": 10}, version="2"), "c3cdc535df8302648c0ea2f2ed316e16"),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    value, expected = VALUES[name]
    assert str(key(value)) == expected


def test_a_cycle():
    ring = [1]
    ring.append({"back": ring})
    assert str(key(ring)) == "a97b333fae6b435431a06a4a3e8af8c3"


def test_arrays():
    assert (
        str(key(np.arange(6, dtype="<i8").reshape(2, 3), ignore="package:numpy")) == "812bd5a86f72dc4347851ea34eafa665"
    )
    assert str(key(pa.table({"a": [["x"], None]}), ignore="package:pyarrow")) == "c38c7fb22a7b41204c8b8e5f8738f64f"


def test_a_folder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.txt").write_bytes(b"a")
    assert place_of("data").digest() == "94e527d420efa30a283974cf3c08901c"


def test_a_function():
    names = {"__name__": "__main__"}
    exec(SOURCE, names)
    assert str(key(names["f"])) == BY_PYTHON[sys.version_info[:2]]
