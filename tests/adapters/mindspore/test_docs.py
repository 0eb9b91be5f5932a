"""The manual's MindSpore code runs."""

import pytest

pytest.importorskip("mindspore")


def test_blocks(run_blocks):
    assert run_blocks("adapters.md", "python mindspore")
