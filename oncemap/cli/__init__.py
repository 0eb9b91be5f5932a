"""The ``oncemap`` command. Nothing heavy is imported until a command runs, so that help is quick.

commands/    a file for each command
command      what they share: --cache, --json and examples
flags        the flags and arguments that more than one takes
targets      FILE.py:FUNCTION and module:function
output       data to stdout, narration to stderr; layout makes the tables and units
failures     errors as messages and exit codes
removing     asking first
completion   for the shell
startup/     what `run` has Python do as it starts
"""

import warnings
from typing import Any

import click

from oncemap import __version__
from oncemap.cli import failures
from oncemap.cli.command import Command
from oncemap.cli.commands import accept, diff, dir, export, gc, key, ls, map, pin, rm, run, show, stats, verify, why

_COMMANDS = (
    *(run.run, map.map, key.key, why.why, diff.diff, accept.accept),
    *(ls.ls, show.show, export.export, stats.stats, dir.dir),
    *(verify.verify, gc.gc, rm.rm, pin.pin, pin.unpin),
)
_EXAMPLES = """
oncemap map clean.py:clean in.csv -o out.parquet
oncemap why
oncemap gc --max-size 20GB
"""


class _Group(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with failures.reported():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with failures.reported():
            return super().invoke(ctx)


@click.group(cls=_Group, commands=_COMMANDS, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="oncemap %(version)s")
def oncemap() -> None:
    """A content-addressed cache for data transforms.

    Every command takes --cache, and all but run take --json. Exit codes: 0; 1 for damage or a difference; 2 for usage;
    3 for could not run; 130 for Ctrl-C.

    For completion in bash, put this in ~/.bashrc:

    \b
      eval "$(_ONCEMAP_COMPLETE=bash_source oncemap)"
    """


def main() -> None:
    warnings.formatwarning = failures.warning_text
    oncemap.main(prog_name="oncemap", windows_expand_args=False)  # globs are for `read` to expand
