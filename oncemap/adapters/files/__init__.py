"""Files in and out: find them, stream them as Arrow tables, and write tables back.

    find -> sources.py, formats.py      which files, in which format
    read -> reading.py                  options.py
              columnar.py               Parquet, Arrow
              delimited.py              CSV, TSV: dialect.py splits rows, layout.py finds the header, cells.py the types
              jsonrows.py               JSON, JSON Lines: scanner.py walks a document, jsoncolumns.py makes columns
              plaintext.py              text
              streams.py                under all of them: decompression, encodings, lines
    write -> writing.py, rendering.py

A hit needs only `find`, so the readers are imported on use.
"""

from typing import Any

from oncemap._digests import digest_of
from oncemap.adapters.files.sources import find
from oncemap.cache import Home, Manifest
from oncemap.engine.conversion import Conversion
from oncemap.fingerprint import key

_READER_VERSION = 2  # Raise it whenever the same bytes and options could give other rows.


def read_files(home: Home, paths: Any, format: str | None, options: dict[str, Any]) -> Manifest:
    sources = find(paths, format=format, storage_options=options.pop("storage_options", None))
    keyed = [str(key(dict(sorted(options.items()))))] if options else []

    def digest() -> str:
        contents = [(source.digest(), source.format, source.compression) for source in sources]
        return digest_of("source", _READER_VERSION, contents, *keyed)

    name = sources[0].name + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    step = Conversion(home, name, digest, files=[source.name for source in sources])
    with step.cycle() as missed:
        if missed:
            from oncemap.adapters.files import reading

            step.manifest = reading.store_rows(step.store, sources, options)
    return step.manifest
