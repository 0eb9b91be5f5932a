"""A key, with the bounded and secret-free tree that explains it."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from oncemap._wording import escaped
from oncemap.fingerprint.graph import Node, digest_of
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.scope import parse

_MAX_ROWS = 1500
_MAX_CHILDREN = 200
_MAX_TEXT = 80
GENERATED = "function, generated"  # the text of a method that a library wrote, such as a dataclass's `__eq__`
_CALLABLES = ("function", "class")
_VALUES = "= "  # marks a text that is the whole value, so that a change can quote both sides

# A row is a node's digest, the digest of the node without its children, its text, and its children by label.
_Row = tuple[str, str, str, dict[str, int]]
_Kind = Literal["added", "removed", "changed"]


_NAMEABLE = re.compile(r"(global |closure |default |argument |fn_kwargs\.|\.)[\w.]+|self|\['\w+'\]")


class _Step(NamedTuple):
    """One edge on the way to a difference."""

    label: str
    text: str = ""  # of the node that it leads to
    earlier_text: str = ""
    was_empty: bool = False
    is_ambiguous: bool = False  # whether the label leads to something else in another part of the key


class Part(NamedTuple):
    """A node of a key's tree."""

    digest: str
    own_digest: str  # without its children
    text: str

    @property
    def brief(self) -> str:
        """Its value if the tree shows that, or else its type and a few digits."""
        if self.text.startswith(_VALUES):
            return self.text.removeprefix(_VALUES)
        return f"{self.text.partition(' of ')[0]}#{self.digest[:6]}"


class Change(NamedTuple):
    """One difference between two keys."""

    kind: _Kind
    path: str
    variable: str  # the variable or attribute, rather than an item or a part within it
    values: tuple[str, ...]  # the old and the new, where a tree shows them
    ignorable: str = ""  # what `ignore` calls the part that changed, if it can leave that out and nothing else
    is_in_argument: bool = False  # of a memoized call
    labels: tuple[str, ...] = ()  # of the edges that lead to it

    @property
    def what(self) -> str:
        return f"{self.kind}: {' -> '.join(self.values)}" if self.values else self.kind

    def __str__(self) -> str:
        return escaped(f"{self.path} {self.what}")


def _change(kind: _Kind, steps: list[_Step], values: tuple[str, ...] = ()) -> Change:
    variable, *parts = [step.label for step in _from_variable(steps)] or [""]
    attributes = takewhile(lambda label: not label.startswith(("[", ".(")), parts)
    name = ".".join(parse("".join([variable, *attributes])))
    path = path_text([(step.label, step.text) for step in steps])
    is_in_argument = any(step.label.startswith(("argument ", "self")) for step in steps[1:2])
    labels = tuple(step.label for step in steps[1:])
    return Change(kind, path, name, values, _ignorable(_from_variable(steps), kind), is_in_argument, labels)


def _from_variable(steps: list[_Step]) -> list[_Step]:
    labelled = [step for step in steps if step.label]
    return labelled[max((at for at, step in enumerate(labelled) if step.label[0] not in ".["), default=0) :]


def _ignorable(steps: list[_Step], kind: _Kind) -> str:
    """Only a scalar or an empty container, since anything else holds more than the part that changed.

    Within what a step was given, only an attribute or entry that was a scalar and still is.
    """
    named = list(takewhile(lambda step: _NAMEABLE.fullmatch(step.label), steps))
    if not named or named[0].is_ambiguous:
        return ""
    before, is_whole_path = named[-1].earlier_text, len(named) == len(steps)
    was_scalar = is_whole_path and (before.startswith(_VALUES) or before in ("str", "bytes"))
    if named[0].label.startswith(("global ", "closure ", "default ")) or (named[0].label == "self" and named[1:]):
        is_safe = was_scalar or named[-1].was_empty or (is_whole_path and kind == "added")
    else:
        is_safe = was_scalar and len(named) > 1 and named[-1].text.startswith(_VALUES)
    return ".".join(parse("".join(step.label for step in named))) if is_safe else ""


