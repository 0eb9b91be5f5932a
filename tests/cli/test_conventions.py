"""What holds for every command: help, usage errors, streams and completion."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import oncemap as om
from oncemap.cli import layout
from oncemap.cli import oncemap as group


@pytest.mark.parametrize("name", group.commands)
def test_help_has_the_shared_flags_and_examples_that_parse(cli, name):
    text, examples = cli(name, "--help").stdout.split("Examples:\n")
    assert "--cache" in text and "--json" in text and examples
    for example in examples.splitlines():
        program, command, *args = shlex.split(example)
        assert (program, command) == ("oncemap", name)
        group.commands[name].make_context(name, args)


def test_the_manual_names_every_command_and_flag():
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    flags = {one.opts[-1] for command in group.commands.values() for one in command.params if one.opts[-1][0] == "-"}
    hidden = {"--for-accept", "--for-diff"}
    assert {word for word in (*group.commands, *flags) if f"`{word}" not in manual} == hidden


def test_help_imports_nothing_heavy_and_nothing_from_the_current_folder(write):
    write("tokenize.py", "raise SystemExit(9)\n")
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "oncemap", "map", "--help"], capture_output=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0 and "click" in imported and not imported & {"pyarrow", "numpy", "fsspec"}


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("key steps.py", 2, "steps.py:FUNCTION"),
        ("key clean --batched", 2, "stored key"),
        ("map clean in.csv", 2, "FILE.py:FUNCTION"),
        ("map a.py:f in.csv --read delimiter", 2, "NAME=VALUE"),
        ("map a.py:f in.csv --read cache=x", 2, "not an option"),
        ("map a.py:f in.csv --escape-formulas", 2, "--output"),
        ("map a.py:f in.csv --workers 0", 2, "--workers"),
        ("export clean -", 2, "name of a file"),
        ("gc --max-size big", 2, "500MB"),
        ("gc --older-than 30", 2, "30d"),
        ("map a.py:f in.csv", 3, "in.csv"),
        ("map a.py:f in.csv -o out.xlsx", 3, "out.xlsx"),
        ("map a.py:f latin.csv", 3, "--read NAME=VALUE"),
        ("show nothing", 3, "oncemap ls"),
    ],
)
def test_mistakes(cli, line, code, said):
    Path("latin.csv").write_bytes(b"text\ncaf\xe9\n")
    done = cli(*line.split(), "--json", code=code)
    assert said in done.stderr and done.stdout == ""


def test_control_characters_are_escaped(cli, write):
    def sly(row):
        return {"b\x1b[2J": "one\ntwo\x07\x9b\u202e"}

    sly.__qualname__ = "sly\x1b]0;title\x07"
    digest = om.dataset({"a": [1]}).map(sly, progress=False).digest
    for args in (["ls"], ["why"], ["show", digest], ["show", digest, "--json"], ["export", digest, "out.csv"]):
        assert cli(*args).output.replace("\n", "").isprintable()
    assert r"one\ntwo\x07\x9b\u202e" in cli("show", digest).stdout


def test_text_that_the_encoding_lacks_is_escaped(process):
    digest = om.dataset({"a": ["日本"]}).digest
    assert r"\u65e5\u672c" in process("show", digest, env={"PYTHONIOENCODING": "cp1252"}).stdout


@pytest.mark.parametrize(("args", "code"), [(["--help"], 0), (["diff", "clean", "{old}"], 1)])
def test_a_closed_pipe_is_silent_and_keeps_the_status(clean, process, args, code):
    old = clean(3)
    clean(4)
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert process(*(arg.format(old=old) for arg in args), stdout=pipe, code=code).stderr == ""


def test_tables_line_up_and_fit_with_wide_characters():
    lines = layout.table({"text": ["日本語" * 20, "e\u0301"], "n": ["1", "2"]}, 30)
    assert [layout.span(line) for line in lines] == [30, 30, 30] and "..." in lines[1]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("sh", ["plain,show"]),
        ("show cl", ["plain,clean"]),
        ("show --cache = empty cl", []),
        ("map st", ["plain,steps.py:one", "plain,steps.py:other"]),
        ("map steps.py :", ["plain,one", "plain,other"]),
        ("diff steps.py : one steps.py : ot", ["plain,other"]),
        ("map steps.py : one wo", ["file,wo"]),
        ("map steps.py : one --reuse = b", ["plain,batch"]),
    ],
)
def test_completion_of_words_as_bash_splits_them(clean, write, line, offered):
    clean()
    write("steps.py", "raise SystemExit\ndef one(row): ...\nasync def other(row): ...\n")
    env = {
        "_ONCEMAP_COMPLETE": "bash_complete",
        "COMP_WORDS": f"oncemap {line}",
        "COMP_CWORD": str(len(line.split())),
    }
    assert CliRunner().invoke(group, env=env, prog_name="oncemap").stdout.split() == offered
