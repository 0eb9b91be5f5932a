"""bzip2, xz, zip archives, saved datasets and spreadsheets."""

import bz2
import io
import lzma
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

import oncemap as om

COLUMNS = {"n": list(range(300))}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize("extension", ["bz2", "xz", "zip"])
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_what_is_written_is_packed_and_reads_back(refusal, small_blocks, format, extension):
    om.dataset(COLUMNS).write(name := f"a.{format}.{extension}")
    om.dataset(COLUMNS).write(plain := f"a.{format}")
    content = Path(name).read_bytes()
    unpack = {"bz2": bz2.decompress, "xz": lzma.decompress, "zip": lambda data: zipfile.Path(name, plain).read_bytes()}
    assert unpack[extension](content) == Path(plain).read_bytes()
    assert om.read(name)[:] == COLUMNS
    for damaged in (content[:0], content[:12], content[:-3], content[:60] + b"????" + content[64:], b"n\n1\n"):
        assert refusal(damaged, name).startswith(name)
    with pytest.raises(om.InputError, match="compressed inside"):
        om.dataset(COLUMNS).write(f"a.parquet.{extension}")


@pytest.mark.parametrize(("extension", "pack"), [("bz2", bz2.compress), ("xz", lzma.compress)])
def test_joined_streams(read, refusal, extension, pack):
    assert read(pack(b"a\n1\n") + pack(b"2\n"), f"a.csv.{extension}") == {"a": [1, 2]}
    assert "damaged" in refusal(pack(b"a\n1\n") + b"?" + pack(b"2\n")[1:], f"a.csv.{extension}")


def test_an_archive_is_read_as_a_folder(read):
    junk = dict.fromkeys(["d/", "__MACOSX/d/._a.csv", "d/.DS_Store", "README.md"], "")
    files = {"d/year=2/a.csv": "n\n2\n", "d/year=1/a.csv": "n\n1\n"}
    assert read(zipped(junk | files), "shop=x/a.ZIP") == {"n": [1, 2], "year": [1, 2]}
    assert om.read("shop=*")[0] == {"n": 1, "shop": "x", "year": 1}
    assert read(zipped({"-": "n\n3\n"}), "data.csv.zip") == {"n": [3]}
    assert read(zipped({"-": "n\n4\n"}), "data.csv.zip") == {"n": [4]}
    om.dataset(COLUMNS).write("a.parquet")
    assert read(zipped({"a.parquet": Path("a.parquet").read_bytes()}), "a.zip") == COLUMNS


def test_archives_that_are_refused(save, refusal):
    assert "holds no data files" in refusal(zipped({".hidden": ""}), "a.zip")
    assert "inside another" in refusal(zipped({"b.csv.zip": zipped({})}), "a.zip")
    assert refusal(zipped({"b.csv": "a,b\n1,2\n3\n"}), "a.zip").startswith("a.zip/b.csv, line 3: ")
    message = refusal(zipped({"d/a.csv": "n\n1\n", "b.jsonl": "{}"}), "a.zip")
    assert len(om.read(re.search("such as '(.*?)'", message)[1])) == 1
    save("in/a.csv", "n\n1\n")
    save("in/backup.zip", zipped({"a.csv": "n\n1\n"}))
    with pytest.raises(om.InputError, match="different kinds"):
        om.read("in")


def test_a_saved_dataset_keeps_its_features():
    datasets, image = pytest.importorskip("datasets"), pytest.importorskip("PIL.Image")
    kinds = {"label": datasets.ClassLabel(names=["no", "yes"]), "image": datasets.Image()}
    kinds |= {"chat": datasets.List(datasets.Json()), "grid": datasets.Array2D((1, 2), "int8")}
    row = {"image": image.new("L", (3, 2)), "chat": [{"a": 1}, {"b": "x"}], "grid": [[1, 2]]}
    theirs = datasets.Dataset.from_list([row | {"label": n % 2} for n in range(3)], datasets.Features(kinds))
    theirs.save_to_disk("saved", num_shards=2)
    datasets.load_from_disk("saved").map(lambda row: {"more": 1})  # which leaves another Arrow file there
    for path in ("saved", shutil.make_archive("packed", "zip", base_dir="saved")):
        data = om.read(path)
        assert data.to_hf().features == theirs.features
        assert (data["label"], data[2]["image"].size, data[2]["chat"]) == ([0, 1, 0], (3, 2), row["chat"])
    assert om.read("saved", columns=["chat"])[0] == {"chat": row["chat"]}
    os.remove("saved/data-00001-of-00002.arrow")
    with pytest.raises(om.InputError, match="lacks 'data-00001"):
        om.read("saved")


def test_a_saved_dataset_dict_names_its_splits():
    datasets = pytest.importorskip("datasets")
    datasets.DatasetDict(dict.fromkeys(["train", "test"], datasets.Dataset.from_dict(COLUMNS))).save_to_disk("saved")
    with pytest.raises(om.InputError, match="'saved/test', 'saved/train'"):
        om.read("saved")
    assert om.read("saved/train")[:] == COLUMNS


@pytest.mark.parametrize(("name", "package"), [("it's.xlsx", "openpyxl"), ("a.ods", "odf"), ("a.XLS", "xlrd")])
def test_the_line_that_is_offered_for_a_spreadsheet_reads_it(name, package):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip(package)
    rows = [["zip", 2024], ["01234", 1.5], ["NA", None]]
    if package == "xlrd":
        book = pytest.importorskip("xlwt").Workbook()
        sheet = book.add_sheet("one")
        for row, cells in enumerate(rows):
            for place, cell in enumerate(cells):
                sheet.write(row, place, cell)
        book.save(name)
    else:
        pandas.DataFrame(rows).to_excel(name, header=False, index=False)
    with pytest.raises(om.InputError, match="is a spreadsheet") as caught:
        om.read(name)
    exec(str(caught.value).splitlines()[-1].strip(), scope := {})
    assert scope["data"][:] == {"zip": ["01234", "NA"], "2024": [1.5, None]}
