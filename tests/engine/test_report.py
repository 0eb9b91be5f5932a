"""Narration goes through logging, and is shown once whatever the program has set up."""

import pytest

MAP = """
import logging, sys
import oncemap as om
{setup}
om.dataset({{"a": [1]}}).map(lambda row: {{"b": 2}}, desc="100%s")
"""
LINE = "100%s: 1 row, 1 computed"
SETUPS = {
    "": [LINE],
    "logging.basicConfig(format='log %(name)s %(message)s')": [f"log oncemap {LINE}"],
    "logging.basicConfig(); logging.root.handlers[0].setLevel('ERROR')": [LINE],
    "logging.getLogger('oncemap').setLevel('WARNING')": [],
    "logging.getLogger('oncemap').addHandler(logging.FileHandler('own.log'))": [],
}


@pytest.mark.parametrize("setup", SETUPS)
def test_a_line_is_shown_once_or_as_the_program_asks(setup, script):
    lines = script(MAP.format(setup=setup)).stderr.splitlines()
    assert [line.partition(", 0 reused")[0] for line in lines] == SETUPS[setup]


def test_a_log_file_gets_the_line_that_is_shown(script, tmp_path):
    assert script(MAP.format(setup="logging.basicConfig(filename='all.log')")).stderr.startswith(LINE)
    assert (tmp_path / "all.log").read_text().startswith(f"INFO:oncemap:{LINE}")
