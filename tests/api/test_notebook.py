"""What a notebook shows of a Dataset and a Key."""

import datetime
from xml.etree import ElementTree

import pyarrow as pa
import pytest

import oncemap as om

MARKUP = """<img src=x onerror="alert(1)">&amp;</td>"""


def parsed(value):
    return ElementTree.fromstring(value._repr_html_().replace("<details open>", '<details open="">'))


def cells(page):
    return [[cell.text for cell in row] for row in page.findall(".//tbody/tr")]


def test_a_dataset_shows_its_first_rows_with_all_text_escaped():
    page = parsed(om.dataset({MARKUP: [MARKUP, "a\x1b\u202e"] * 50, "deep": [{MARKUP[:5]: [1]}] * 100}))
    assert page.find(".//img") is None and page.find(".//th").text == MARKUP
    assert page.find("p").text == "Dataset of 100 rows and 2 columns, showing 10 rows and 2 columns"
    assert cells(page) == [[MARKUP, "{'<img ': [1]}"], ["a\\x1b\\u202e", "{'<img ': [1]}"]] * 5


def test_large_and_odd_values_stay_short():
    columns = {
        "text": ["x" * 10**6],
        "raw": [b"\xff" * 10**6],
        "list": [list(range(10**5))],
        "far": pa.array([2**31 - 1], pa.date32()),
        "day": [datetime.date(2020, 1, 2)],
        **{f"c{number}": [None] for number in range(100)},
    }
    [row] = cells(parsed(om.dataset(pa.table(columns))))
    assert len(row) == 30 and max(map(len, row)) <= 120 and row[4] == "2020-01-02"
    assert cells(parsed(om.dataset(pa.table(columns).slice(0, 0)))) == []


def test_an_image_is_not_decoded(monkeypatch):
    Image = pytest.importorskip("PIL.Image")
    data = om.dataset({"image": [Image.new("L", (4, 4))]})
    monkeypatch.setattr(Image, "open", None)
    assert "PNG" in cells(parsed(data))[0][0]


def test_a_key_is_a_tree_that_folds_as_explain_indents():
    def lines(element, depth):
        if element.tag == "div":
            return ["  " * depth + element.text]
        summary, *children = element
        return ["  " * depth + summary.text, *(line for child in children for line in lines(child, depth + 1))]

    def step(row):
        return helper(row)

    def helper(row):
        return options

    options = type(MARKUP, (), {})()
    setattr(options, MARKUP, [1, [2]])
    for key in (om.key(step), om.key(1)):
        page = parsed(key)
        assert "\n".join(lines(page[1], 0)) == key.explain()
    page = parsed(om.key(step))
    assert MARKUP in "".join(page.itertext()) and page.find(".//img") is None
    assert [details.get("open") for details in page.iter("details")][:2] == ["", None]
