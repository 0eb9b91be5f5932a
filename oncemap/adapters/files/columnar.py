"""Parquet and Arrow files, which carry their own types."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import compression, parts, saved, streams
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part
from oncemap.adapters.files.sources import Source
from oncemap.table import conform_table, size_of

_MAP_ABOVE_BYTES = 256 << 20  # One Arrow batch may be the whole file. Mapped, it need not fit in memory.


def read(source: Source, options: Options) -> Iterator[Part]:
    done = 0
    try:
        with ExitStack() as stack:
            file = _seekable(source, stack)
            for table in _parquet(file, options) if source.format == "parquet" else _arrow(file, source):
                table.validate(full=True)
                if source.is_saved:
                    schema = saved.schema_of(table.schema)
                    table = pa.Table.from_arrays(conform_table(table, schema).columns, schema=schema)
                step = _rows_per_part(table.num_rows, size_of(table))
                for start in range(0, max(1, table.num_rows), step):
                    yield parts.numbered(table.slice(start, step), source.name, done + start)
                done += table.num_rows
    except (InputError, ImportError):
        raise
    except Exception as error:  # Damage surfaces as nearly any error, and each backend has its own.
        raise InputError(
            f"{source.name}{f', after row {done}' if done else ''}: is cut short, damaged or not "
            f"{source.format.title()}: {source.reason(error)}. If it is another format, pass format=."
        ) from None


def _rows_per_part(rows: int, size: int) -> int:
    return max(1, parts.BLOCK_BYTES * rows // max(1, size))


def _seekable(source: Source, stack: ExitStack) -> IO[bytes]:
    file: IO[bytes] = stack.enter_context(source.open())
    if source.compression or not source.can_seek or compression.of(file.read(compression.HEAD_BYTES)):
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
        file.writelines(streams.unpacked(source))
    file.seek(0)
    return file


def _parquet(file: IO[bytes], options: Options) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    reader = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    # With none of the wanted columns here, the others still say how many rows there are.
    wanted = [name for name in reader.schema_arrow.names if options.wants(name)]
    columns = wanted if options.columns and wanted else None
    yield pa.Table.from_batches([], reader.schema_arrow)
    groups = [reader.metadata.row_group(index) for index in range(reader.num_row_groups)]
    steps = [_rows_per_part(group.num_rows, group.total_byte_size) for group in groups if group.num_rows]
    if not steps:
        return
    # Dictionaries inside lists and structs cannot be read across the end of a row group.
    apart = any(field.type.num_fields and "dictionary<" in str(field.type) for field in reader.schema_arrow)
    runs = [[index] for index, group in enumerate(groups) if group.num_rows] if apart else [list(range(len(groups)))]
    # Stored sizes are after dictionary encoding, so measure some decoded rows too.
    probe = next(reader.iter_batches(min(64, *steps), row_groups=runs[0], columns=columns, use_threads=False))
    step = min(1 << 18, _rows_per_part(probe.num_rows, size_of(probe)), *steps)
    for chosen in runs:
        for batch in reader.iter_batches(step, row_groups=chosen, columns=columns):
            yield pa.Table.from_batches([batch])


def _arrow(file: IO[bytes], source: Source) -> Iterator[pa.Table]:
    is_file = file.read(6) == b"ARROW1"
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 8))
    if not is_file and file.read(8) != b"\xff\xff\xff\xff\0\0\0\0":
        raise ValueError("it is neither an Arrow or Feather 2 file nor a stream that was written to its end")
    file.seek(0)
    mapped = size > _MAP_ABOVE_BYTES and getattr(file, "name", None) == source.path and os.path.isfile(source.path)
    data = pa.memory_map(os.fsencode(source.path)) if mapped else file
    reader = pa.ipc.open_file(data) if is_file else pa.ipc.open_stream(data)
    held, held_bytes = [], 0
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        batch.validate()
        held.append(batch)
        held_bytes += size_of(batch)
        if held_bytes > parts.BLOCK_BYTES:
            yield pa.Table.from_batches(held)
            held, held_bytes = [], 0
    yield pa.Table.from_batches(held, reader.schema)
