"""Files in and out: find them, stream them as Arrow tables, and write tables back.

    find -> sources.py, formats.py      which files, and whether they changed
    read -> reading.py                  options.py; widening.py keeps one schema over all files
              columnar.py               Parquet, Arrow
              delimited.py              CSV, TSV: dialect.py splits rows, layout.py finds the header, cells.py the types
              jsonrows.py               JSON, JSON Lines: scanner.py walks a document, jsoncolumns.py makes columns
              plaintext.py              text
              streams.py                under all of them: decompression, encodings, lines
    write -> writing.py, rendering.py, atomic.py

A cache hit needs only `find`, so the readers, pyarrow and fsspec are imported on use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oncemap.adapters.files.sources import Source, find

if TYPE_CHECKING:
    import os
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    import pyarrow as pa

__all__ = ["READER_VERSION", "Source", "find", "read_tables", "write_tables"]

# Part of the key of every read. Raise it whenever the same bytes and options could give other rows.
READER_VERSION = 2


def read_tables(sources: Sequence[Source], **options: Any) -> Iterator[pa.Table]:
    """Stream the rows of all sources in order, as at least one table. The tables widen to one schema."""
    from oncemap.adapters.files import reading

    return reading.read(sources, options)


def write_tables(
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> None:
    """Stream tables to one file, which appears whole or not at all."""
    from oncemap.adapters.files import writing

    writing.write(tables, schema, path, format, storage_options, options)
