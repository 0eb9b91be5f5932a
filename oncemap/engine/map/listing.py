"""One segment, opened: the calls that it lists, and whether their inputs hold."""

import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache import Record, Ref, Store, schema_from_text, segments
from oncemap.engine.call.outputs import Shard
from oncemap.engine.map.inputs import CallInputs
from oncemap.engine.outside.checker import Checker
from oncemap.inputs.input import Input
from oncemap.table import Positions


class Listing(NamedTuple):
    """An open segment whose shard is there."""

    name: str
    table: pa.Table
    about: Record
    shard: Shard
    store: Store

    def column(self, name: str) -> Any:
        return segments.column(self.table, name)

    @property
    def has_own_inputs(self) -> bool:
        return "inputs" in self.about and bool(self.about["inputs"]["sizes"])

    def places_of(self, rows: Positions) -> Positions:
        """Where it lists the calls whose outputs start at some rows of the shard."""
        listed = np.flatnonzero(self.column("count"))
        places = np.zeros(self.shard.ref.rows, np.int64)
        places[self.column("row")[listed]] = listed
        return places[rows]

    def check(
        self, checker: Checker, checked: CallInputs, calls: Positions, places: Positions
    ) -> tuple[list[Input] | None, Positions]:
        """What its calls share, unless that has changed, and which of those at some places hold."""
        if "inputs" not in self.about:
            return [], np.arange(len(calls))
        try:
            return checked.from_segment(self.store, checker, self.about["inputs"], calls, self.column("group")[places])
        except CacheError:
            return None, calls[:0]


def open_listing(store: Store, name: str, holder: object) -> Listing | None:
    """None if the segment or its shard has gone. The shard is held for as long as ``holder`` lives."""
    segment = segments.named(name)
    if segment is None or (table := store.open(name, segment.digest)) is None:
        return None
    about = json.loads(table.schema.metadata[b"oncemap"])
    store.hold(holder, [ref := Ref(*about["shard"])])
    if not store.has([ref]):
        segments.discard(store, name)
        return None
    return Listing(name, table, about, Shard(ref, schema_from_text(about["schema"]), about["seconds"]), store)
