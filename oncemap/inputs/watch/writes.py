"""What a call has done to files, by their absolute paths."""

import os
from collections.abc import Iterator


class Writes:
    def __init__(self) -> None:
        self.replaced: set[str] = set()  # files that hold only what the call put there
        self.cleared: set[str] = set()  # and folders
        self.made: set[str] = set()  # folders that it created
        self.appended: set[str] = set()
        self.left: dict[str, str] = {}  # those that it was asked to write, each with its spelling
        self.unique: list[str] = []  # the names that ``tempfile`` gave it, which no other call can have

    def all(self) -> set[str]:
        return self.replaced | self.cleared | self.made | self.appended

    def is_own(self, full: str) -> bool:
        """Whether all that is there is the call's work."""
        return (full in self.replaced and not os.path.isdir(full)) or not self.cleared.isdisjoint(lineage(full))

    def is_scratch(self, full: str) -> bool:
        """Whether a file that it has written may be one that other calls write too."""
        return full in self.left and not full.startswith(tuple(self.unique))

    def was_added_to(self, full: str) -> bool:
        """A folder among its own files is one that a native writer put more files in."""
        return full in self.appended or (full in self.replaced and not self.is_in_new_folder(full))

    def is_in_new_folder(self, full: str) -> bool:
        return not self.made.isdisjoint(lineage(full))

    def temporary_folders(self) -> set[str]:
        return {folder for folder in self.made if not os.path.lexists(folder)}


def lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(os.sep)[0]
