"""What a type checker makes of the public functions."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import oncemap as om

PROGRAM = """
from collections.abc import Iterator
from pathlib import Path
from typing import Any, assert_type

import polars

import oncemap as om


@om.transform(batched=False)
def split(row: dict[str, str]) -> dict[str, int]:
    return {"words": len(row["text"].split())}


data = om.dataset({"text": ["a"]})
assert_type(om.map(data, split, workers=2), om.Dataset)
assert_type(om.map("a.csv", split), om.Dataset)
assert_type(om.map([Path("a.csv")], split), om.Dataset)
assert_type(om.map({"text": ["a"]}, split), dict[str, Any])
assert_type(om.map([{"text": "a"}], split), list[dict[str, Any]])
assert_type(om.map(polars.DataFrame(), split), polars.DataFrame)
assert_type(om.map(polars.LazyFrame(), split), polars.LazyFrame)
assert_type(split.map(data), om.Dataset)
assert_type(om.map(om.stream(data).take(1), split), om.Stream)
assert_type(split.map(om.stream(data)), om.Stream)
assert_type(split({"text": "a"}), dict[str, int])
om.map(data, split, batch_format="tensor")  # type: ignore[call-overload]
data.map(split, batchsize=2)  # type: ignore[call-arg]


def numbers() -> Iterator[int]:
    yield 1


class Names:
    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> str:
        return "a"


assert_type(om.snapshot(numbers, version=2), om.Snapshot[int])
assert_type(list(om.snapshot(Names())), list[str])
assert_type(om.snapshot(numbers).to_dataset(), om.Dataset)
assert_type(om.map(om.snapshot(numbers), split), om.Dataset)


class Scaler:
    @om.memoize
    def apply(self, x: int) -> float:
        return x / 2

    @om.memoize(ignore="verbose")
    async def fetch(self, verbose: bool) -> str:
        return ""

    @classmethod
    @om.memoize
    def named(cls, x: int) -> str:
        return ""

    @staticmethod
    @om.memoize
    def double(x: int) -> int:
        return 2 * x

    @om.transform
    def clean(self, row: dict[str, str]) -> dict[str, str]:
        return row


async def main(scaler: Scaler) -> None:
    assert_type(scaler.apply(1), float)
    assert_type(Scaler.apply(scaler, 1), float)
    assert_type(await scaler.fetch(verbose=True), str)
    assert_type(Scaler.named(1), str)
    assert_type(scaler.named(1), str)
    assert_type(Scaler.double(1), int)
    assert_type(scaler.double(1), int)
    assert_type(scaler.clean({}), dict[str, str])
    assert_type(scaler.clean.map(data), om.Dataset)
    scaler.apply("1")  # type: ignore[arg-type]
"""


def test_the_public_functions_have_their_real_types():
    pytest.importorskip("mypy")
    Path("program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    environment = os.environ | {"MYPYPATH": str(Path(om.__file__).parents[1])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
