import csv
import datetime
import gzip
import io

import pyarrow as pa
import pytest

import oncemap as om
from oncemap.adapters.files import parts

ROWS = [["id", "name", "price"], [1, "Zoë, Z", 1.5], [2, 'two\n"lines"', 1234.25], [3, None, -8.0]]
COLUMNS = {name: list(values) for name, *values in zip(*ROWS, strict=True)}


def spelled(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


CLEAN = spelled()
SAME = {
    "clean": CLEAN,
    "semicolons": spelled(delimiter=";"),
    "tabs": spelled(delimiter="\t"),
    "pipes": spelled(delimiter="|"),
    "crlf": spelled(lineterminator="\r\n"),
    "cr": spelled(lineterminator="\r\n").replace("\r\n", "\r"),
    "all quoted": spelled(quoting=csv.QUOTE_ALL),
    "text quoted": spelled(quoting=csv.QUOTE_NONNUMERIC),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip without its extension": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.rstrip(),
    "ctrl-z": CLEAN + "\x1a",
    "blank rows": "\n" + CLEAN.replace("\n2,", "\n\n,,\n  \n2,") + ",,\n\n",
    "title": "Price list\n" + CLEAN,
    "title with a comma": "Prices, March 2024\n" + CLEAN,
    "title as wide as the table": "Prices, by shop, 2024\n\n" + CLEAN,
    "padded titles": "Prices,,\nExported:,2024-03-01,\n,,\n" + CLEAN,
    "comments": "# one, two\n# three\n" + CLEAN,
    "excel's hint": "sep=;\n" + spelled(delimiter=";"),
    "decimal commas": "Preise\n" + spelled(delimiter=";").replace(".", ","),
    "grouped with points": spelled(delimiter=";").replace(".", ",").replace("1234", "1.234"),
    "grouped with spaces": spelled(delimiter=";").replace(".", ",").replace("1234", "1\xa0234"),
    "grouped with commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "trailing delimiters": spelled([[*row, None] for row in ROWS]),
    "trailing delimiters below the header": spelled([ROWS[0], *([*row, None] for row in ROWS[1:])]),
    "spaces": 'id, name, price\n1, "Zoë, Z", 1.5\n2,"two\n""lines""", 1234.25\n3, , -8.0\n',
}


@pytest.mark.parametrize("kind", SAME)
def test_an_ordinary_file_gives_the_rows_of_a_clean_one(read, kind):
    assert repr(read(SAME[kind])) == repr(COLUMNS)


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "5"],
        ["null", "x"],
        ["NA", "NA"],
        ["nan", "nan"],
        ["12345678901234567890", "1"],
        ["9007199254740993", "0.5"],
        ["1e+999", "1"],
        ["12e345", "1"],
        ["+4930123456", "1"],
        ["0x10", "1"],
        ["true", "1"],
        ["01/02/2024", "03/04/2024"],
        ["2024-01-02", "2024-03-04"],
        ["192.168.100.200", "192.168.100.201"],
        ["555 010 999", "555 010 998"],
        ['5" disk', 'a "b" c'],
    ],
)
def test_cells_keep_their_text(read, cells):
    assert read("x,n\n" + "".join(f"{cell},1\n" for cell in cells))["x"] == cells


def test_types(read):
    columns = read('i,f,b,t,n\n9223372036854775807,1,TRUE,"",\n -1 ,-inf,false,,\n,2E-3,,x,\n')
    assert repr(list(columns.values())) == repr(
        [[2**63 - 1, -1, None], [1.0, -float("inf"), 0.002], [True, False, None], ["", None, "x"], [None] * 3]
    )


