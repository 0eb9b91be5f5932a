"""Fills, and those that steps in this process have made. A later key counts such a slot as empty, if it may."""

from collections.abc import Iterable

from oncemap.fingerprint.graph import seal
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.rules import values
from oncemap.fingerprint.slots.tables import Fill, Slot, SlotId, by_id
from oncemap.fingerprint.walk import Walk

FILLS: dict[SlotId, Fill] = {}
_MOST = 1000


def remember(fills: Iterable[Fill]) -> None:
    FILLS.update(by_id(fills))
    for slot_id in list(FILLS)[:-_MOST]:
        FILLS.pop(slot_id, None)


def digested(value: object, fills: Iterable[Fill] = ()) -> tuple[str, Reach]:
    """What has no key, such as a model in native code, is passed over."""
    walk = Walk(lenient=True, fills=by_id(fills))
    seal(walk.run(values.whole, [value]))
    return walk.root.digest.hex(), walk.reach


def as_fills(slots: list[Slot], reach: Reach, recipe: Recipe) -> list[Fill]:
    """Those of some filled slots that are not state. A generator is, whether or not it can be seen into."""
    from oncemap.fingerprint.slots.proof import proven

    likely = proven(slots, reach, recipe, [])  # only these are worth digesting
    slots = [slot for slot in slots if slot.id in likely]
    contents = {slot.id: digested(slot.value) for slot in slots}
    moving = {slot_id for slot_id, (_, inside) in contents.items() if inside.met_live_value or inside.generators}
    methods = [method for _, inside in contents.values() for method in inside.functions]
    bases = proven([slot for slot in slots if slot.id not in moving], reach, recipe, methods)
    fills = [Fill(slot.id, slot.empty, contents[slot.id][0], "") for slot in slots if slot.id in bases]
    return [fill._replace(basis=digested(bases[fill.id], fills)[0]) for fill in fills]


def slot_of(fill: Fill, reach: Reach) -> Slot:
    return Slot(reach.tables[fill.id[0]], fill.id[1], fill.empty)


def standing(reach: Reach, recipe: Recipe) -> list[Fill]:
    """Those of the fills that a walk met which its function would make just so."""
    if not reach.fills:
        return []
    again = by_id(as_fills([slot_of(fill, reach) for fill in reach.fills], reach, recipe))
    return [fill for fill in reach.fills if fill.id in again and again[fill.id][:4] == fill[:4]]
