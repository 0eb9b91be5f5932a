"""Which `ignore` entries hold at a place in the graph, and how far each has matched on the way there."""

from typing import NamedTuple

Entry = tuple[str, ...]
_PREFIXES = ("global ", "closure ", "default ", "argument ", "import ", "option ", "environment ", "file ")


class Scope(NamedTuple):
    entries: frozenset[Entry] = frozenset()
    begun: frozenset[tuple[Entry, int]] = frozenset()
    lenient: bool = False  # something else stands for the values here, so one that has no key is passed over

    def step(self, name: str, variable: bool) -> "tuple[Scope, list[Entry]]":
        """The scope beneath a name, and the entries that end at it. A name alone matches only a variable."""
        fresh = [(entry, 0) for entry in self.entries if variable or len(entry) > 1]
        moved = [(entry, done + 1) for entry, done in (*self.begun, *fresh) if entry[done] == name]
        if not moved and not self.begun:
            return self, []
        ended = [entry for entry, done in moved if done == len(entry)]
        return self._replace(begun=frozenset(match for match in moved if match[1] < len(match[0]))), ended

    def through(self, name: str) -> "Scope":
        """The scope beneath a name that an entry may give or leave out, such as a module's or a method's."""
        if not self.entries:
            return self
        return self._replace(begun=self.begun | self.step(name, False)[0].begun)


def parse(entry: str) -> Entry:
    """The names in an entry, which may be dotted or a path copied from an explanation."""
    if entry.startswith("package:"):
        return (package_entry(entry.removeprefix("package:")),)
    names: list[str] = []
    for segment in entry.split("->"):
        segment = segment.strip()
        for prefix in _PREFIXES:
            segment = segment.removeprefix(prefix)
        names += [name.strip("]'\"") for name in segment.replace("[", ".").split(".")]
    return tuple(names)


def package_entry(name: str) -> str:
    return "package:" + name.strip().lower().replace("-", "_").replace(".", "_")
