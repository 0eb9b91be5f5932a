"""Fills, and those that steps in this process have made. A later key counts such a slot as empty, if it may."""

from collections.abc import Iterable

from oncemap.fingerprint.code.devices import is_numbered
from oncemap.fingerprint.graph import Node, digest_of, seal
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.rules import values
from oncemap.fingerprint.slots.tables import Fill, Slot, SlotId, by_id
from oncemap.fingerprint.walk import Walk

FILLS: dict[SlotId, Fill] = {}
_MOST = 1000
_RANK_DIGITS = 3


def remember(fills: Iterable[Fill]) -> None:
    FILLS.update(by_id(fills))
    for slot_id in list(FILLS)[:-_MOST]:
        FILLS.pop(slot_id, None)


def _walked(value: object, fills: Iterable[Fill] = ()) -> Walk:
    """What has no key, such as a model in native code, is passed over."""
    walk = Walk(lenient=True, fills=by_id(fills))
    seal(walk.run(values.whole, [value]))
    return walk


def digested(value: object, fills: Iterable[Fill] = ()) -> str:
    return _walked(value, fills).root.digest.hex()


def _weights(root: Node) -> str:
    """A digest of a value's bulk data. If it has none, it is of all in it that could not be a rank or a device."""
    nodes = [root]
    for node in nodes:
        nodes += {child for _, child in node.edges if child.parent is node}
    bulk = {node.digest for node in nodes if node.kind == "content"}
    return digest_of(sorted(bulk or {digest_of(_without_ranks(node.facts)) for node in nodes})).hex()


def _without_ranks(fact: object) -> object:
    if type(fact) is list or type(fact) is tuple:
        return [_without_ranks(part) for part in fact]
    if type(fact) is str:
        return 0 if is_numbered(fact) or (fact.isdigit() and len(fact) <= _RANK_DIGITS) else fact
    return 0 if type(fact) is int and 0 <= fact < 10**_RANK_DIGITS else fact


def as_fills(slots: list[Slot], reach: Reach, recipe: Recipe) -> list[Fill]:
    """Those of some filled slots that are not state. A generator is, whether or not it can be seen into."""
    from oncemap.fingerprint.slots.cold import follows_rank
    from oncemap.fingerprint.slots.proof import proven

    likely = proven(slots, reach, recipe, [])  # only these are worth digesting
    slots = [slot for slot in slots if slot.id in likely]
    contents = {slot.id: _walked(slot.value) for slot in slots}
    moving = {slot_id for slot_id, walk in contents.items() if walk.reach.met_live_value or walk.reach.generators}
    methods = [method for walk in contents.values() for method in walk.reach.functions]
    bases = proven([slot for slot in slots if slot.id not in moving], reach, recipe, methods)
    fills = [Fill(slot.id, slot.empty, contents[slot.id].root.digest.hex(), "") for slot in slots if slot.id in bases]
    by_rank = [slot_id for slot_id, basis in bases.items() if follows_rank(basis) or reach.ranks]
    weights = {slot_id: _weights(contents[slot_id].root) for slot_id in by_rank}
    return [fill._replace(basis=digested(bases[fill.id], fills), weights=weights.get(fill.id, "")) for fill in fills]


def slot_of(fill: Fill, reach: Reach) -> Slot:
    return Slot(reach.tables[fill.id[0]], fill.id[1], fill.empty)


def standing(reach: Reach, recipe: Recipe) -> list[Fill]:
    """Those of the fills that a walk met which its function would make just so."""
    if not reach.fills:
        return []
    again = by_id(as_fills([slot_of(fill, reach) for fill in reach.fills], reach, recipe))
    return [fill for fill in reach.fills if fill.id in again and again[fill.id][:4] == fill[:4]]
