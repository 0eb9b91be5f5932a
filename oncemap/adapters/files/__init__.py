"""Files in and out: find them, stream them as Arrow tables, and write tables back.

    find -> sources.py, formats.py      which files, in which format; archives.py and saved.py look inside some
    read -> storing.py                  starts again where findings.py calls for it; sparse.py stores wide rows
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

A hit needs only `find`, so the readers are imported on use.
"""

from collections.abc import Generator, Mapping
from typing import Any

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import warn
from oncemap.adapters.files.sources import Source, find
from oncemap.cache import Home, Manifest
from oncemap.engine.conversion import Conversion
from oncemap.fingerprint import key
from oncemap.inputs.place import Place

# Raise a format's version whenever the same bytes and options could give other rows or warnings.
# A read goes by the highest among its files, so raise it above all the others.
_READER_VERSIONS = {"parquet": 2, "arrow": 2, "text": 2, "csv": 3, "tsv": 3, "json": 3, "jsonl": 3}


def read_files(home: Home, paths: Any, format: str | None, options: dict[str, Any]) -> Manifest:
    sources = find(paths, format=format, storage_options=options.pop("storage_options", None))
    keyed = [str(key(dict(sorted(options.items()))))] if options else []
    version = max(_READER_VERSIONS[source.format] for source in sources)

    def digest() -> str:
        archives: dict[Place, str] = {}
        contents = [(one.digest(archives), "saved" if one.is_saved else one.format, one.compression) for one in sources]
        return digest_of("source", version, contents, *keyed)

    name = sources[0].public_path + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    step = Conversion(home, name, digest, files=[source.public_path for source in sources])
    with step.cycle() as missed:
        if missed:
            from oncemap.adapters.files import storing

            step.manifest, warnings = storing.store_rows(step.store, sources, options)
            step.warnings = [_numbered(warning, sources) for warning in warnings]
    for warning in step.warnings:
        warn("".join(piece if isinstance(piece, str) else sources[piece].name for piece in warning))
    return step.manifest


def stream_files(paths: Any, format: str | None, options: Mapping[str, Any]) -> Generator[pa.Table, None, None]:
    """The same rows, read only as far as they are asked for. There is at least one table, and types only widen."""
    from oncemap.adapters.files import lazy
    from oncemap.adapters.files.options import parse

    given = dict(options)
    sources = find(paths, format=format, storage_options=given.pop("storage_options", None))

    def say(warning: list[Source | str]) -> None:
        warn("".join(piece if isinstance(piece, str) else piece.name for piece in warning))

    yield from lazy.Reader(sources, parse(given, (source.format for source in sources)), say).tables()


def _numbered(warning: list[Source | str], sources: list[Source]) -> list[int | str]:
    """A warning with each file as its place in the read, since a later hit may know it by another name."""
    return [piece if isinstance(piece, str) else sources.index(piece) for piece in warning]
