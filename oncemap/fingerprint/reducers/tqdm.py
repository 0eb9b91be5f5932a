"""Progress bars count for nothing, unless code reads their count or iterates over them."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, hide


def _bar(bar: Any) -> Parts:
    return Parts({}, hide(bar, ["n", "iterable"]) | {"__iter__": lambda: bar.iterable}, typed=False)


REDUCERS = {"tqdm.tqdm": _bar}
