"""Exit codes, and errors as the user should see them: our own without a traceback, theirs with their part of it."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import click

from oncemap._errors import PACKAGE, OncemapError, TransformError, UnhashableError
from oncemap._escapes import escaped_lines
from oncemap.cli.output import discard, is_closed_pipe, say

FOUND = 1  # damage or a difference. click gives 2 for usage.
COULD_NOT_RUN = 3
INTERRUPTED = 130

_STDLIB = os.path.dirname(os.__file__) + os.sep
_CARRIERS = re.compile(r"<frozen |.*[\\/]importlib[\\/]__init__|.*-packages[\\/](click|cloudpickle|dill|loky)[\\/]")
_FRAME = re.compile(r'^([ |]*)File "(.*)", line \d+.*\n(?:\1 .*\n)*', re.MULTILINE)


@contextmanager
def reported() -> Iterator[None]:
    """Left to click, Ctrl-C, a closed pipe and a crash would all exit with 1, which means something else here."""
    try:
        yield
    except click.ClickException as error:
        # It may quote a file's name, which a shell's glob put there.
        vars(error)["message"] = escaped_lines(error.message)
        raise
    except click.exceptions.Exit:
        raise
    except (KeyboardInterrupt, click.Abort):
        say("\ninterrupted")
        raise click.exceptions.Exit(INTERRUPTED) from None
    except BaseException as error:
        if isinstance(error, OSError) and is_closed_pipe(error) and not _users_traceback(error):
            discard(sys.stdout)
            raise click.exceptions.Exit(0) from None
        _explain(error)
        raise click.exceptions.Exit(COULD_NOT_RUN) from None


def _explain(error: BaseException) -> None:
    if isinstance(error, OncemapError):
        cause = error.__cause__ if isinstance(error, TransformError | UnhashableError) else None
        trace = _users_traceback(cause) if cause is not None else ""
        message = "\n  ".join([str(error), *getattr(error, "__notes__", ())])
    elif trace := _users_traceback(error):
        message = "the code above exited before the command was done." if isinstance(error, SystemExit) else ""
    elif isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    else:
        trace, message = "".join(traceback.format_exception(error)), "this may be a fault in oncemap. Please report it."
    if trace:
        say(trace.rstrip())
    say(message or f"stopped by the {type(error).__name__} above.", label="error")


def _is_ours(file: str) -> bool:
    return file.startswith(PACKAGE) or _CARRIERS.match(file) is not None


def _is_stdlib(file: str) -> bool:
    return file.startswith(_STDLIB) and "-packages" not in file


def _users_traceback(error: BaseException) -> str:
    """A traceback without our frames, or nothing if no others are in it. One from a worker is text already."""
    if type(error.__cause__).__name__ == "WorkerTraceback":
        text = str(error.__cause__).lstrip("\n") + "\n"
    else:
        text = "".join(traceback.format_exception(error))
    if all(_is_ours(file) or _is_stdlib(file) for _, file in _FRAME.findall(text)):
        return ""
    return _FRAME.sub(lambda frame: "" if _is_ours(frame[2]) else frame[0], text)


def warning_text(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    """A warning names a line only if the line is the user's."""
    place = "warning" if _is_ours(filename) else f"{filename}:{lineno}: {category.__name__}"
    return escaped_lines(f"{place}: {message}\n")
