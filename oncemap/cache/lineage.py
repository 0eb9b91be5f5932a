"""What made the tables that no entry has.

A hit may put a map's stored columns beside an input that differs in columns that the map does not read. It writes
nothing, so this process remembers the link, and the entry of the next map that computes takes it along.
"""

from collections import OrderedDict

_MOST = 1000
_links: OrderedDict[str, tuple[str, str]] = OrderedDict()


def note(result: str, entry: str, source: str) -> None:
    """An entry's calls gave the manifest ``result`` from the manifest ``source``."""
    if result != source:  # or it would hide the step that made them both
        _links[result] = entry, source
    if len(_links) > _MOST:
        _links.popitem(last=False)


def behind(digest: str) -> dict[str, tuple[str, str]]:
    """The entry and source of this manifest, of that source, and so on, as far as they were noted."""
    found: dict[str, tuple[str, str]] = {}
    while digest not in found and (link := _links.get(digest)):
        found[digest] = link
        digest = link[1]
    return found
