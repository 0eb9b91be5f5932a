"""A step that runs the user's code as a whole, and is watched for the files that it uses.

Its key may have several results, one for each state of those files. The entry that the key names is the newest, and
lists the others.
"""

import json
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import CacheError, OncemapError, warn
from oncemap.cache import Home, Manifest, Reason, Record, Ref, entries
from oncemap.engine.drift import Drift, drift_since
from oncemap.engine.packing.packer import VERSION, as_buffer, as_table
from oncemap.engine.packing.plain import Unstorable
from oncemap.engine.step import Step, stale_error
from oncemap.fingerprint import Change, Key, Recipe, key, recipe_key
from oncemap.inputs import listeners, stamps
from oncemap.inputs.input import Input, first_change
from oncemap.inputs.watch import Watch

_EARLIER = 7
_IN_RECORD = 100  # more inputs than this go in an object, since listing a cache reads every record


class WatchedStep(Step):
    key: Key
    seconds = 0.0  # what the work took, now or when it was stored
    warns_of_needless_ignore = True

    def __init__(self, home: Home, name: str) -> None:
        super().__init__(home, name)
        self._outer = listeners.enclosing()

    @abstractmethod
    def recipe(self) -> Recipe: ...

    @abstractmethod
    def load(self, record: Record) -> None:
        """Take an entry's result, or raise CacheError."""

    def take_key(self) -> None:
        self.key = recipe_key(self.recipe(), warn=self.warns_of_needless_ignore)
        self.entry = self._entry_of(self.key)
        self.watch = Watch(self.store.files.folder, self.key._inputs)
        self.watches = (*self._outer, self.watch)
        self._keys = [self.key]

    def _entry_of(self, key: Key) -> str:
        return digest_of(self.kind, VERSION, str(key))

    def recall(self) -> bool:
        problems = []
        for name, record in self._candidates():
            try:
                inputs = self._stored_inputs(record)
                with listeners.reporting_to(()):
                    change = first_change(inputs)
                if change is None:
                    self.load(record)
                    self.seconds = record["seconds"]
                    self.store.entries.touch(name)
                    listeners.pass_on(inputs)
                    return True
            except (CacheError, Unstorable):
                change = "its stored result was removed or damaged"
            problems.append(change)
        self.reason = Reason(problems[0]) if problems else self.reason
        return False

    def _candidates(self) -> Iterator[tuple[str, Record]]:
        if newest := entries.recall(self.store, self.entry):
            yield self.entry, newest
            yield from ((name, record) for name in newest["earlier"] if (record := self.store.entries.read(name)))

    def _stored_inputs(self, record: Record) -> list[Input]:
        listed = record["inputs"]
        if isinstance(listed, dict):
            listed = json.loads(bytes(as_buffer(self.store.get(Ref(*listed["object"])))))
        return [Input(*seen[:3]) for seen in listed]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Take the block for this step's work. The watch must be open."""
        with listeners.running(self.watch, self._outer), stamps.kept_by(self.stamps):
            yield

    def check_drift(self) -> bool:
        with listeners.reporting_to(()):
            self._inputs = self.watch.finish()
            try:
                drift = drift_since(self.key, self.recipe())
            except OncemapError as error:
                warn(f"{self.name} is not cached, since it has no key once it has run: {error}")
                return False
        if drift and not self.watch.problem:
            if drift.state:
                warn(
                    f"{self.name} is not cached, since it changed its arguments or its own state, which a hit would"
                    f" not do: {drift.state[0]}.\n  {_remedy(drift.state[0])}"
                )
                return False
            if self._is_accounted_for(drift):
                self._keys.append(drift.key)
            else:
                self.watch.problem = f"{drift} while it ran"
        if self.watch.problem:
            self.report.say(f"the result is not kept, since {self.watch.problem}")
        return not self.watch.problem

    def _is_accounted_for(self, drift: Drift) -> bool:
        """A key counts a file that the code may read, even one that it always writes first. Then both keys hold."""
        changed = [now for _, now in drift.files if now.aspect != "kind" or now.state != "folder"]
        # What is declared, or is a whole folder, is taken to be read unseen.
        return all(now.aspect != "tree" and self.watch.knows(now.path) for now in changed)

    def remember_with_inputs(self, manifest: Manifest | None, refs: list[Ref], **detail: Any) -> None:
        inputs = [seen[:3] for seen in self._inputs]
        detail |= {"inputs": inputs, "seconds": self.seconds}
        if len(inputs) > _IN_RECORD:
            ref = self.store.put(as_table(pa.py_buffer(json.dumps(inputs).encode())))
            refs, detail["inputs"] = [*refs, ref], {"object": ref}
        for each in self._keys:
            entry = self._entry_of(each)
            state = digest_of(entry, sorted(inputs))
            earlier = self._set_aside(entry, state)
            self.remember(entry, manifest, refs, key=str(each), state=state, earlier=earlier, **detail)

    def _set_aside(self, entry: str, state: str) -> list[str]:
        """Move the newest result to the name of its own state, and give the names of all the earlier ones."""
        newest = self.store.entries.read(entry)
        if newest is None or newest["state"] == state:
            return list(newest["earlier"]) if newest else []
        self.store.entries.write(newest["state"], newest | {"earlier": []})
        return list(dict.fromkeys([newest["state"], *newest["earlier"]]))[:_EARLIER]

    def counts(self) -> dict[str, float]:
        return {"calls": 1} if self.reason else {"calls_saved": 1, "seconds_saved": self.seconds}


def _remedy(change: Change) -> str:
    """Ignoring the data that a step was given would serve one input's result for every other."""
    if change.is_in_given_data:
        return "Make it work on a copy, as in:  df = df.copy()"
    return f'Work on a copy, or, if that cannot change the result:  ignore=["{change.variable}"]'


def require_same(name: str, stored: object, fresh: object) -> None:
    if changes := key(stored).diff(key(fresh)):
        raise stale_error(name, f": {changes[0]}")
