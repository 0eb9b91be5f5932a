"""A step whose results come with inputs, and are reused only while those hold.

One key may have several results, for several states of its inputs. The newest is the entry that the key names, and
lists the others.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from xxhash import xxh3_128_hexdigest

from oncemap._errors import CacheError
from oncemap.cache import Manifest, Reason, Record, Ref, entries, inputs
from oncemap.engine.outside.checker import Checker
from oncemap.engine.outside.draws import ANY_START, UNSEEDED
from oncemap.engine.step import Step
from oncemap.fingerprint import Key
from oncemap.inputs.input import Input
from oncemap.inputs.watch import listeners

_EARLIER = 7
_LEAST_IN_OBJECT = 128  # listing a cache reads every record, so those stay short
_told_of: set[tuple[str, str]] = set()  # each step's name, with a variable that its hits do not fill


class Unusable(CacheError):
    """A stored result is sound, but not for this caller. The text says why."""


class CheckedStep(Step):
    key: Key
    checker: Checker
    inputs: list[Input]  # of its result
    is_for_later_releases = False  # whether its result may be in a form that release 0.1.0 cannot read
    _lacking: str | None = None  # the entry that was last looked for, if it was not there

    @abstractmethod
    def load(self, record: Record) -> None:
        """Take an entry's result, or raise CacheError."""

    def recall(self) -> bool:
        self.checker.forget_files()
        return self.recall_from(self.entry)

    def recall_from(self, entry: str, more_inputs: Iterable[Input] = ()) -> bool:
        problems = []
        for name, record in self._candidates(entry):
            try:
                stored = inputs.load(self.store, record.get("inputs", []))
                change, current = self.checker.check(stored)
                if change is None:
                    self.load(record)
            except Unusable as error:
                change = str(error)
            except CacheError:
                change = "its stored result was removed or damaged"
            if change is None:
                self._renew(name, record, current if current != stored else None)
                self.reuse([*current, *more_inputs], record.get("fills", ()))
                return True
            problems.append(change)
        self.reason = Reason(problems[0]) if problems else self.reason
        return False

    def _candidates(self, entry: str) -> Iterator[tuple[str, Record]]:
        name, newest = entries.newest(self.store, entry)
        self._lacking = entry if newest is None else None
        if newest is None:
            return
        yield name, newest
        starts = [(path, self.checker.draws.start_of(path)) for path in newest.get("generators", ())]
        others = [entries.variant(entry, starts)] if starts else []
        for other in (*others, *newest.get("earlier", ())):
            if record := self.store.entries.read(other):
                yield other, record

    def _renew(self, name: str, record: Record, restamped: list[Input] | None) -> None:
        """Mark an entry as used. If files had to be read to check it, note their new stamps for the next time."""
        if restamped is None or self.mode.access != "write" or "roots" not in record["inputs"]:
            return self.store.entries.touch(name)
        with suppress(CacheError):
            saved, outdated = inputs.save(self.store, restamped, _LEAST_IN_OBJECT), inputs.refs_of(record["inputs"])
            objects = [ref for ref in record["objects"] if Ref(*ref) not in outdated] + inputs.refs_of(saved)
            self.store.entries.write(name, record | {"inputs": saved, "objects": objects})
        return None

    def reuse(self, used: list[Input], filled: Iterable[str] = ()) -> None:
        """Do what the calls that are not being made would have done, as far as that can be done."""
        self.inputs = used
        if any(seen.aspect == "generator" and seen.note for seen in used):
            self.checker.draws.move_on(used)
        self.pass_on()
        self.tell_of_skipped(filled)

    def pass_on(self, only_to_enclosing: bool = False) -> None:
        """A step that this one may be serving has its inputs too."""
        if listeners.open_watches:
            from oncemap.inputs.watch.uses import pass_on

            used = (seen for seen in self.inputs if _counts_outside(seen))
            pass_on(used, listeners.enclosing() if only_to_enclosing else None)

    def tell_of_skipped(self, filled: Iterable[str] = ()) -> None:
        names = [name for name in dict.fromkeys([*filled, *self.key._reach.filled]) if name]
        if untold := [name for name in names if (self.name, name) not in _told_of]:
            _told_of.update((self.name, name) for name in untold)
            self.report.say(f"reused calls do not update {', '.join(untold)}. To keep such values, return them.")

    def remember_with_inputs(self, entry: str, manifest: Manifest | None, refs: list[Ref], **detail: Any) -> None:
        seeded = [
            seen for seen in self.inputs if seen.aspect == "generator" and seen.state not in (UNSEEDED, ANY_START)
        ]
        # A result that drew from seeded generators is found again by their starts, however many there are.
        state = entries.variant(entry, sorted(seen[1:3] for seen in seeded) or _states(self.inputs))
        is_first = entry == self._lacking and not self.inputs  # then no other result has to be kept beside it
        name, newest = (entry, None) if is_first else entries.newest(self.store, entry)
        earlier = self._set_aside(newest, state) if newest else []
        generators = sorted({seen.path for seen in seeded}) or (newest or {}).get("generators", [])
        saved: Any = inputs.save(self.store, self.inputs, _LEAST_IN_OBJECT) if self.inputs else []
        detail |= {
            "inputs": saved,
            "state": state,
            "earlier": earlier,
            "generators": generators,
            "is_seeded": bool(seeded),
        }
        new_name = entries.watched(entry) if self.inputs or earlier or self.is_for_later_releases else entry
        self.remember(new_name, manifest, [*refs, *(inputs.refs_of(saved) if saved else ())], **detail)
        if newest and name != new_name:
            self.store.entries.delete(name)

    def _set_aside(self, newest: Record, state: str) -> list[str]:
        """Move the newest result to the name of its own state, and give the names of the earlier ones."""
        earlier = [name for name in newest.get("earlier", ()) if name != state] if self.mode.reuses else []
        if not newest.get("inputs") or newest["state"] == state or not (self.mode.reuses or newest.get("is_seeded")):
            return earlier
        self.store.entries.write(newest["state"], newest | {"earlier": []})
        return earlier if newest.get("is_seeded") else list(dict.fromkeys([newest["state"], *earlier]))[:_EARLIER]


def _counts_outside(seen: Input) -> bool:
    """An enclosing step sees for itself how a seeded generator moves, and what a slot is filled with."""
    return seen.state == UNSEEDED if seen.aspect == "generator" else seen.aspect != "slot"


def _states(used: list[Input]) -> str:
    """A digest that does not depend on their order."""
    text = "\n".join(sorted([f"{seen.state} {seen.aspect} {seen.path}" for seen in used]))
    return xxh3_128_hexdigest(text.encode(errors="surrogateescape"))
