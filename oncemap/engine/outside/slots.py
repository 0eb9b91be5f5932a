"""The slots that a step's calls fill, such as a model that is loaded on first use.

Every call counts what was read for a fill. It also counts the value, since one that was sampled or stamped differs
from process to process, and calls that saw two values are not those of one loop.
"""

from typing import TYPE_CHECKING, Any

from oncemap.fingerprint import Reach, Recipe
from oncemap.fingerprint.slots import remembered
from oncemap.fingerprint.slots.tables import Fill, Slot, SlotId, filled_since
from oncemap.inputs.input import Input

if TYPE_CHECKING:
    from oncemap.inputs.watch.watch import Watch


class Slots:
    def __init__(self, reach: Reach, recipe: Recipe) -> None:
        self._reach, self._recipe = reach, recipe
        self.fills = list(reach.fills)
        self._before: dict[int, dict[Any, Any]] | None = None  # what each table held
        self._examined: set[SlotId] = {fill.id for fill in self.fills}
        self._unreported: list[Fill] = []
        self._reported: list[Input] = []
        self._digests = {seen.path: seen.state for seen in map(self._as_input, self.fills)}
        self._expected: dict[str, str] = {}
        self.inherited = [*map(self._as_input, self.fills), *(seen for fill in self.fills for seen in fill.inputs)]

    def begin(self) -> None:
        """Call it before the first call."""
        if self._before is None:
            self._before = {identity: table.contents() for identity, table in self._reach.tables.items()}

    def _newly_filled(self) -> list[Slot]:
        tables = self._reach.tables
        found = (slot for at, before in (self._before or {}).items() for slot in filled_since(before, tables[at]))
        return [slot for slot in found if slot.id not in self._examined]

    def may_have_fills(self) -> bool:
        return bool(self._newly_filled())

    def find_fills(self) -> bool:
        """Say whether any more slots have been filled in a way that is not state."""
        new = self._newly_filled()
        self._examined.update(slot.id for slot in new)
        known = [remembered.slot_of(fill, self._reach) for fill in self.fills]
        found = remembered.as_fills([*known, *new], self._reach, self._recipe) if new else []
        added = [fill for fill in found if any(fill.id == slot.id for slot in new)]
        self.fills += added
        self._unreported += added
        return bool(added)

    def drop_changed(self) -> None:
        """A value that has changed since its slot was filled is state like any other."""
        slots = [remembered.slot_of(fill, self._reach) for fill in self.fills]
        digests = [remembered.digested(slot.value) for slot in slots]
        self.fills = [fill for fill, digest in zip(self.fills, digests, strict=True) if digest == fill.digest]

    @property
    def has_news(self) -> bool:
        return bool(self._unreported)

    def shared_inputs(self, watch: "Watch") -> list[Input]:
        """What counts for every call and has not been given before, with all that the latest fills may have read."""
        fills, self._unreported = self._unreported, []
        if fills:
            watch.share_all(())
        watch.forget_unshared(may_be_kept=self.may_have_fills)
        shared = watch.new_shared_inputs()
        self._reported += [seen for seen in shared if seen.aspect != "left"]
        remembered.remember(fill._replace(inputs=tuple(self._reported)) for fill in fills)
        return [*shared, *map(self._as_input, fills)]

    def _as_input(self, fill: Fill) -> Input:
        """It is named by its table's place in the key. A dict's key may be a secret."""
        table = self._reach.tables[fill.id[0]]
        name = f"entry {remembered.digested(fill.id[1])[:6]}" if table.is_dict else fill.id[1]
        return Input("slot", f"{name} #{list(self._reach.tables).index(fill.id[0])}", fill.weights or fill.digest)

    def expected(self, seen: Input) -> str:
        """What a slot holds. Until it is filled, that is taken from the first stored call that tells."""
        return self._digests.get(seen.path) or self._expected.setdefault(seen.path, seen.state)

    def agrees(self, seen: Input) -> bool:
        """Take note of what a slot was filled with, and say whether every process has filled it so."""
        return self._digests.setdefault(seen.path, seen.state) == seen.state

    def forget_workers(self) -> None:
        self._digests = {seen.path: seen.state for seen in map(self._as_input, self.fills)}
