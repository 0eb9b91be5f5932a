"""The manual's TensorFlow code runs."""

import pytest

pytest.importorskip("tensorflow")


@pytest.mark.parametrize("page", ["adapters.md", "snapshots.md"])
def test_blocks(page, run_blocks):
    assert run_blocks(page, "python tensorflow")
