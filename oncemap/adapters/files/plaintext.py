"""Text files: one column, `text`, with a row for each line, paragraph or file."""

from collections.abc import Iterator

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import parts, streams
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part
from oncemap.adapters.files.sources import Source


def read(source: Source, options: Options) -> Iterator[Part]:
    done = 0
    for rows in _rows(source, options):
        yield parts.numbered(pa.table({"text": pa.array(rows, pa.string())}), source.name, done)
        done += len(rows)


def _rows(source: Source, options: Options) -> Iterator[list[bytes]]:
    held: list[bytes] = []  # The paragraph or document so far.
    size = 0
    for block in streams.lines(source, options.encoding, options.skiprows or 0):
        if (offset := block.data.find(b"\0")) >= 0:
            raise InputError(
                f"{source.name}, line {block.line_at(offset)}: a NUL byte; the file is damaged or is not text. "
                'If it is UTF-16, pass encoding="utf-16".'
            )
        data = block.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        rows = []
        if options.sample_by == "line":
            rows = data.splitlines(options.keep_linebreaks)
        else:
            for line in data.splitlines(keepends=True):
                if options.sample_by == "document" or line.strip():
                    held.append(line)
                    size += len(line)
                elif held:
                    rows.append(b"".join(held).removesuffix(b"\n"))
                    held, size = [], 0
        if size > parts.MAX_ROW_BYTES:
            raise streams.too_long(source, block.line_at(len(block.data)) - len(held))
        yield rows
    if options.sample_by == "document":
        yield [b"".join(held)]
    else:
        yield [b"".join(held).removesuffix(b"\n")] if held else []
