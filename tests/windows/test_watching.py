"""Windows tests and resolves paths in native code, and has many spellings for each."""

import glob
import msvcrt
import os
import shutil
import subprocess
import sys
from os.path import abspath, exists, isdir, isfile
from pathlib import Path

import pytest

import oncemap as om
from oncemap.inputs.watch import commands

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def mapped(function, names=("a", "b")):
    done = om.dataset({"name": list(names)}).map(lambda row: {"y": function(row["name"])})
    return done["y"], done.run.rows_computed


FILE_TESTS = {
    "os.path.exists": lambda name: os.path.exists(name),
    "os.path.isfile": lambda name: os.path.isfile(name),
    "os.path.lexists": lambda name: os.path.lexists(name),
    "imported exists": lambda name: exists(name),
    "imported isfile": lambda name: isfile(name),
    "captured": exists,
    "filter": lambda name: bool(list(filter(exists, [name]))),
    "filter of an iterator": lambda name: bool(list(filter(os.path.exists, iter([name])))),
    "pathlib": lambda name: Path(name).is_file(),
    "pathlib's glob": lambda name: any(Path().glob(name)),
    "glob": lambda name: bool(glob.glob(name)),
    "which": lambda name: bool(shutil.which(f".\\{name}", os.F_OK)),
}


@pytest.mark.parametrize("test", FILE_TESTS.values(), ids=FILE_TESTS)
def test_a_file_that_arrives(test):
    names = ["a.exe", "b.exe"]
    assert [mapped(test, names), mapped(test, names)] == [([False, False], 2), ([False, False], 0)]
    Path("b.exe").touch()
    assert mapped(test, names)[0] == [False, True]


