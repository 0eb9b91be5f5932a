"""Stream tables into one file, or into a folder of partitions."""

import codecs
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.adapters.files import compression, formats, partitions, parts, rendering
from oncemap.adapters.files.options import WriteOptions, check
from oncemap.adapters.files.staging import folder_at, staged
from oncemap.inputs.names import as_name, public, reason

_ROW_GROUP_BYTES = 64 << 20
_WRITABLE = formats.COLUMNAR + formats.DELIMITED + formats.JSON


def write_tables(
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    path: object,
    *,
    format: str | None = None,
    partition_by: str | Iterable[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **given: Any,
) -> None:
    """Stream tables to one file, or to one for each partition. A file appears whole or not at all."""
    path = as_name(path)
    writer = Writer(path, format, given, is_folder=partition_by is not None)
    with _explaining(path, writer):
        if partition_by is None:
            with staged(path, storage_options) as local:
                writer.write(local, tables, schema)
        else:
            keys = partitions.key_columns(partition_by, schema)
            partitions.write(tables, schema, keys, folder_at(path, storage_options), writer.extension, writer.write)


class Writer:
    """A format and its checked options. A folder is Parquet, unless its name or `format` says otherwise."""

    def __init__(self, path: str, format: str | None, given: Mapping[str, Any], is_folder: bool) -> None:
        self.name = name = escaped(public(path))
        if is_folder:
            path = path.rstrip("/\\")
            format = format or formats.from_name(formats.file_name(path))[0] or "parquet"
        self.format, self._packing = formats.resolve(path, format)
        if self.format not in _WRITABLE:
            choices = ", ".join(map(repr, _WRITABLE))
            raise InputError(f"{name}: {self.format} cannot be written. Pass format= one of {choices}.")
        if self._packing and self.format in formats.COLUMNAR:
            raise InputError(
                f'{name}: {self.format} is compressed inside. Drop the last extension and pass compression="zstd".'
            )
        self.options = WriteOptions(**check(given, WriteOptions, "writing", {self.format}))
        if self.options.delimiter == '"' or not isinstance(self.options.header, bool):
            raise InputError(f"{name}: header= must be True or False, and delimiter= cannot be a quote.")
        self._as_stream = self.format == "arrow" and public(path).lower().endswith(".arrows")
        self.extension = "arrows" if self._as_stream else self.format
        if self._packing:
            self.extension += "." + formats.file_name(path).rpartition(".")[2].lower()

    def write(self, local: str, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
        format, options = self.format, self.options
        if not len(schema) and format in ("parquet", "csv", "tsv"):
            tables = _no_rows(tables, f"{self.name}: {format} cannot hold rows that have no columns.")
        with compression.sink(local, self._packing, self.name, format) as sink:
            if format == "parquet":
                _parquet(sink, tables, schema, options.compression or "snappy")
            elif format == "arrow":
                _arrow(sink, tables, schema, self._as_stream, options.compression or "none")
            elif format in formats.JSON:
                _json(sink, tables, format == "json", options.nonfinite)
            else:
                _delimited(sink, tables, schema, options.delimiter or formats.usual_delimiter(format), options)


@contextmanager
def _explaining(path: str, writer: Writer) -> Iterator[None]:
    name, encoding = writer.name, writer.options.encoding
    try:
        yield
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end][:20]
        raise InputError(f'{name}: {encoding} cannot hold {text!r}. Pass encoding="utf-8".') from None
    except OSError as error:
        raise InputError(f"{name}: cannot be written: {reason(error)}.") from None
    except pa.ArrowException as error:
        raise InputError(
            f"{name}: cannot be written as {writer.format}: {reason(error, path)}. "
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
