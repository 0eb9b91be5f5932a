"""What an editor shows for each public function."""

import doctest
import inspect
import re

import pytest

import oncemap as om
from oncemap.engine.options import DEFAULTS

FUNCTIONS = [getattr(om, name) for name in om.__all__ if name.islower()] + [om.Cache, om.Workers]
METHODS = [
    member
    for owner in (om.Cache, om.Dataset, om.Snapshot, om.Stream)
    for name, member in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
]


def name_of(function):
    return function.__qualname__


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=name_of)
def test_each_argument_is_explained(function):
    arguments = set(inspect.signature(function).parameters) - {"self"}
    expected = {*DEFAULTS, "function"} if function is om.Dataset.map else arguments
    assert expected - set(re.findall(r"\w+", function.__doc__)) == set()


@pytest.mark.parametrize(
    "function", FUNCTIONS + [one for one in [*METHODS, om.Dataset, om.Stream] if ">>>" in one.__doc__], ids=name_of
)
def test_each_example_runs(function, monkeypatch):
    if function is om.patch_datasets:
        pytest.importorskip("datasets")
    monkeypatch.setattr("oncemap.fingerprint.reducers.REGISTERED", {})
    reviews = om.dataset({"text": ["Great kettle", "Broke in a week"]})
    reviews.write("reviews/a.csv")
    names = {"oncemap": om, "reviews": reviews, "cache": om.Cache()}
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, name_of(function), None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
