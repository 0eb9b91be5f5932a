"""A `datasets` that is too old is refused at every way in. CI also runs this with a real one."""

import pytest

datasets = pytest.importorskip("datasets")

PROGRAM = """
import datasets, oncemap as om
if not datasets.__version__.startswith("3."):
    datasets.__version__ = "3.6.0"
data, ours = datasets.Dataset.from_dict({"text": ["a b"]}), om.dataset({"n": [1]})
for use in (
    lambda: om.map(data, dict),
    lambda: om.map(data.to_iterable_dataset(), dict),
    lambda: om.dataset(data),
    lambda: om.stream(data),
    lambda: ours.map(dict, schema=datasets.Features({"n": datasets.Value("int8")})),
    ours.to_hf,
):
    try:
        use()
    except om.InputError as error:
        print(error)
"""


def test_an_old_datasets_is_refused(script):
    refusal = "oncemap needs datasets 4 or later, but this is 3.6.0. Upgrade it with: pip install 'oncemap[hf]'"
    assert script(PROGRAM).stdout.splitlines() == [refusal] * 6
