"""The graph that a walk builds, and its digests. Time is linear in its size, shared and cyclic parts included."""

import marshal
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_128_digest

from oncemap.fingerprint.scope import Scope


class Node:
    """One thing in a key. Its `kind`, its `facts` and its children in order make its digest. The rest is for show."""

    __slots__ = (
        *("digest", "edges", "facts", "kind", "label", "low", "name", "notes", "own", "parent", "reductions"),
        *("scope", "text"),
    )

    def __init__(self, parent: "Node | None", label: str, name: str | None, scope: Scope) -> None:
        self.parent, self.label, self.name, self.scope = parent, label, name, scope
        self.kind = self.text = ""
        self.facts: list[Any] = []  # plain values only: what marshal takes, less sets
        self.edges: list[tuple[str, Node]] = []
        self.notes: list[tuple[str, Any]] = []  # labelled scalars that are shown, and are in `facts` if they count
        self.own = self.digest = b""
        self.low = 0
        self.reductions: int = parent.reductions if parent else 0  # how many of the user's reducers led here

    def say(self, kind: str, *facts: object, text: str | None = None) -> None:
        self.kind, self.text = kind, kind if text is None else text
        self.facts += facts

    def lineage(self) -> "list[Node]":
        """The nodes from the root down to this one."""
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]


def digest_of(value: Any) -> bytes:
    # Marshal's second format is typed and framed, and unlike later ones says nothing of identity or interning.
    return xxh3_128_digest(marshal.dumps(value, 2))


def seal(root: Node) -> None:
    """Give every node its digest, children first. This is Tarjan's algorithm, without recursion."""
    root.low = count = 1
    open_nodes = [root]
    path: list[tuple[Node, int, Iterator[tuple[str, Node]]]] = [(root, 1, iter(root.edges))]
    while path:
        node, number, edges = path[-1]
        for _, child in edges:
            if not child.low:
                child.low = count = count + 1
                open_nodes.append(child)
                path.append((child, count, iter(child.edges)))
                break
            if not child.digest:
                node.low = min(node.low, child.low)
        else:
            path.pop()
            node.own = digest_of((node.kind, node.facts))
            if node.low < number:
                path[-1][0].low = min(path[-1][0].low, node.low)
                continue
            group = [open_nodes.pop()]
            while group[-1] is not node:
                group.append(open_nodes.pop())
            if len(group) == 1:
                node.digest = _combine(node, [child.digest for _, child in node.edges])
            else:
                _seal_cycle(group[::-1])


def _combine(node: Node, children: list[bytes]) -> bytes:
    if len(children) == 1 and not node.kind and not node.facts:
        return children[0] or node.own  # a node that only hands over to another adds nothing
    return digest_of((node.own, sorted(children) if node.kind == "set" else children)) if children else node.own


def _seal_cycle(group: list[Node]) -> None:
    """Number the nodes of a cycle from one chosen by content, so that where the walk entered does not count."""
    colours = dict.fromkeys(group, b"")
    for _ in range(4):
        colours = {node: _combine(node, [child.digest or colours[child] for _, child in node.edges]) for node in group}
        if len(set(colours.values())) == len(group):
            break
    order = [min(group, key=lambda node: (not node.kind, colours[node]))]
    numbers = {order[0]: 0}
    rows = []
    for node in order:
        children = [child for _, child in node.edges]
        if node.kind == "set":
            children.sort(key=lambda child: child.digest or colours[child])
        for child in children:
            if not child.digest and child not in numbers:
                numbers[child] = len(order)
                order.append(child)
        rows.append((node.own, [child.digest or numbers[child] for child in children]))
    whole = digest_of(rows)
    for node, number in numbers.items():
        node.digest = digest_of((whole, number))