@pytest.mark.parametrize(
    ("content", "line", "named", "options", "expected"),
    [
        ("a;b\n1;1\n1,500;2\n", 3, 'decimal=","', {"decimal": ","}, {"a": [1.0, 1.5], "b": [1, 2]}),
        ("a;b\n1.500;2\n", 2, 'thousands="."', {"thousands": "."}, {"a": [1500], "b": [2]}),
        ('a,b\n"1,500",2\n', 2, 'thousands=","', {"thousands": ","}, {"a": [1500], "b": [2]}),
        ("a\tb\n8,20\t2\n", 2, "dtype=", {"dtype": {"a": "string"}}, {"a": ["8,20"], "b": [2]}),
        ("a;b, c\n1;2,5\n", 1, "delimiter=", {"sep": ";"}, {"a": [1], "b, c": [2.5]}),
        ("1,2\n3,4\n", 1, "header=None", {"header": None}, {"0": [1, 3], "1": [2, 4]}),
        ("1,2\n3,4\n", 1, "header=0", {"header": 0}, {"1": [3], "2": [4]}),
        ("a,a\n1,2\n", 1, "column_names=", {"column_names": ["a", "b"], "header": 0}, {"a": [1], "b": [2]}),
        ("Who,,How\na,b,c\nx,y,z\n", 1, "header=1", {"header": 1}, {"a": ["x"], "b": ["y"], "c": ["z"]}),
        ("Author,Ann\n\nname,n\nBo,1\n", 1, "header=1", {"header": 1}, {"name": ["Bo"], "n": [1]}),
        ("name,n\n\nAnn,out\nBo,1\n", 1, "header=0", {"header": 0}, {"name": ["Ann", "Bo"], "n": ["out", "1"]}),
        ("Our staff\n\nname\nAnn\n", 1, "header=1", {"header": 1}, {"name": ["Ann"]}),
        ("# Exported\n# today\nname\nAnn\n", 1, "header=2", {"header": 2}, {"name": ["Ann"]}),
        ("Report\na,b\nx,y\n", 2, "skiprows=", {"skiprows": 1}, {"a": ["x"], "b": ["y"]}),
        ("tags\na|b\nc|d\n", 2, "delimiter=", {"delimiter": ","}, {"tags": ["a|b", "c|d"]}),
        ('a,b\n"x\ny",1\nz\n', 4, '"pad"', {"on_bad_lines": "pad"}, {"a": ["x\ny", "z"], "b": [1, None]}),
        ("a,b\n1,2\n3,4,5\n", 3, '"skip"', {"on_bad_lines": "skip"}, {"a": [1], "b": [2]}),
        ('a\tb\n1\t"Hi" he said\n', 2, "quoting=3", {"quoting": 3}, {"a": [1], "b": ['"Hi" he said']}),
        ('a,b\n1,x\n2,"y\n3,z\n', 3, "never closed", {"quoting": 3}, {"a": [1, 2, 3], "b": ["x", '"y', "z"]}),
        ('a,b\n1,"x\\"y"\n', 2, "escapechar=", {"escapechar": "\\"}, {"a": [1], "b": ['x"y']}),
        (b"a\nx\ncaf\xe9s\n", 3, 'encoding="cp1252"', {"encoding": "cp1252"}, {"a": ["x", "cafés"]}),
        ("a\nмышь\n".encode("cp1251"), 2, 'encoding="cp1251"', {"encoding": "cp1251"}, {"a": ["мышь"]}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, refusal, content, line, named, options, expected):
    message = refusal(content)
    assert message.startswith(f"a.csv, line {line}: ")
    assert named in message
    assert read(content, **options) == expected


def test_a_header_one_cell_short_is_not_taken_for_a_title(refusal):
    assert "has 3 cells" in refusal("a,b\nr1,NA,x\nr2,1,y\n")


@pytest.mark.parametrize(
    ("content", "cell"),
    [
        ("name,n\n\nAnn,?\nBo,1\n", "?"),
        ("name,n\r\r\nAnn,out\r\r\nBo,1\r\r\n", "out"),
        ("Marks, by pupil\n\n\nname,n\n\nAnn,01\n\nBo,1\n", "01"),
    ],
)
def test_a_blank_row_below_the_header_does_not_make_it_a_title(read, content, cell):
    assert read(content) == {"name": ["Ann", "Bo"], "n": [cell, "1"]}


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1.2345", {"dtype": "float64", "thousands": "."}),
        ("0,125", {"dtype": "float64", "thousands": ","}),
        ("1234,567", {"dtype": "int64", "thousands": ","}),
        ("1,234,5678", {"dtype": "int64", "thousands": ","}),
        ("1e50", {"dtype": "float32"}),
    ],
)
def test_a_type_that_was_asked_for_never_gives_another_number(refusal, cell, options):
    assert f"line 3: '{cell}'" in refusal(f"a\tb\n1\t2\n{cell}\t2\n", **options)


def test_grouped_digits_in_a_type_that_was_asked_for(read):
    columns = read("a\tb\n-1,234,567.5\tinf\n12\t\n", dtype="float32", thousands=",")
    assert columns == {"a": [-1234567.5, 12.0], "b": [float("inf"), None]}


def test_a_quote_is_not_taken_for_the_delimiter(read):
    assert read("a\n|x,y|\n", quotechar="|") == {"a": ["x,y"]}


