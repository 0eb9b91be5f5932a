"""Which files a running step depends on: each as it was when first seen, less those that the step made itself."""

import os
from collections.abc import Iterable, Iterator

from oncemap.inputs.input import ABSENT, Aspect, Input, first_change, look
from oncemap.inputs.names import is_url, public


class Watch:
    """Any thread may report to it. Paths are compared in their absolute form, and kept as they were spelt."""

    def __init__(self, cache_folder: str, keyed: Iterable[Input] = ()) -> None:
        self._keyed = set(keyed)  # the step's key answers for these
        self.cache_folder = os.path.join(cache_folder, "")
        self.problem: str | None = None  # why no list of inputs can describe this run
        self._cwd = _cwd()
        self._seen: dict[tuple[Aspect, str], Input] = {}
        self._asked: set[str] = set()  # paths that the step tested itself, rather than a library on its way to a write
        self._own: set[str] = set()  # files that hold only what the step put there
        self._cleared: set[str] = set()  # and folders
        self._made: set[str] = set()  # folders that it created
        self._appended: set[str] = set()

    def saw(self, aspect: Aspect, path: str, *, asked: bool = True, known: Input | None = None) -> None:
        full = self._full(path)
        if aspect != "cwd" and not is_url(path):
            if self.wrote(full) or os.path.join(full, "").startswith(self.cache_folder):
                return
            path = path if _cwd() == self._cwd else full
        # A folder among its own files is one that a native writer put more files in.
        added = full in self._appended or (full in self._own and self._made.isdisjoint(_lineage(full)))
        if added and aspect not in ("kind", "cwd"):
            self.problem = f"it read {path} after adding to it"
        if asked:
            self._asked.add(full)
        if (aspect, path) not in self._seen:
            self._seen.setdefault((aspect, path), known or look(aspect, path))

    def saw_url(self, url: str, has_options: bool) -> None:
        if has_options or public(url) != url:
            self.problem = f"it read {public(url)} with credentials or options, which are not stored to check it with"
        else:
            self.saw("url", url)

    def replaced(self, path: str) -> None:
        """The step is about to overwrite or remove a file."""
        self._own.add(self._full(path))

    def created(self, path: str) -> None:
        """The same, but only if there is none yet."""
        if os.path.lexists(path):
            self.saw("kind", path)
        else:
            self.replaced(path)

    def cleared(self, path: str) -> None:
        """The step is about to remove a folder, or to rename something to this name."""
        self._cleared.add(self._full(path))

    def appended(self, path: str) -> None:
        if self._made.isdisjoint(_lineage(full := self._full(path))):
            self._appended.add(full)

    def made_folder(self, path: str) -> None:
        if not os.path.lexists(path):
            self._made.add(self._full(path))

    def wrote(self, path: str) -> bool:
        full = self._full(path)
        return (full in self._own and not os.path.isdir(full)) or not self._cleared.isdisjoint(_lineage(full))

    def knows(self, path: str) -> bool:
        """Whether a file is one that the step made, or one whose content is recorded."""
        read = (self._full(seen) for aspect, seen in list(self._seen) if aspect == "content")
        return self.wrote(path) or self._full(path) in self._made or self._full(path) in read

    def add_known(self, inputs: Iterable[Input]) -> None:
        """Count the inputs of work that was done for the step, here or earlier."""
        for known in inputs:
            if public(known.path) == known.path:
                self.saw(known.aspect, known.path, known=known)
            elif known not in self._keyed:
                self.saw_url(known.path, has_options=False)

    def add_given(self, given: Iterable[Input], folders: Iterable[str]) -> None:
        """Count what the arguments name, which native code may have read unseen, unless it was there to be written."""
        written = self._written()
        for known in given:
            if written.isdisjoint(_lineage(self._full(known.path))):
                self._seen.setdefault((known.aspect, known.path), known)
        for folder in folders:
            inside = os.path.join(self._full(folder), "")
            seen = [each for each in list(self._seen.values()) if self._full(each.path).startswith(inside)]
            used = [*written, *(self._full(each.path) for each in seen if each.aspect in ("content", "tree"))]
            if not any(os.path.join(path, "").startswith(inside) for path in (*used, self._cwd, self.cache_folder)):
                self._seen["tree", folder] = look("tree", folder)
            for each in seen:  # a library tests for a file before its native code reads it
                is_unwritten = written.isdisjoint(_lineage(self._full(each.path)))
                if (each.aspect, each.state) == ("kind", "file") and is_unwritten:
                    self.saw("content", each.path)

    def add_returned(self, paths: Iterable[str]) -> None:
        """Count what a result names, as the step left it: the result is of no use once that is gone."""
        filled = {folder for written in self._written() for folder in _lineage(written)}
        filled -= {*_lineage(self._cwd), *_lineage(self.cache_folder)}  # these hold much else
        for path in paths:
            if os.path.isfile(path) or (os.path.isdir(path) and self._full(path) in filled):
                known = look("content" if os.path.isfile(path) else "tree", path)
                self._seen.setdefault((known.aspect, path), known)

    def finish(self) -> list[Input]:
        """The inputs. If one is no longer as it was seen, that is a ``problem``."""
        temporary = {folder for folder in self._made if not os.path.lexists(folder)}
        written = self._written()
        inputs = []
        for seen in list(self._seen.values()):
            full = self._full(seen.path)
            on_the_way = seen.aspect == "kind" and full in written and full not in self._asked
            if not on_the_way and temporary.isdisjoint(_lineage(full)):
                inputs.append(seen)
        if not self.problem and (change := first_change(inputs)):
            self.problem = f"{change} while it ran"
        read = {seen.path for seen in inputs if seen.aspect == "content" and seen.state != ABSENT}
        return [seen for seen in inputs if seen.aspect != "kind" or seen.path not in read]

    def _written(self) -> set[str]:
        return self._own | self._cleared | self._made | self._appended

    def _full(self, path: str) -> str:
        return os.path.normpath(path if os.path.isabs(path) else os.path.join(_cwd(), path))


def _cwd() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # it was removed, which a step that names its files in full does not mind
        return ""


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(os.sep)[0]
