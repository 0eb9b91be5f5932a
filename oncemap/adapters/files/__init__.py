"""Files in and out: find them, stream them as Arrow tables, and write tables back.

    find -> sources.py, formats.py      which files, in which format; archives.py and saved.py look inside some
    read -> step.py                     a hit ends here
            storing.py                  joins the files, with csvfiles.py and bounds.py; catalog.py finds those kept
            onefile.py                  stores one; starts again where findings.py calls for it; sparse.py for wide rows
            lazy.py                     stores nothing, and decides types as it goes; conflicts.py explains for both
            reading.py                  options.py, hive.py
              columnar.py               Parquet, Arrow
              delimited.py              CSV, TSV: dialect.py splits rows, layout.py finds the header,
                                        cells.py and evidence.py the types, and strays.py the cells that spoil one
              jsonrows.py               JSON, JSON Lines: scanner.py and extent.py walk a document, jsoncolumns.py makes
                                        columns, with jsonlimits.py, jsontypes.py, padding.py and sparsedicts.py
              plaintext.py              text
              streams.py                under all of them: compression.py, encodings, lines
    write -> writing.py                 rendering.py spells values, and staging.py puts a file in its place
               partitions.py            a folder of Hive partitions, whose rows sorting.py sets apart
             spool.py                   holds a stream's rows until their types are known

A hit needs only `find` and `step`, so the readers are imported on use.
"""

from collections.abc import Generator, Mapping
from typing import Any

import pyarrow as pa

from oncemap._errors import warn
from oncemap.adapters.files.sources import Source, find
from oncemap.adapters.files.step import FileRead
from oncemap.cache import Home, Manifest


def read_files(home: Home, paths: Any, format: str | None, options: dict[str, Any]) -> Manifest:
    sources = find(paths, format=format, storage_options=options.pop("storage_options", None))
    return FileRead(home, sources, options).result()


def stream_files(paths: Any, format: str | None, options: Mapping[str, Any]) -> Generator[pa.Table, None, None]:
    """The same rows, read only as far as they are asked for. There is at least one table, and types only widen."""
    from oncemap.adapters.files import lazy
    from oncemap.adapters.files.options import parse

    given = dict(options)
    sources = find(paths, format=format, storage_options=given.pop("storage_options", None))

    def say(warning: list[Source | str]) -> None:
        warn("".join(piece if isinstance(piece, str) else piece.name for piece in warning))

    yield from lazy.Reader(sources, parse(given, (source.format for source in sources)), say).tables()