@pytest.mark.parametrize("test", [lambda name: os.path.isdir(name), lambda name: isdir(name)])
def test_a_folder_that_arrives(test):
    assert mapped(test) == ([False, False], 2)
    os.mkdir("b")
    assert mapped(test) == ([False, True], 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_native_test_of_paths_that_cannot_be_seen_is_never_reused():
    def count(name):
        return sum(map(isdir, iter([name])))

    assert mapped(count)[0] == [0, 0]
    os.mkdir("b")
    assert mapped(count)[0] == [0, 1]


def test_the_spies_change_no_key_and_are_taken_away():
    def probe(name):
        return os.path.isdir(name), os.path.exists(name), os.path.abspath(name)

    before = dict(vars(os.path))
    assert mapped(lambda name: str(om.key(probe)), ["a"])[0] == [str(om.key(probe))]
    assert vars(os.path) == before


@pytest.mark.parametrize("resolve", [abspath, os.path.realpath, lambda name: str(Path(name).resolve())])
def test_the_working_folder_counts_only_for_a_relative_path(resolve, tmp_path):
    whole = [str(tmp_path / "a")]
    mapped(resolve, ["a"]), mapped(resolve, whole)
    os.mkdir("other")
    os.chdir("other")
    assert mapped(resolve, ["a"]) == ([str(tmp_path / "other" / "a")], 1)
    assert mapped(resolve, whole) == (whole, 0)


def test_a_rewrite_that_keeps_size_and_times():
    for text in ("aa", "bb"):
        Path("a").write_text(text)
        os.utime("a", (1e9, 1e9))
        assert mapped(lambda name: Path(name).read_text(), ["a"]) == ([text], 1)


@pytest.mark.parametrize("entry", ["data\\", "data\\*.txt", "DATA/*"])
def test_files_are_ignored_in_any_spelling(entry):
    os.mkdir("data")
    for text in ("1", "2"):
        Path("data/a.txt").write_text(text)
        done = om.map({"name": ["data/a.txt"]}, lambda row: {"y": Path(row["name"]).read_text()}, ignore=entry)
        assert done["y"] == ["1"]


def test_a_native_copy():
    def copy(name):
        sys.audit("_winapi.CopyFile2", name, f"{name}.copy", 0)  # as copy2 does, where the system has that function
        return 0

    Path("a").write_text("1")
    assert [mapped(copy)[1], mapped(copy)[1]] == [2, 0]
    Path("a").write_text("2")
    assert mapped(copy)[1] == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_that_refuses_other_readers_is_never_taken_for_unchanged():
    import _winapi

    def unshared(name):
        """As a database engine opens its file."""
        handle = _winapi.CreateFile(name, _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
        return open(msvcrt.open_osfhandle(handle, os.O_RDONLY))

    os.mkdir("data")
    Path("data/a.db").write_text("1")
    Path("data/other").write_text("1")
    with unshared("data\\a.db"):
        for place in ("data/a.db", "data"):
            with pytest.raises(om.InputError, match="it is locked"):
                om.key(len, depends_on=place)


def test_a_variable_in_any_case(monkeypatch):
    for value, computed in [("1", 1), ("1", 0), ("2", 1)]:
        monkeypatch.setenv("STYLE", value)
        assert mapped(lambda name: os.environ[name], ["style"]) == ([value], computed)


def test_a_working_file_in_another_spelling_is_the_calls_own():
    def echo(name):
        Path(name[0] + "note").write_text(name)
        found = Path(".", name[0].upper() + "NOTE").read_text()
        os.remove(os.getcwd().lower() + "/" + name[0] + "Note")
        return found

    assert [mapped(echo), mapped(echo)] == [(["a", "b"], 2), (["a", "b"], 0)]


def test_another_checkout_is_checked_however_its_files_were_spelt(script):
    source = """
        import os, oncemap as om
        def read(row):
            return {"y": open(os.path.dirname(__file__).lower() + "/" + row["name"]).read()}
        print(om.map({"name": ["a"]}, read, ignore="__file__")["y"])
    """
    for folder in ("One", "Two"):
        os.mkdir(folder)
        Path(folder, "a").write_text(folder)
        assert script(source, name=f"{folder}/main.py").stdout == f"['{folder}']\n"


COMMANDS = {
    "shell": lambda name: subprocess.check_output(f'type "my data\\{name}.txt"', shell=True),
    "no shell": lambda name: subprocess.check_output(
        [sys.executable, "-IS", "-c", "import sys; print(open(sys.argv[1]).read())", f"my data\\{name}.txt"]
    ),
}


@pytest.mark.parametrize("read", COMMANDS.values(), ids=COMMANDS)
def test_a_subprocesss_file_with_a_space_in_its_name(read):
    os.mkdir("my data")
    for text, computed in [("1", 1), ("1", 0), ("2", 1)]:
        Path("my data/a.txt").write_text(text)
        assert mapped(lambda name: int(read(name)), ["a"]) == ([int(text)], computed)


def test_a_shells_variable(monkeypatch):
    def echo(name):
        return subprocess.check_output(f"echo %{name}%", shell=True, text=True).strip()

    for value, computed in [("1", 1), ("1", 0), ("2", 1)]:
        monkeypatch.setenv("STYLE", value)
        assert mapped(echo, ["style"]) == ([value], computed)


@pytest.mark.parametrize("word", ["a b", "C:\\my data\\", 'say "it"', 'a\\"b', "\\\\host\\share", "", "a\\\\ b\\\\"])
def test_a_command_line_gives_back_its_words(word):
    words = ["C:\\Program Files\\tool.exe", word, "last"]
    assert commands.parse([subprocess.list2cmdline(words)]).words == words


@pytest.mark.parametrize("pattern", ["*.yaml", "sub\\?.yaml", "sub/**", "SUB\\A.*"])
def test_a_glob_is_no_invalid_name(pattern):
    os.mkdir("sub")
    keys = set()
    for text in ("1", "2"):
        Path("a.yaml").write_text(text), Path("sub/a.yaml").write_text(text)
        keys.add(om.key(len, depends_on=pattern))
    assert len(keys) == 2
