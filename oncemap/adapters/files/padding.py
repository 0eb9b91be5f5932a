"""Notice where dicts with different keys become one struct, so that each is given the others' keys as nulls."""

import json
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from oncemap.adapters.files.findings import Findings, KeyPath, Message
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.sources import Source
from oncemap.table.columns import padding_warning

_FEW_KEYS = 2  # A plain search for each is then quicker than one pattern for all.


def compare_keys(source: Source, schema: pa.Schema, findings: Findings) -> None:
    """Dicts that agree within each table may still differ from those of an earlier one."""
    for field in schema:
        for path, keys in () if field.name in findings.padded else _dicts(field.type, (field.name,)):
            if findings.dict_keys.setdefault(path, keys) != keys:
                findings.padded.setdefault(field.name, source)


def warning(schema: pa.Schema, options: Options, findings: Findings) -> Message | None:
    padded = [name for name in schema.names if name in findings.padded and options.type_of(name) is None]
    return [findings.padded[padded[0]], padding_warning(padded, "", "dtype")] if padded else None


def _dicts(type: pa.DataType, path: KeyPath) -> Iterator[tuple[KeyPath, frozenset[str]]]:
    fields = [type.field(number) for number in range(type.num_fields)]
    if pa.types.is_struct(type):
        yield path, frozenset(field.name for field in fields)
    for field in fields:
        yield from _dicts(field.type, (*path, field.name))


def may_be_hidden(data: bytes, table: pa.Table, settled: set[str]) -> bool:
    """Whether pyarrow may have padded a dict in making this table of JSON Lines, outside the `settled` columns.

    It gives the same null for a missing key as for an explicit one. None is missing if the text has as many.
    """
    nulls = Counter({name: table[name].null_count for name in table.column_names})
    doubted: set[str] = set()
    for name in table.column_names:
        for key, count in (found for chunk in table[name].chunks for found in _null_keys(chunk)):
            nulls[key] += count
            if name not in settled:
                doubted.add(key)
    if not doubted:
        return False
    spellings = {json.dumps(key, ensure_ascii=is_ascii).encode() for key in doubted for is_ascii in (True, False)}
    return not _has_nulls(data, spellings, sum(nulls[key] for key in doubted))


def _has_nulls(data: bytes, keys: set[bytes], count: int) -> bool:
    """Whether the text gives these keys an explicit null that many times."""
    for usual in (b": null", b":null") if len(keys) <= _FEW_KEYS else ():
        if sum(data.count(key + usual) for key in keys) == count:
            return True
    choice = "|".join("".join(f"\\x{byte:02x}" for byte in key) for key in keys)
    found = pc.count_substring_regex(pa.scalar(data, pa.large_binary()), rf"(?:{choice})\s*:\s*null")
    return bool(found.as_py() == count)


def _null_keys(array: pa.Array) -> Iterator[tuple[str, int]]:
    """Each key that is null in some dicts, and in how many."""
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            if count := child.null_count - array.null_count:
                yield field.name, count
            yield from _null_keys(child)
    elif array.type.num_fields:
        yield from _null_keys(array.flatten())
