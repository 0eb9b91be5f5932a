"""Stream tables into one file, which appears whole or not at all."""

import codecs
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.adapters.files import compression, formats, parts, rendering
from oncemap.adapters.files.options import WriteOptions, check
from oncemap.inputs.names import as_name, is_url, public, reason

_ROW_GROUP_BYTES = 64 << 20
_WRITABLE = formats.COLUMNAR + formats.DELIMITED + formats.JSON


def write_tables(
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    path: object,
    *,
    format: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **given: Any,
) -> None:
    """Stream tables to one file, which appears whole or not at all."""
    path = as_name(path)
    name = escaped(public(path))
    format, packing = formats.resolve(path, format)
    if format not in _WRITABLE:
        raise InputError(f"{name}: {format} cannot be written. Pass format= one of {', '.join(map(repr, _WRITABLE))}.")
    if packing and format in formats.COLUMNAR:
        raise InputError(f'{name}: {format} is compressed inside. Drop the last extension and pass compression="zstd".')
    options = WriteOptions(**check(given, WriteOptions, "writing", {format}))
    if options.delimiter == '"' or not isinstance(options.header, bool):
        raise InputError(f"{name}: header= must be True or False, and delimiter= cannot be a quote.")
    if not len(schema) and format in ("parquet", "csv", "tsv"):
        tables = _no_rows(tables, f"{name}: {format} cannot hold rows that have no columns.")
    try:
        with (
            staged(path, storage_options) as local,
            compression.sink(local, packing, name, format) as sink,
        ):
            if format == "parquet":
                _parquet(sink, tables, schema, options.compression or "snappy")
            elif format == "arrow":
                _arrow(sink, tables, schema, name.lower().endswith(".arrows"), options.compression or "none")
            elif format in formats.JSON:
                _json(sink, tables, format == "json", options.nonfinite)
            else:
                _delimited(sink, tables, schema, options.delimiter or formats.usual_delimiter(format), options)
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end][:20]
        raise InputError(f'{name}: {options.encoding} cannot hold {text!r}. Pass encoding="utf-8".') from None
    except OSError as error:
        raise InputError(f"{name}: cannot be written: {reason(error)}.") from None
    except pa.ArrowException as error:
        raise InputError(
            f"{name}: cannot be written as {format}: {reason(error, path)}. "
            "An Arrow file holds every type; or remove the column."
        ) from None


def _no_rows(tables: Iterable[pa.Table], message: str) -> Iterator[pa.Table]:
    if any(table.num_rows for table in tables):
        raise InputError(message)
    yield from ()


def _parquet(sink: pa.NativeFile, tables: Iterable[pa.Table], schema: pa.Schema, compression: str) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(sink, schema, compression=compression, write_page_checksum=True) as writer:
        held, size = [], 0
        for table in tables:
            held.append(table)
            size += table.nbytes
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held, size = [], 0
        if held:
            writer.write_table(pa.concat_tables(held))


def _arrow(
    sink: pa.NativeFile, tables: Iterable[pa.Table], schema: pa.Schema, as_stream: bool, compression: str
) -> None:
    if compression not in ("none", "lz4", "zstd"):
        raise InputError(f"compression={compression!r}: expected one of 'none', 'lz4', 'zstd'.")
    codec = None if compression == "none" else compression
    options = pa.ipc.IpcWriteOptions(compression=codec, unify_dictionaries=True)
    with (pa.ipc.new_stream if as_stream else pa.ipc.new_file)(sink, schema, options=options) as writer:
        if not as_stream and "dictionary<" in str(pa.struct(schema)):
            _with_one_dictionary(writer, tables, schema)
            return
        for table in tables:
            writer.write_table(table)


def _with_one_dictionary(writer: Any, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
    """An Arrow file has one dictionary a column, so all rows must be at hand at once. They wait on disk."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with pa.OSFile(f"{folder}/rows", "wb") as spool:
            _arrow(spool, tables, schema, as_stream=True, compression="none")
        with pa.memory_map(f"{folder}/rows") as mapped:
            writer.write_table(pa.ipc.open_stream(mapped).read_all())


def _batches(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    """Batches small enough to be held as text."""
    for table in tables:
        size = max(1, min(1 << 15, parts.BLOCK_BYTES // 4 * table.num_rows // max(1, table.nbytes)))
        yield from filter(len, table.to_batches(size))


def _json(sink: pa.NativeFile, tables: Iterable[pa.Table], as_array: bool, nonfinite: str) -> None:
    opening, between, closing = ("[\n", ",\n", "\n]\n") if as_array else ("", "\n", "\n")
    started = False
    for batch in _batches(tables):
        sink.write(((between if started else opening) + between.join(rendering.json_rows(batch, nonfinite))).encode())
        started = True
    if started:
        sink.write(closing.encode())
    elif as_array:
        sink.write(b"[]\n")


def _delimited(
    sink: pa.NativeFile, tables: Iterable[pa.Table], schema: pa.Schema, delimiter: str, options: WriteOptions
) -> None:
    encoder = codecs.getincrementalencoder(options.encoding)()
    if options.header:
        sink.write(encoder.encode(rendering.delimited_header(schema.names, delimiter, options.escape_formulas) + "\n"))
    for batch in _batches(tables):
        lines = rendering.delimited_rows(batch, delimiter, options.escape_formulas)
        sink.write(encoder.encode("\n".join(lines) + "\n"))
    sink.write(encoder.encode("", final=True))


def staged(path: str, storage_options: Mapping[str, Any] | None) -> AbstractContextManager[str]:
    """A local path to write to. It becomes `path` if the block ends without an error."""
    return _remote(path, storage_options) if is_url(path) else _local(path)


def _temporary_name() -> str:
    return f".{uuid.uuid4().hex}.tmp"  # Hidden, so that one left by a kill is never read as data.


@contextmanager
def _local(path: str) -> Iterator[str]:
    target = os.path.realpath(path)  # Write through a link, as open() would.
    if not os.path.basename(path) or (os.path.exists(target) and not os.path.isfile(target)):
        raise InputError(f"{path}: is a folder or a device. Give the name of a file.")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    temporary = os.path.join(os.path.dirname(target), _temporary_name())
    try:
        with open(temporary, "xb"), suppress(OSError):
            shutil.copymode(target, temporary)  # A private file stays private.
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        with suppress(OSError):
            os.remove(temporary)


@contextmanager
def _remote(url: str, storage_options: Mapping[str, Any] | None) -> Iterator[str]:
    """fsspec publishes a file even when its writer raised, so nothing is sent until all is written."""
    from oncemap.inputs.remote import Remote

    with tempfile.TemporaryDirectory() as folder:
        yield (local := os.path.join(folder, "data"))
        with Remote(url, storage_options).request() as (system, key):
            _upload(system, local, key)


def _upload(system: Any, local: str, key: str) -> None:
    from fsspec import AbstractFileSystem

    renames = type(system).mv is not AbstractFileSystem.mv
    copies = type(system).cp_file is not AbstractFileSystem.cp_file
    if system.async_impl or not (renames or copies):  # An object store shows an upload only once it is complete.
        system.put_file(local, key)
        return
    folder, slash, _ = key.rpartition("/")
    if folder:
        system.makedirs(folder, exist_ok=True)
    temporary = folder + slash + _temporary_name()
    try:
        system.put_file(local, temporary)
        (system.mv if renames else system.cp_file)(temporary, key)
    finally:
        with suppress(OSError):
            system.rm_file(temporary)
