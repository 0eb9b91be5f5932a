"""The flags and arguments that several commands share, and the kinds of value that flags take."""

import ast
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

import click

from oncemap._errors import InputError
from oncemap.cli import completion
from oncemap.engine.options import BatchFormat, Reuse

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NOT_OPTIONS = ("cache", "path", "paths", "self")  # parameters of read and write that the command fills in


def _together(*flags: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        for flag in reversed(flags):
            function = flag(function)
        return function

    return add


def _value(text: str) -> object:
    """A Python literal, as error messages write them, or else the text itself."""
    if text in ("true", "false"):
        return text == "true"
    try:
        with warnings.catch_warnings(action="ignore"):
            return text if "#" in text and text[0] not in "'\"[{(" else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def _pairs(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, object]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.isidentifier():
            raise click.BadParameter(f"{text!r} is not NAME=VALUE.")
        if name in _NOT_OPTIONS and parameter.name != "fn_kwargs":
            raise click.BadParameter(f"{name} is not an option of a file format.")
        pairs[name] = _value(value)
    return pairs


def pairs(flag: str, name: str, help: str) -> Callable[[_Function], _Function]:
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_pairs, help=help)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were used. The others leave what the function's decorator says."""
    return {name: value for name, value in options.items() if value is not False and value not in (None, (), {})}


@contextmanager
def options_from(flag: str) -> Iterator[None]:
    """The errors of readers and writers name options as Python takes them. Add how to give one here."""
    try:
        yield
    except InputError as error:
        if not isinstance(error.__cause__, OSError):  # no option cures a missing file
            error.add_note(f"On the command line, an option is given as {flag} NAME=VALUE.")
        raise


def writer_options(write: dict[str, Any], escape_formulas: bool, partition_by: tuple[str, ...]) -> dict[str, Any]:
    return write | given({"escape_formulas": escape_formulas, "partition_by": partition_by})


def not_stdout(ctx: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    if path in ("", "-"):
        raise click.BadParameter("give the name of a file, such as out.jsonl.")
    return path


keyed = _together(
    click.option("--batched", is_flag=True, help="Give the function batches, not rows."),
    click.option("--batch-size", type=click.IntRange(min=1), metavar="N", help="Rows in a batch."),
    click.option(
        "--batch-format",
        type=click.Choice(get_args(BatchFormat)),
        metavar="FORMAT",
        help="python, numpy, arrow or pandas.",
    ),
    click.option("--reuse", type=click.Choice(get_args(Reuse)), metavar="UNIT", help="Reuse by row, batch or dataset."),
    pairs("--arg", "fn_kwargs", "A keyword argument for the function."),
    click.option("--ignore", multiple=True, metavar="NAME", help="Leave a value out of the key."),
    click.option("--depends-on", multiple=True, type=click.Path(), help="Add a file's content to the key."),
)
writing = _together(
    pairs("--write", "write", "An option of the writer, such as compression=zstd."),
    click.option("--escape-formulas", is_flag=True, help="In CSV, keep text such as =1+1 from becoming a formula."),
    click.option("--partition-by", multiple=True, metavar="COLUMN", help="Write a folder, with a file for each value."),
)
one_id = click.argument("ref", metavar="ID", shell_complete=completion.entries)
some_ids = click.argument("refs", metavar="ID...", nargs=-1, required=True, shell_complete=completion.entries)
optional_name = click.argument("name", required=False, shell_complete=completion.entries)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask. Needed without a terminal.")
dry_run = click.option("-n", "--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
