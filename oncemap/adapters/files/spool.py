"""Writing tables whose types may widen. A file has one schema, so they wait on disk until that is known."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.adapters.files.writing import Writer, write_tables
from oncemap.engine.stream.widening import misfit, widening
from oncemap.inputs.names import as_name, is_url, public, reason
from oncemap.table import Mismatch, no_columns
from oncemap.table.joining import widened


def write_widening(tables: Iterable[pa.Table], path: object, format: str | None, options: dict[str, Any]) -> None:
    path = as_name(path)
    of_format = {name: value for name, value in options.items() if name not in ("partition_by", "storage_options")}
    Writer(path, format, of_format, options.get("partition_by") is not None)  # a mistake shows before the first call
    with ExitStack() as stack:
        with _writing(path):  # the file has no name, so a kill leaves nothing
            spool = _Spool(stack.enter_context(tempfile.TemporaryFile(dir=_folder_for(path))))
        for table in widening(tables):
            with _writing(path):
                spool.add(table)
        write_tables(spool.tables(), spool.schema, path, format=format, **options)


def _folder_for(path: str) -> str | None:
    """On the disk that must hold the result anyway. The folder for temporary files may be in memory."""
    if is_url(path):
        return None
    folder = os.path.realpath(path)
    while not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{escaped(public(path))}: cannot be written: {reason(error)}.") from None


class _Spool:
    """Each table that is added has the schema of the one before it, or a wider one."""

    def __init__(self, file: IO[bytes]) -> None:
        self.schema = pa.schema([])
        self._file = file
        self._sizes: list[tuple[int, int]] = []  # of each table, in rows and in bytes

    def add(self, table: pa.Table) -> None:
        self.schema = table.schema
        if not len(table):
            return
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(table)
        self._sizes.append((len(table), self._file.write(sink.getvalue())))

    def tables(self) -> Iterator[pa.Table]:
        self._file.seek(0)
        first_row = 0
        for rows, size in self._sizes:
            table = pa.ipc.open_stream(self._file.read(size)).read_all()
            try:
                yield widened(table if table.num_columns else no_columns(rows), self.schema)
            except Mismatch as error:
                raise misfit(error, first_row) from None
            first_row += rows
