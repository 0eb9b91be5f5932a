"""No CSV column is retyped in silence."""

import os
import re

import pytest

import oncemap as om

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def column(*cells):
    return "id;x\n" + "".join(f"r;{cell}\n" for cell in cells)


def warning(path):
    with pytest.warns(UserWarning) as caught:
        om.read(path)
    (only,) = caught
    return str(only.message)


def advice(message):
    return [eval(f"dict({option})") for option in re.findall(r"pass (na_values=\[.*?\]|dtype={.*?})\.", message)]


@pytest.mark.parametrize("missing", ["NA", "n/a", "#N/A", "NULL", "null", "None", "<NA>", "\\N", " N/A "])
def test_a_missing_value_is_null_among_numbers_and_text_among_texts(read, missing):
    assert repr(read(column(1, missing))["x"]) == "[1, None]"
    assert read(column(missing, "1,5"))["x"] == [None, 1.5]
    assert read(column("true", missing))["x"] == [True, None]
    assert read(column("DE", missing))["x"] == ["DE", missing]
    assert read(column(missing))["x"] == [missing]
    assert read(column(1, missing), dtype={"x": "string"})["x"] == ["1", missing]
    for type in ("int8", "float"):
        assert read(column(missing), dtype={"x": type})["x"] == [None]


def test_a_file_of_only_missing_values_leaves_the_others_numbers(save):
    assert om.read([save("1.csv", column(10, 20)), save("2.csv", column("NA"))])["x"] == [10, 20, None]


@pytest.mark.parametrize("stray", ["#DIV/0!", "$4.50", "Total", "kg", "-", "12%"])
@pytest.mark.parametrize("place", [0, 40])
def test_a_stray_cell_gives_a_warning_whose_advice_works(save, small_blocks, stray, place):
    cells = ["1,5"] * 40
    cells.insert(place, stray)
    message = warning(save("a.csv", column(*cells)))
    assert message.startswith(f"a.csv, line {place + 2}: {stray!r} makes column 'x' text")
    as_numbers, as_text = advice(message)
    assert om.read("a.csv", **as_numbers)["x"] == [None if cell == stray else 1.5 for cell in cells]
    assert om.read("a.csv", **as_text)["x"] == cells


@pytest.mark.parametrize("cells", [["many", "more", "most"], ["01234"], ["12345678901234567890"]])
def test_a_file_that_makes_the_others_text_is_named_also_on_a_hit(save, cells):
    save("in/1.csv", column(10))
    save("in/2.csv", column(*cells))
    message = warning("in")
    assert re.match(rf"in.2\.csv, line 2: '{cells[0]}' .* in in.1\.csv", message)
    os.rename("in", "out")
    assert warning("out") == re.sub(r"in(?=.\d\.csv)", "out", message)
    assert len(om.Cache().entries()) == 1
    for options in advice(message):
        assert len(om.read("out", **options)) == 1 + len(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", *range(90000, 90050)],
        ["+4930123456", "4930123457", "4930123458"],
        ["12345678901234567890", 1, 2, 3],
        ["1984", "Emma", "Dune", "It"],
        [*range(30), *(f"PC {number}" for number in range(10))],
        ["192.168.100.200", "10.0.0.1", "192.168.100.201"],
        ["2024-01-02", "2024-01-03"],
        ["1.2.3", "1.10", "2.0.1", "3.1.4"],
    ],
)
def test_text_and_codes_give_no_warning(read, cells):
    assert read(column(*cells))["x"] == list(map(str, cells))
