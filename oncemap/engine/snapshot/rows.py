"""A snapshot's items as the rows of a Dataset. They are converted once, when that is first asked for."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap.cache.home import Home
from oncemap.cache.manifest import Manifest
from oncemap.engine.conversion import Conversion
from oncemap.engine.packing.packer import Unpacker
from oncemap.table.columns import from_rows


def as_table(home: Home, name: str, packed: Manifest) -> Manifest:
    step = Conversion(home, f"{name} (rows)", lambda: digest_of("rows", packed.digest), "snapshot")
    return step.run(_tables(name, packed.held()))


def _tables(name: str, packed: Manifest) -> Iterator[pa.Table]:
    loads, start = Unpacker().loads, 0
    for table in packed.tables():
        try:
            yield from_rows([_row(loads(data)) for data in table.column(0).to_pylist()])
        except InputError as error:
            raise InputError(f"{name} does not make a table, counting from item {start}: {error}") from None
        start += len(table)


def _row(item: Any) -> Any:
    if isinstance(item, tuple):
        return dict(zip(getattr(item, "_fields", map(str, range(len(item)))), item, strict=True))
    return item if isinstance(item, dict) else {"item": item}
