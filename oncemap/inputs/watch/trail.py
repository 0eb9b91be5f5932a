"""The files that one call depends on: each as it was when first seen, less those that the call made itself."""

import os
from collections.abc import Iterable
from typing import Literal

from oncemap._lazy import lazy
from oncemap.inputs.input import ABSENT, UNKNOWN, Aspect, Input, look
from oncemap.inputs.local import digest_if_stamped, glance
from oncemap.inputs.names import is_url
from oncemap.inputs.watch import loaders
from oncemap.inputs.watch.folders import Folders
from oncemap.inputs.watch.loaders import Keepers
from oncemap.inputs.watch.writes import Writes, lineage

_UNREAD = ""  # the state of a file whose stamp has been taken, and whose digest will be
_Name = tuple[Aspect, str]
Naming = Literal["not opened", "needed", "needless"]


class Trail:
    """Any thread may report to it. Paths are compared in their absolute form, and kept as they were spelt.

    A use that is not ``certain`` may be only a step on the way to a write, as when a library tests its target first.
    """

    is_finished = has_read_scratch = False
    _has_written = False

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._seen: dict[_Name, Input] = {}
        self._certain: set[_Name] = set()
        self._handed: list[tuple[Input, Keepers]] = []  # to native code, which is yet to read or write them
        self._given_folders: list[str] = []
        self.named: dict[str, Naming] = {}  # the files whose names were given to a library
        self.keepers: dict[_Name, Keepers] = {}  # for the inputs that may outlast this call

    @lazy
    def writes(self) -> Writes:
        self._has_written = True
        return Writes()

    def saw(
        self, aspect: Aspect, path: str, keepers: Keepers = (), *, certain: bool = True, known: Input | None = None
    ) -> None:
        if not is_url(path):
            full = self._folders.full(path)
            if (full + os.sep).startswith(self._folders.cache):
                return
            if self._has_written and self.writes.is_own(full):
                self.has_read_scratch |= aspect == "content" and self.writes.is_scratch(full)
                return
            path = self._folders.spelling(path)
            if self._has_written and aspect != "kind" and self.writes.was_added_to(full) and certain:
                self._seen[aspect, path] = Input(aspect, path, UNKNOWN, f"it read {path} after adding to it")
        elif self._has_written and path in self.writes.replaced:
            return
        name = aspect, path
        if self._folders.spool:
            self._folders.spool.add(aspect, path)
        if certain:
            self._certain.add(name)
        if name not in self._seen:
            stamp = glance(path) if aspect == "content" and known is None else ""
            self._seen.setdefault(name, Input(aspect, path, _UNREAD, stamp) if stamp else known or look(aspect, path))
        if keepers:
            self._keep(name, keepers, is_read=certain or known is not None)

    def _keep(self, name: _Name, keepers: Keepers, is_read: bool) -> None:
        """Another thread may use what a loader has read before this call ends, so that is made known at once."""
        self.keepers[name] = (*self.keepers.get(name, ()), *keepers)
        if self._seen[name].state == _UNREAD:
            self._seen[name] = _confirmed(self._seen[name])
        if is_read and self._seen[name].state != ABSENT:
            loaders.remember(keepers, self._seen[name], name[1] if is_url(name[1]) else self._folders.full(name[1]))

    def read_so_far(self) -> list[Input]:
        return [_confirmed(seen) for name, seen in list(self._seen.items()) if name in self._certain]

    def has_any(self) -> bool:
        return bool(self._seen or self._handed)

    def has_seen(self, path: str) -> bool:
        return ("content", path) in self._seen

    def plain_read(self, path: str) -> Input | None:
        """A file that was read, if nothing may keep it and no other use had to be known to tell that."""
        is_plain = ("content", path) not in self.keepers and not self.needed_naming(path)
        return self._seen.get(("content", path)) if is_plain else None

    def has_read(self, path: str) -> bool:
        return ("content", path) in self._certain

    def name(self, path: str, keepers: Keepers) -> None:
        """A library has been given a file's name. It may have the content from an earlier call, or read it unseen."""
        is_there = os.path.isfile(path)
        self.named.setdefault(self._folders.full(path), "not opened" if is_there else "needless")
        if is_there:
            self.saw("content", path, keepers, certain=False)

    def follow_naming(self, path: str, *, is_needed: bool, is_opened: bool) -> bool:
        """Say whether a file that a library is using was named to it, and note what the naming was good for."""
        naming = self.named.get(full := self._folders.full(path))
        if naming and naming != "needed" and (is_needed or is_opened):
            self.named[full] = "needed" if is_needed else "needless"
        return naming is not None

    def needed_naming(self, path: str) -> bool:
        """Whether a file's use would have gone unseen, or counted for all calls, had its naming not been seen."""
        return self.named.get(self._folders.full(path), "needless") != "needless"

    def wrote(self, path: str) -> bool:
        return self.writes.is_own(self._folders.full(path))

    def knows(self, path: str) -> bool:
        """Whether a file is one that the call made, or one whose content is recorded."""
        full = self._folders.full(path)
        read = (self._folders.full(seen) for aspect, seen in list(self._seen) if aspect == "content")
        return self.wrote(path) or full in self.writes.made or full in read

    def replaced(self, path: str, *, is_asked_for: bool = True, whole_folder: bool = False) -> None:
        """The call is about to overwrite or remove something. What a library writes unasked is its own affair."""
        full = path if is_url(path) else self._folders.full(path)
        for name, seen in list(self._seen.items()) if os.path.lexists(full) else ():
            if seen.state == _UNREAD and self._folders.full(seen.path) == full:  # this is the last chance
                self._seen[name] = _confirmed(seen)
        (self.writes.cleared if whole_folder else self.writes.replaced).add(full)
        is_folder_written_in = not whole_folder and os.path.isdir(full)  # as a temporary file is opened by its folder
        if is_asked_for and not is_folder_written_in and not full.startswith(self._folders.cache):
            self.writes.left[full] = self._folders.spelling(path)

    def appended(self, path: str) -> None:
        if not self.writes.is_in_new_folder(full := self._folders.full(path)):
            self.writes.appended.add(full)

    def made_folder(self, path: str) -> None:
        if not os.path.lexists(path):
            self.writes.made.add(self._folders.full(path))

    def made_unique(self, path: str) -> None:
        self.writes.unique.append(self._folders.full(path))

    def handed(self, path: str, keepers: Keepers) -> None:
        """Native code has been given a path. What it does with it shows once it returns: see ``settle``."""
        if os.path.isdir(path):
            self._given_folders.append(path)
        else:
            self._handed.append((look("content", path), keepers))

    def settle(self) -> None:
        """Native code has returned. A file that it changed is one that it wrote, and any other one that it read."""
        handed, self._handed = self._handed, []
        for before, keepers in handed:
            if before.change(look("content", before.path, before)):
                self.replaced(before.path, is_asked_for=not keepers)
            else:
                self.saw("content", before.path, keepers, certain=False, known=before)

    def add_given(self, files: Iterable[Input], folders: Iterable[str]) -> None:
        """Count what the arguments name, which native code may have read unseen, unless it was there to be written."""
        written = self.writes.all()
        for known in files:
            if written.isdisjoint(lineage(known.path if is_url(known.path) else self._folders.full(known.path))):
                self._seen.setdefault((known.aspect, known.path), known)
        self._given_folders += folders

    def add_returned(self, paths: Iterable[str]) -> None:
        """Count what a result names, as the step left it: the result is of no use once that is gone."""
        filled = {folder for written in self.writes.all() for folder in lineage(written)}
        for path in paths:
            full = self._folders.full(path)
            is_filled_folder = full in filled and os.path.isdir(path) and not self._folders.hold_much_else(full)
            if (os.path.isfile(path) or is_filled_folder) and not self.has_seen(path):
                self.writes.left[full] = path

    def finish(self) -> list[Input]:
        """The inputs. One that is no longer as it was seen has an unknown state."""
        if self._handed:
            self.settle()
        self._note_unseen_writes()
        trees = [self._folders.tree(folder) for folder in dict.fromkeys(self._given_folders) if self._is_unseen(folder)]
        self.is_finished = True
        seen = list(self._seen.values())
        if len(seen) > 1:
            read = {each.path for each in seen if each.aspect == "content"}
            seen = [each for each in seen if not self._adds_nothing(each, read)]
        if not self._has_written:
            return [*map(_confirmed, seen), *trees]
        return [*map(_confirmed, self._not_own(seen)), *trees, *self._left()]

    def _note_unseen_writes(self) -> None:
        """Native code may create a file some time after it was given the name."""
        for name, seen in list(self._seen.items()):
            was_only_named = (seen.aspect, seen.state) == ("content", ABSENT) and name not in self._certain
            if was_only_named and os.path.lexists(seen.path) and not self.wrote(seen.path):
                self.replaced(seen.path)

    def _adds_nothing(self, seen: Input, read: set[str]) -> bool:
        """A test of a file adds nothing to its content, unless the two disagree."""
        if seen.aspect != "kind" or seen.path not in read:
            return False
        return (seen.state == ABSENT) == (self._seen["content", seen.path].state == ABSENT)

    def _is_unseen(self, folder: str) -> bool:
        """A folder that was handed over counts in whole, unless the call is seen to use files in it."""
        full = self._folders.full(folder)
        read = (self._folders.full(path) for aspect, path in list(self._seen) if aspect in ("content", "tree"))
        is_seen_in_use = any((path + os.sep).startswith(full + os.sep) for path in (*self.writes.all(), *read))
        return not is_seen_in_use and not self._folders.hold_much_else(full)

    def _not_own(self, seen: list[Input]) -> Iterable[Input]:
        temporary, written = self.writes.temporary_folders(), self.writes.all()
        for each in seen:
            full = each.path if is_url(each.path) else self._folders.full(each.path)
            was_on_the_way = full in written and (each.aspect, each.path) not in self._certain
            if not was_on_the_way and temporary.isdisjoint(lineage(full)):
                yield each

    def _left(self) -> Iterable[Input]:
        left = (look("url" if is_url(path) else "left", path) for path in self.writes.left.values())
        return (each for each in left if each.state not in (ABSENT, "special"))


def _confirmed(seen: Input) -> Input:
    if seen.state == _UNREAD:
        digest = digest_if_stamped(seen.path, seen.note)
        return Input("content", seen.path, *digest) if digest else seen.in_doubt(f"{seen.path} changed while it ran")
    if seen.state == UNKNOWN:
        return seen
    now = look(seen.aspect, seen.path, seen)
    change = seen.change(now)
    return seen.in_doubt(f"{change} while it ran") if change and now.state != UNKNOWN else now
