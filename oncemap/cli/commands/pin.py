"""oncemap pin, and unpin"""

from collections.abc import Callable

from oncemap.cli import flags, layout
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output


@command("pin clean", "pin 3f2a 9c41")
@flags.some_ids
def pin(cache: Cache, out: Output, refs: tuple[str, ...]) -> None:
    """Keep entries, whatever their age.

    Neither gc nor rm removes a pinned entry. A name means its last used entry.
    """
    _change(cache.pin, cache, out, refs)


@command("unpin clean")
@flags.some_ids
def unpin(cache: Cache, out: Output, refs: tuple[str, ...]) -> None:
    """Let pinned entries be removed again.

    A name means its last used entry that is pinned.
    """
    _change(cache.unpin, cache, out, refs)


def _change(action: Callable[[str], None], cache: Cache, out: Output, refs: tuple[str, ...]) -> None:
    ids = [cache.find(ref).id for ref in refs]  # all of them first, so that one bad ID changes nothing
    pinned = {entry.id for entry in cache.entries() if entry.pinned}
    for ref in refs:
        action(ref)
    entries = [entry for entry in cache.entries() if entry.id in ids or (entry.id in pinned and not entry.pinned)]
    out.result([entry._asdict() for entry in entries], layout.entry_table(entries, out.width))
