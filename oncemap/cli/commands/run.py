"""oncemap run"""

import os
import signal
import subprocess
import sys
from typing import NoReturn

import click

from oncemap.cli.command import Command
from oncemap.inputs.names import is_url

_STARTUP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "startup")
_EXAMPLES = """
oncemap run train.py --learning-rate 1e-5
oncemap run -m my_project.train
oncemap run -m torch.distributed.run --nproc-per-node 2 train.py
"""


@click.command(cls=Command, epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT names a module, as for python -m.")
@click.option("--cache", type=click.Path(readable=False), help="The cache's folder or URL.")
@click.argument("script", type=click.Path(readable=False, allow_dash=True))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGUMENT]...")
def run(is_module: bool, cache: str | None, script: str, arguments: tuple[str, ...]) -> None:
    """Run a script with datasets' map and filter cached.

    It is `python SCRIPT ARGUMENT...`, with the same output and exit code, so it takes no --json. If the script, or
    a Python that it starts, imports Hugging Face datasets, that is patched as by oncemap.patch_datasets().
    """
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise click.UsageError("Python's -E, -I and -S would keep the patch out. Drop them.")
    if cache is not None:
        os.environ["ONCEMAP_CACHE"] = cache if is_url(cache) else os.path.abspath(os.path.expanduser(cache))
    earlier = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = _STARTUP + os.pathsep + earlier if earlier else _STARTUP
    _become([sys.executable, *_pythons_options(), *(["-m"] if is_module else []), script, *arguments])


def _pythons_options() -> list[str]:
    """Those that this Python was started with, such as the -u that torchrun gives it."""
    options = sys.orig_argv[1 : -len(sys.argv)]
    if options and options[-1].startswith("-") and options[-1].endswith("m"):  # -m, or -um, before "oncemap"
        last = options.pop().removesuffix("m")
        options += [last] if last != "-" else []
    return options


def _become(command: list[str]) -> NoReturn:
    """A real Python runs the script, so that nothing about it can differ."""
    if sys.platform == "win32":  # where exec starts another process, and does not wait for it
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the script too, which decides
        os._exit(subprocess.call(command))
    os.execv(command[0], command)
