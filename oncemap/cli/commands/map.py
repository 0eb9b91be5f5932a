"""oncemap map"""

import os
from typing import Any, get_args

import click

import oncemap
from oncemap._wording import counted, escaped
from oncemap.cli import completion, flags, targets
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say
from oncemap.engine.options import OnError
from oncemap.inputs.names import is_url

_FAILURES_SHOWN = 5


@command(
    "map clean.py:clean in.csv -o out.parquet",
    "map clean.py:clean 'logs/*.jsonl' --workers 4",
    "map clean.py:clean in.csv --dry-run",
    "map clean.py:clean in.csv --read encoding=cp1252",
)
@click.argument("target", shell_complete=completion.targets)
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...", type=click.Path(readable=False))
@click.option("-o", "--output", type=click.Path(readable=False), callback=flags.not_stdout, help="The file to write.")
@flags.dry_run
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Make the calls in N processes.")
@flags.keyed
@click.option("--remove-column", "remove_columns", multiple=True, metavar="NAME", help="Leave an input column out.")
@click.option("--retries", type=click.IntRange(min=0), metavar="N", help="Try a failed call N more times.")
@click.option("--on-error", type=click.Choice(get_args(OnError)), help="Stop, or leave failed rows out.")
@click.option("--max-calls", type=click.IntRange(min=0), metavar="N", help="Refuse if more calls are needed.")
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="Make at most N new calls.")
@click.option("--rate", metavar="RATE", help="Start calls no faster than, say, 500/min.")
@click.option("--max-errors", type=click.IntRange(min=0), metavar="N", help="With skip, stop after N failures.")
@click.option("--distinct", is_flag=True, help="Let equal inputs share one call.")
@click.option("--verify", type=click.IntRange(min=0), metavar="N", help="Make N reused calls again, and compare.")
@click.option("--refresh", is_flag=True, help="Make every call again.")
@flags.pairs("--read", "read", "An option of the reader, such as delimiter=';'.")
@flags.writing
def map(
    cache: Cache,
    out: Output,
    target: str,
    inputs: tuple[str, ...],
    output: str | None,
    dry_run: bool,
    read: dict[str, Any],
    write: dict[str, Any],
    escape_formulas: bool,
    partition_by: tuple[str, ...],
    **options: Any,
) -> None:
    """Map a function over files.

    TARGET is FILE.py:FUNCTION or module:function. An INPUT is a file, folder, glob or URL. Only the calls that the
    cache lacks are made. It prints the result's digest, which other commands take as an ID.
    """
    from oncemap._api import inspecting
    from oncemap.adapters.files import formats

    if not targets.is_target(target):
        raise click.UsageError(f"{target!r} is not FILE.py:FUNCTION or module:function.")
    options, write = flags.given(options), flags.writer_options(write, escape_formulas, partition_by)
    if output is not None:
        if "partition_by" not in write:  # a folder needs no extension
            with flags.options_from("--write"):
                formats.resolve(output, write.get("format"))
        output = output if is_url(output) else os.path.abspath(os.path.expanduser(output))  # the target may chdir
    elif write:
        raise click.UsageError("--write, --escape-formulas and --partition-by need a file to write. Add --output.")
    if dry_run:
        options |= _stop_writes()
    with flags.options_from("--read"):
        data = oncemap.read(inputs, cache=cache, **read)
    out.reserve()
    function = targets.load(target)
    options = inspecting.with_attached(function, options)
    if dry_run:
        plan = inspecting.forecast(data, function, options)
        line = f"{plan.name}: {counted(plan.rows, 'row')}, {plan.rows_to_compute:,} to compute"
        why = f" in {counted(plan.calls, 'call')}, since {plan.reason}" if plan.reason else ""
        return out.result(plan._asdict(), [line + why])
    result = data.map(function, **options)
    run = _summary(result)
    if output is not None:
        with flags.options_from("--write"):
            result.write(output, **write)
    out.result(run, [result.digest])


def _stop_writes() -> dict[str, bool]:
    """Make the cache read-only, for the target's own code too. Give the options that stand for the mode it had."""
    from oncemap.engine.step import stop_writes

    before = stop_writes()
    return {} if before.reuses or before.access == "none" else {"refresh": True}


def _summary(result: "oncemap.Dataset") -> dict[str, Any]:
    """The run as JSON. The first rows that failed are also told on stderr."""
    run = result.run
    assert run is not None
    errors = [{"row": row, "error": f"{type(error).__name__}: {error}"} for row, error in run.errors]
    for failure in errors[:_FAILURES_SHOWN]:
        say(escaped(f"row {failure['row']} was left out: {failure['error']}"))
    if len(errors) > _FAILURES_SHOWN:
        say(f"and {len(errors) - _FAILURES_SHOWN:,} more, which --json lists")
    counts = {"rows_failed": len(errors), "rows_pending": run.rows_pending}
    return {"digest": result.digest, **run._asdict(), **counts, "errors": errors}
