"""Copying calls into fewer shards, so that a result stays quick to read and short to describe."""

import numpy as np

from oncemap.cache import SHARD_BYTES, Store, segments
from oncemap.engine.call.outputs import Shard, join
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.found import Found
from oncemap.engine.map.index import publish
from oncemap.inputs.input import UNKNOWN
from oncemap.table import Mismatch, Positions, as_arrow, expand, groups

_SMALL_BYTES, _SMALL_ROWS = SHARD_BYTES // 8, 2**13
_TOLERATED = 4
_TRIFLE = 2**20
_STRAY_CALLS, _TOLERATED_STRAYS = 64, 64
_NARROW_BYTES = 256  # beside wider outputs, a position for each row costs nothing to speak of


def compact(store: Store, calls: Calls, found: Found, publishes: bool) -> None:
    """Merge the small shards that slow calls and small increments leave."""
    uses = found.uses()
    chosen = _worth_merging(found, uses)
    if len(chosen) <= _TOLERATED or any(_is_in_doubt(found, number) for number in chosen):
        return
    their_calls = np.flatnonzero(np.isin(found.shard, chosen))
    numbers = np.array(found.shards_of(their_calls))
    bytes_so_far = np.cumsum([found.shards[number].ref.size for number in numbers])
    for places in groups(bytes_so_far // SHARD_BYTES):
        _move(store, calls, found, their_calls[np.isin(found.shard[their_calls], numbers[places])], publishes)


def gather_strays(store: Store, calls: Calls, found: Found) -> None:
    """Put in order the reused calls that lie here and there, as those of equal rows do.

    Otherwise this result, and each later one that keeps its calls, would store a position for every row.
    """
    stretches = found.stretches()
    is_narrow = np.array([shard.ref.size < _NARROW_BYTES * shard.ref.rows + 2**12 for shard in found.shards])
    may_move = [_may_move(found, number) and not _is_in_doubt(found, number) for number in range(len(found.shards))]
    strays = stretches.where((stretches.length < _STRAY_CALLS) & (is_narrow & may_move)[stretches.source])
    if len(strays.at) > _TOLERATED_STRAYS:
        moving, step = strays.calls, SHARD_BYTES // _NARROW_BYTES
        for start in range(0, len(moving), step):
            _move(store, calls, found, moving[start : start + step], publishes=True)


def _is_in_doubt(found: Found, number: int) -> bool:
    """The doubt would spread to the calls that joined these."""
    return any(seen.state == UNKNOWN for seen in found.inputs.shared.get(number, ()))


def _may_move(found: Found, number: int) -> bool:
    """Accepted calls stay apart, so that taking the acceptance back costs no others. Those without rows cannot join."""
    is_accepted = any(seen.aspect == "accepted" for seen in found.inputs.shared.get(number, ()))
    return bool(found.shards[number].ref.rows) and not is_accepted


def _worth_merging(found: Found, uses: Positions) -> list[int]:
    """A shard is rewritten only with as much again, or while it is a trifle, which keeps the cost in proportion."""
    refs = {number: shard.ref for number, shard in enumerate(found.shards) if uses[number] and _may_move(found, number)}
    sizes = {number: ref.size for number, ref in refs.items() if ref.size < _SMALL_BYTES and ref.rows < _SMALL_ROWS}
    chosen = sorted(sizes, key=sizes.__getitem__)
    total = sum(sizes.values())
    while chosen and sizes[chosen[-1]] > max(_TRIFLE, total / 2):
        total -= sizes[chosen.pop()]
    return chosen


def _move(store: Store, calls: Calls, found: Found, moving: Positions, publishes: bool) -> None:
    leaving = found.uses(moving)
    try:
        merged = _merge(store, found, moving)
    except Mismatch:  # assembling the result says which rows conflict
        return
    if publishes:
        publish(store, calls.scopes.single, calls, found, merged, moving)
        for number in np.flatnonzero(leaving).tolist():
            name, listed = found.segments.get(number, ("", -1))
            if listed == leaving[number]:  # the new segment lists all that this one did
                segments.discard(store, name)


def _merge(store: Store, found: Found, moving: Positions) -> int:
    counts, numbers = found.count[moving].astype(np.int64), found.shard[moving]
    rows, shard_of_row = expand(found.row[moving].astype(np.int64), counts), np.repeat(numbers, counts)
    by_shard = sorted(groups(shard_of_row), key=lambda places: places[0])
    parts = [store.get(found.shards[shard_of_row[places[0]]].ref).take(as_arrow(rows[places])) for places in by_shard]
    if not parts:
        raise Mismatch("only a table's rows can list what it was")
    table = join(parts).take(as_arrow(np.argsort(np.concatenate(by_shard))))
    shard = Shard(store.put_shard(table), table.schema, found.seconds(moving) / len(moving))
    store.hold(found, [shard.ref])
    lists = (found.inputs.shared.get(number, ()) for number in found.shards_of(moving))
    found.inputs.shared[len(found.shards)] = list({seen[:3]: seen for listed in lists for seen in listed}.values())
    return found.add(shard, moving, counts)
