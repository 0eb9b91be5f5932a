"""Text that counts by what it means: a device by its kind, and a path by its place in the project."""

import os
from typing import Any

from oncemap.fingerprint import devices, places
from oncemap.fingerprint.code.devices import first_of_kind, is_numbered
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import Bindings
from oncemap.fingerprint.rules import values
from oncemap.fingerprint.walk import Walk


def add(walk: Walk, node: Node, value: Any, symbol: Symbol | None = None, bindings: Bindings | None = None) -> None:
    """Count a string or path. Without the code that uses it, it counts as it is."""
    text = os.fspath(value)
    meaning: object = text
    relied_on = None
    if symbol and bindings:
        if is_numbered(text):
            meaning, relied_on = first_of_kind(text), devices.only_picks_device(symbol, bindings)
        elif os.path.isabs(text) and (parts := places.in_project(text, walk.project)) is not None:
            meaning, relied_on = ["in the project", *parts], places.only_locates(symbol, bindings, len(parts))
    node.facts.append(text if relied_on is None else meaning)
    walk.assume(relied_on or [], otherwise=lambda: node.facts.append(text))


def add_number(walk: Walk, node: Node, number: int, symbol: Symbol, bindings: Bindings) -> None:
    """Any device's number stands for the first."""

    def count(value: int) -> None:
        node.facts.clear()
        values.whole(walk, node, value)

    relied_on = devices.only_numbers_device(symbol, bindings) if number > 0 else None
    count(number if relied_on is None else 0)
    walk.assume(relied_on or [], otherwise=lambda: count(number))
