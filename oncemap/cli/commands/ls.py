"""oncemap ls"""

from oncemap.cli import flags, layout
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say


@command("ls", "ls clean --json")
@flags.optional_name
def ls(cache: Cache, out: Output, name: str | None) -> None:
    """List entries, last used first.

    With NAME, only the entries of that name. CALL gives a call's arguments, and what else sets it apart from the others
    of its name. Entries share data, so their sizes may add up to more than the cache's.
    """
    from oncemap._api.siblings import listing

    listed = listing(cache, name)
    entries, calls = [entry for entry, _ in listed], [call for _, call in listed]
    value = [entry._asdict() | {"call": call} for entry, call in listed]
    out.result(value, layout.entry_table(entries, out.width, calls))
    if not entries:
        say(f"no entries{'' if name is None else f' named {name!r}'} in the cache at {cache.url}")
