"""Data goes to stdout and narration to stderr. Text from data or a cache never reaches a terminal unescaped."""

import errno
import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

import click

from oncemap._escapes import escaped, escaped_lines


class Heading(str):
    """A line that is bold where there is colour."""


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _has_colour(stream: TextIO | None) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def is_closed_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere, or Python would complain at exit that it cannot be flushed."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def say(text: str, *, label: str = "", end: str = "\n") -> None:
    """Narrate, on stderr."""
    if label:
        label = click.style(f"{label}: ", fg="red", bold=True) if _has_colour(sys.stderr) else f"{label}: "
    try:
        click.echo(label + escaped_lines(text) + end, nl=False, err=True)
    except OSError:
        discard(sys.stderr)


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json, self._stream = as_json, sys.stdout
        self.width = shutil.get_terminal_size().columns if is_terminal(sys.stdout) else None

    def reserve(self) -> None:
        """Keep stdout for the result. All else that this process or its children print goes to stderr from now on."""
        if self._stream is not None:
            self._stream.flush()
            self._stream = os.fdopen(os.dup(1), "w", encoding=self._stream.encoding)
            click.get_current_context().call_on_close(self._stream.close)
            with suppress(OSError):
                os.dup2(2, 1)
            sys.stdout = sys.stderr

    def result(self, value: object, lines: Iterable[str]) -> None:
        """Print a value as JSON, or its lines. A reader that has gone away does not change the command's status."""
        if self._stream is None:
            return
        if self.as_json:
            text = json.dumps(value, indent=2, allow_nan=False) + "\n"
        else:
            bold = Heading if _has_colour(self._stream) else ()
            styled = (
                click.style(escaped(line), bold=True) if isinstance(line, bold) else escaped(line) for line in lines
            )
            text = "".join(f"{line}\n" for line in styled)
        encoding = self._stream.encoding or "utf-8"
        try:
            click.echo(text.encode(encoding, "backslashreplace").decode(encoding), self._stream, nl=False)
        except OSError as error:
            discard(self._stream)
            if not is_closed_pipe(error):
                raise OSError(error.errno, error.strerror, "stdout") from None
