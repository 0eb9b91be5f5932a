"""Objects as the memory-mapped blocks that ``datasets`` makes its tables of, and such blocks as objects again.

A block is a file and a list of steps to replay on it. ``datasets`` copies that list into every table that it derives,
and pickles it, so our first step carries the manifest that keeps the object from clean-up.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap.cache import Manifest, Piece, Ref


class _Chosen(list[str]):
    """The argument of a block's first step: the stored columns that it shows."""

    def __init__(self, names: Iterable[str], owner: Manifest, ref: Ref) -> None:
        super().__init__(names)
        self.owner, self.ref = owner.held(), ref

    def __reduce__(self) -> tuple[object, ...]:
        return _Chosen, (list(self), self.owner, self.ref)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def to_block(owner: Manifest, piece: Piece, stored: dict[str, str]) -> Any:
    """Some rows of an object. ``stored`` gives the stored name of each column to show."""
    from datasets.table import MemoryMappedTable

    store, chosen = owner.store, _Chosen(stored.values(), owner, piece.ref)
    replays: list[Any] = [
        ("select", (chosen,), {}),
        ("rename_columns", (list(stored),), {}),
        ("slice", (piece.start, piece.stop - piece.start), {}),
    ]
    table = MemoryMappedTable._apply_replays(store.get(piece.ref), replays)
    return MemoryMappedTable(table, _link(store.path(piece.ref), owner.digest), replays)


def _link(path: str, folder_name: str) -> str:
    """The same file by a path outside the store, since ``datasets`` writes its own results beside a table's files."""
    import datasets

    homes = (lambda: datasets.config.HF_DATASETS_CACHE, datasets.fingerprint.get_temporary_cache_files_directory)
    for home, make in ((homes[0], os.symlink), (homes[1], os.symlink), (homes[1], os.link)):
        link = os.path.join(home(), "oncemap", folder_name, f"{digest_of(path)}.arrow")
        with suppress(OSError):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            with suppress(FileExistsError):
                make(path, link)
            return link
    return path


def blocks_of(table: Any) -> list[list[Any]]:
    """For each run of a table's rows, the blocks that lie side by side."""
    return getattr(table, "blocks", None) or [[table]]


def from_block(block: Any) -> tuple[Manifest, Piece, dict[str, str]] | None:
    """What ``to_block`` would make this block of, or None if it is not ours or a step changed its values."""
    replays = getattr(block, "replays", None)
    chosen = replays[0][1][0] if replays and replays[0][1] else None
    if not replays or not isinstance(chosen, _Chosen):
        return None
    types = _types(chosen.owner.store.get(chosen.ref).schema)
    start, names = 0, pa.table([[name] for name in chosen], names=list(chosen))  # one row: where each column came from
    for step, args, kwargs in replays[1:]:
        if step == "slice":
            start += int(args[0])
        elif step in ("select", "drop", "remove_column", "rename_columns", "replace_schema_metadata"):
            names = getattr(names, step)(*args, **kwargs)
        elif step == "cast" and args and _types(args[0]) == {name: types[old] for name, old in _row(names).items()}:
            names = names.select(args[0].names)
        else:
            return None
    return chosen.owner, Piece(chosen.ref, start, start + len(block)), _row(names)


def _row(table: pa.Table) -> dict[str, str]:
    return {name: table[name][0].as_py() for name in table.column_names}


def _types(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in schema}
