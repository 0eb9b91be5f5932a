"""oncemap ls"""

from oncemap.cli import flags, layout
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say


@command("ls", "ls clean --json")
@flags.optional_name
def ls(cache: Cache, out: Output, name: str | None) -> None:
    """List entries, last used first.

    With NAME, only the entries of that name. Entries share data, so their sizes may add up to more than the cache's.
    """
    entries = [entry for entry in cache.entries() if name in (None, entry.name)]
    out.result([entry._asdict() for entry in entries], layout.entry_table(entries, out.width))
    if not entries:
        say(f"no entries{'' if name is None else f' named {name!r}'} in the cache at {cache.url}")
