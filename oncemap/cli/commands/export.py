"""oncemap export"""

from typing import Any

import click

from oncemap._wording import counted
from oncemap.cli import flags, layout
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say


@command("export clean out.parquet", "export 3f2a out.csv --escape-formulas")
@flags.one_id
@click.argument("file", type=click.Path(readable=False), callback=flags.not_stdout)
@flags.writing
def export(
    cache: Cache,
    out: Output,
    ref: str,
    file: str,
    write: dict[str, Any],
    escape_formulas: bool,
    partition_by: tuple[str, ...],
) -> None:
    """Write an entry's rows to a file.

    A memoized frame or series has rows too. The extension chooses Parquet, Arrow, CSV, TSV, JSON or JSON Lines. The
    file appears whole or not at all.
    """
    from oncemap._api import inspecting

    entry = cache.find(ref)
    data = inspecting.dataset_of(cache, entry)
    with flags.options_from("--write"):
        data.write(file, **flags.writer_options(write, escape_formulas, partition_by))
    out.result(entry._asdict(), [])
    say(f"wrote {counted(len(data), 'row')} of {entry.name or entry.kind} ({entry.id[: layout.ID_DIGITS]})")