def test_one_column_may_hold_other_delimiters(read):
    assert read("text\nyes; no\nmaybe\na|b\n") == {"text": ["yes; no", "maybe", "a|b"]}


def test_another_column_settles_the_decimal_mark(read):
    assert read("a;b\n1,500;2,5\n") == {"a": [1.5], "b": [2.5]}
    assert read("a;b\n1.500;2.5\n") == {"a": [1.5], "b": [2.5]}


def test_an_unnamed_column_with_data_is_kept(read):
    assert read(",a\n0,x\n") == {"Unnamed: 0": [0], "a": ["x"]}
    saved_thrice = {"Unnamed: 0.2": [0], "Unnamed: 0.1": [5], "Unnamed: 0": [7], "a": ["x"]}
    assert read(",Unnamed: 0.1,Unnamed: 0,a\n0,5,7,x\n") == saved_thrice


def test_a_file_without_rows(read):
    assert read("a,b\n") == {"a": [], "b": []}
    assert read("") == {}


def test_options(read):
    content = "day,n,note\n2024-01-02,007,NA\n\n"
    assert read(content, dtype={"day": "date", "n": "int8"}, na_values=["NA"], skip_blank_lines=False) == {
        "day": [datetime.date(2024, 1, 2), None],
        "n": [7, None],
        "note": [None, None],
    }
    assert list(read(content, columns=["note", "day"])) == ["note", "day"]
    assert read(content, schema=pa.schema({"n": pa.float32()})) == {"n": [7.0]}
    assert read("1 2\n", sep=" ", column_names=["a", "b"], dtype="string") == {"a": ["1"], "b": ["2"]}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"delimeter": ";"}, "Known: column_names, columns, decimal, delimiter"),
        ({"field": "data"}, "not an option for reading csv"),
        ({"sep": "::"}, "one ASCII character"),
        ({"quotechar": ","}, "must differ from its delimiter"),
        ({"dtype": {"a": "timestamp"}}, "a time zone needs"),
        ({"encoding": "rot13"}, "name of an encoding"),
        ({"columns": ["c"]}, "'c', which is not among ['a', 'b']"),
        ({"dtype": {"c": "int64"}}, "'c', which is not among"),
        ({"dtype": {"a": "number"}}, "not a pyarrow type"),
        ({"dtype": {"b": "int64"}}, "line 4: '1.5' in column 'b'"),
        ({"dtype": {"b": "float64"}, "decimal": ","}, "line 4: '1.5' in column 'b'"),
    ],
)
def test_a_bad_option(refusal, options, said):
    assert said in refusal("a,b\n1,2\n\n3,1.5\n", **options)


def test_types_are_decided_over_all_rows_of_all_files(save, small_blocks):
    save("1.csv", "zip,n\n" + "10001,1\n" * 100)
    save("2.csv", "n;extra;zip\n" + "2;x;10002\n" * 100 + "0,5;y;01234\n")
    with pytest.warns(UserWarning, match="01234"):
        table = om.read("*.csv").to_arrow()
    assert table.take([0, 200]).to_pylist() == [
        {"zip": "10001", "n": 1.0, "extra": None},
        {"zip": "01234", "n": 0.5, "extra": "y"},
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_rows_cross_blocks(read, small_blocks, encoding):
    rows = [[number, "\ufeff😀" + 'a\r\n"b",' * (number % 7 * 9)] for number in range(40)]
    columns = read(spelled([["n", "text"], *rows], lineterminator="\r\n").encode(encoding))
    assert list(map(list, zip(*columns.values(), strict=True))) == rows


@pytest.mark.parametrize("fault", [b"1", b'1,"x', b'1,"x"y', b"1,\xff", b"1," + b"\0" * 20])
def test_a_late_fault_has_its_line(refusal, small_blocks, fault):
    assert refusal(b"a,b\r\n" + b'1,"x\r\ny"\r\n' * 100 + fault + b"\r\n2,z\r\n").startswith("a.csv, line 202: ")


@pytest.mark.parametrize("row", ["1," + "x" * 5000, '1,"' + "x\n" * 2500 + '"'])
def test_the_limit_on_a_row(refusal, small_blocks, monkeypatch, row):
    monkeypatch.setattr(parts, "MAX_ROW_BYTES", 1000)
    assert "line 3: the row is longer than the limit" in refusal(f"a,b\n1,x\n{row}\n")


def test_other_formats_are_recognised(refusal):
    assert "spreadsheet" in refusal(b"PK\x03\x04rest")
    assert "git lfs pull" in refusal("version https://git-lfs.github.com/spec/v1\n")
