"""What one pass over the files of a read learns, beyond their rows."""

from collections.abc import Collection

from oncemap.adapters.files.sources import Source

KeyPath = tuple[str, ...]  # A column, and the keys that lead to a value in it.
Message = list[Source | str]  # Its files are kept apart from its words, since they may have other names on a hit.


class NeedsJson(Exception):
    """The values of these columns share no type. The read must start again, and try them as JSON."""

    def __init__(self, columns: Collection[str]) -> None:
        self.columns = columns


class NotForJson(Exception):
    """A column that was tried as JSON has numbers beside texts, or nothing nested. That is more likely a mistake."""

    def __init__(self, column: str) -> None:
        self.column = column


class NeedsGroups(Exception):
    """Most rows lack most keys. The read must start again, and store the columns in groups."""


class Findings:
    """With `may_restart`, a reader raises one of the above rather than give up."""

    def __init__(self, tried: Collection[str] = (), *, may_restart: bool = False) -> None:
        self.may_restart = may_restart
        self.tried: dict[str, dict[type, object]] = {name: {} for name in tried}  # as JSON, with a value of each type
        self.keys: set[KeyPath] = set()  # of JSON objects, at all levels
        self.padded: dict[str, Source] = {}  # columns whose dicts were given each other's keys, and where first
        self.dict_keys: dict[KeyPath, frozenset[str]] = {}  # of the first dicts in each place
        self.present: dict[str, None] = {}  # the columns that the files have, before any are chosen
        self.rows = 0
        self.may_group = False
        self.groups: Groups | None = None


class Groups:
    """Top-level keys, divided in the order in which they first appear."""

    SIZE = 64

    def __init__(self, known: dict[str, int]) -> None:
        self._known = known  # the group of each key in any file, which this adds to
        self.numbers: dict[str, int] = {}  # of each key met here
        self.rows = 0  # how many have been divided

    def of(self, key: str) -> int:
        if key not in self.numbers:
            self.numbers[key] = self._known.setdefault(key, len(self._known) // self.SIZE)
        return self.numbers[key]
