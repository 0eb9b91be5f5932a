"""Taking a key as if nothing had moved between devices since an earlier one.

A move may put new tensors in the place of the old, so each is matched with the one at its place in the earlier graph.
"""

from collections.abc import Mapping

from oncemap.fingerprint.graph import Node

Placements = Mapping[Node, tuple[str, ...]]  # for each thing on a device, the members that a move changes


def undo(earlier_root: Node, root: Node, placements: Placements) -> None:
    """Change a graph that is not yet sealed."""
    pairs, seen = [(earlier_root, root)], {root}
    for earlier, node in pairs:
        if node in placements:
            _put_back(earlier, node, placements[node])
        for (earlier_label, earlier_child), (label, child) in zip(earlier.edges, node.edges, strict=False):
            if label == earlier_label and child not in seen and not child.digest:
                seen.add(child)
                pairs.append((earlier_child, child))


def _put_back(earlier: Node, node: Node, members: tuple[str, ...]) -> None:
    if node.kind == earlier.kind and _other_facts(node, members) == _other_facts(earlier, members):
        kept = {label: child for label, child in node.edges if label.removeprefix(".") not in members}
        node.facts, node.notes = earlier.facts, earlier.notes
        node.edges = [(label, kept.get(label, child)) for label, child in earlier.edges]


def _other_facts(node: Node, members: tuple[str, ...]) -> str:
    """A member's fact is its name, alone or with a short value. As text, 1 is not 1.0."""
    return repr([fact for fact in node.facts if (fact[0] if type(fact) is tuple else fact) not in members])