class Key:
    """The digest of a recipe. `str(key)` is 32 hex digits."""

    __slots__ = ("_digest", "_name", "_reach", "_tree")

    def __init__(self, digest: str, name: str, tree: list[_Row] | Node, reach: Reach | None = None) -> None:
        self._digest, self._name, self._tree = digest, name, tree
        self._reach = reach or Reach()  # never stored or sent

    @property
    def _rows(self) -> list[_Row]:
        """They are made from the graph on first use, since a hit needs only the digest."""
        if isinstance(tree := self._tree, Node):
            tree = self._tree = _rows_of(tree)
        return tree

    def __str__(self) -> str:
        return self._digest

    def __repr__(self) -> str:
        return f"<Key {self._digest} of {escaped(self._name)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Key, (self._digest, self._name, self._rows)

    def _detached(self) -> "Key":
        """The same, holding none of the user's objects."""
        return Key(self._digest, self._name, self._rows)

    def to_json(self) -> dict[str, Any]:
        return {"key": self._digest, "name": self._name, "tree": [[*row[:3], dict(row[3])] for row in self._rows]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Key":
        return cls(data["key"], data["name"], [(a, b, text, dict(edges)) for a, b, text, edges in data["tree"]])

    def _outline(self) -> list[str]:
        """A function's own code, and the names that it uses."""
        children = self._rows[0][3]
        return [self._rows[children["code"]][0] if "code" in children else "", *children]

    def _along(self, labels: tuple[str, ...]) -> list[Part]:
        """The nodes that some edges lead through, as far as this key has them."""
        parts, children = [], self._rows[0][3]
        for label in labels:
            if label not in children:
                break
            digest, own, text, children = self._rows[children[label]]
            parts.append(Part(digest, own, text))
        return parts

    def _parts(self) -> dict[str, Part]:
        """The root's children."""
        return {label: Part(*self._rows[number][:3]) for label, number in self._rows[0][3].items()}

    def explain(self) -> str:
        """What is in the key, as an indented tree. It skips generated members and the depths of library objects."""
        return "\n".join("  " * depth + escaped(text) for depth, text in self._lines())

    def _repr_html_(self) -> str:
        from oncemap._html import folding_tree

        return folding_tree(f"Key {self._digest}", self._lines())

    def _lines(self) -> list[tuple[int, str]]:
        """Each with its depth."""
        lines, shown = [], set()
        pending = [(0, self._name, 0, False)]
        while pending:
            depth, label, number, folded = pending.pop()
            digest, _, text, children = self._rows[number]
            again = number in shown
            if again and label.startswith("package "):
                continue
            mark = "" if text.startswith(_VALUES) or not digest else f"  #{digest[:8]}"
            joint = " " if text.startswith(_VALUES) else ": " if text else ""
            lines.append((depth, f"{label}{joint}{text}{mark}{' (as above)' if again and children else ''}"))
            if not again and not folded:
                shown.add(number)
                inside = self._is_library_object(children)
                for name, child in reversed(children.items()):
                    if not _is_machinery(name, self._rows[child][2]):
                        pending.append((depth + 1, name, child, inside and name != "class"))
        return lines

    def _is_library_object(self, children: dict[str, int]) -> bool:
        labels = self._rows[children["class"]][3] if "class" in children else {}
        return any(label.startswith("package ") and label != "package python" for label in labels)

    def diff(self, other: "Key") -> list[Change]:
        """What changed from this key to the `other`, later one, nearest the root first. Each has a `path`."""
        if self == other:
            return []
        return list(dict.fromkeys(self._changes(other))) or [_change("changed", [_Step(other._name)])]

    def _step(self, label: str, number: int, later_text: str) -> _Step:
        text = self._rows[number][2]
        is_variable = label.startswith(("global ", "closure ", "default "))
        namesakes = {
            self._rows[child][0]
            for *_, children in (self._rows if is_variable else ())
            for other, child in children.items()
            if other.partition(" ")[2] == label.partition(" ")[2] and self._rows[child][2] != "only written"
        }
        return _Step(label, later_text, text, self._is_empty(number), is_ambiguous=len(namesakes) > 1)

    def _is_empty(self, number: int) -> bool:
        _, _, text, children = self._rows[number]
        contents = [children[label] for label in (".(entries)", ".(items)") if label in children]
        is_collection = text in ("Counter", "defaultdict", "deque", "OrderedDict")
        if text == "Counter":
            contents = list(self._rows[children.get(".(arguments)", number)][3].values())
        return text.endswith(" of 0") or (
            is_collection and all(self._rows[each][2].endswith(" of 0") for each in contents)
        )

    def _changes(self, other: "Key") -> Iterator[Change]:
        pending = deque([([_Step(other._name)], 0, 0)])
        seen = {(0, 0)}
        while pending:
            path, one, two = pending.popleft()
            (_, own, text, before), (_, new_own, new_text, after) = self._rows[one], other._rows[two]
            if text != new_text and (text.split()[:1] != new_text.split()[:1] or text.startswith(_VALUES)):
                yield _change("changed", path, (text.removeprefix(_VALUES), new_text.removeprefix(_VALUES)))
                continue
            shared = [label for label in after if label in before]
            differing = [label for label in shared if self._rows[before[label]][0] != other._rows[after[label]][0]]
            for label in differing:
                if (before[label], after[label]) not in seen:
                    seen.add((before[label], after[label]))
                    pending.append(
                        (
                            [*path, self._step(label, before[label], other._rows[after[label]][2])],
                            before[label],
                            after[label],
                        )
                    )
            moved: list[tuple[str, _Kind]] = [(label, "added") for label in after if label not in before]
            moved += [(label, "removed") for label in before if label not in after]
            if not before or not after:  # one of the trees may have been cut short here
                moved = moved if own != new_own else []
            if "code" not in differing:  # new code names new things, and they are no news
                yield from (_change(kind, [*path, _Step(label)]) for label, kind in moved)
            if not differing and not moved and (own != new_own or not after or not before):
                yield _change("changed", path)


def _is_machinery(label: str, text: str) -> bool:
    """Whether a member is one like `__dataclass_fields__`, rather than a method, a docstring or a method's owner."""
    special = label.startswith(".__") and label.endswith("__") and label != ".__self__"
    return text in (GENERATED, "class object") or (special and not text.startswith(("function", "str")))


def path_text(steps: list[tuple[str, str]]) -> str:
    """Labels, each with its node's text, as a path such as `clean -> rules.strip -> global LIMIT`."""
    segments: list[str] = []
    for label, text in steps:
        if label.startswith((".", "[")) and segments:
            segments[-1] += label
        elif label:
            segments.append(label)
        if segments and text.startswith(_CALLABLES):
            segments[-1] = segments[-1].removeprefix("global ")
    return " -> ".join(segments)


def scalar_text(value: object) -> str:
    """A scalar as a tree shows it. A string may be a secret, so only its type is shown."""
    if isinstance(value, str | bytes) or (isinstance(value, int) and value.bit_length() > 128):
        return type(value).__name__
    return _VALUES + repr(value)


def key_of(root: Node, name: str, reach: Reach) -> Key:
    """The key of a sealed graph."""
    return Key(root.digest.hex(), name[:_MAX_TEXT], root, reach)


def _rows_of(root: Node) -> list[_Row]:
    """As much of a graph as fits, breadth first."""
    order: list[Any] = [root]
    numbers = {root: 0}
    rows: list[_Row] = []
    for node in order:
        if not isinstance(node, Node):
            digest = "" if node is ... else digest_of(node)[:8].hex()
            rows.append((digest, digest, "ignored" if node is ... else scalar_text(node), {}))
            continue
        text, own, children = _flatten(node)
        edges: dict[str, int] = {}
        if len(order) + len(children) <= _MAX_ROWS:
            for label, child in children.items():
                if isinstance(child, Node):
                    child = _target(child)
                    edges[label] = numbers.setdefault(child, len(order))
                else:
                    edges[label] = len(order)
                if edges[label] == len(order):
                    order.append(child)
        rows.append((node.digest[:8].hex(), own[:8].hex(), text[:_MAX_TEXT], edges))
    return rows


def _target(node: Node) -> Node:
    while not node.kind and not node.text and not node.notes and len(node.edges) == 1 and not node.edges[0][0]:
        if node.edges[0][1].parent is not node:
            return node.edges[0][1]
        node = node.edges[0][1]
    return node


def _differ(one: Any, other: Any) -> bool:
    are_parts = all(isinstance(node, Node) and node.kind in ("attributes", "items") for node in (one, other))
    return are_parts and one.digest != other.digest


def _flatten(top: Node) -> tuple[str, bytes, dict[str, Any]]:
    """A node's text, own digest and children, with those of the nodes that it hands over to without a label."""
    text, nodes = "", [top]
    children: dict[str, Any] = {}
    for node in nodes:
        text = text or node.text
        seen: dict[str, int] = {}
        for label, child in (*node.notes[:_MAX_CHILDREN], *node.edges[:_MAX_CHILDREN]):
            seen[label] = seen.get(label, 0) + 1
            if not label and child not in nodes and len(nodes) < _MAX_CHILDREN:
                nodes.append(child)
            elif label and len(children) < _MAX_CHILDREN:
                mark = f" {child.digest[:3].hex()}" if node.kind == "set" else f" {seen[label]}" * (seen[label] > 1)
                shown = label[:_MAX_TEXT] + mark
                if _differ(children.setdefault(shown, child), child):  # two helpers read different parts of it
                    children.setdefault(f"{shown} {len(children)}", child)
    hidden = [child.digest for node in nodes for _, child in node.edges[_MAX_CHILDREN:]]
    return text, digest_of([node.own for node in nodes] + hidden), children
