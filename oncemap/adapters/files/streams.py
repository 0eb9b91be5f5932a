"""A file's bytes: decompressed, then as UTF-8, then in blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from oncemap._errors import InputError
from oncemap.adapters.files import compression, parts
from oncemap.adapters.files.sources import Source

_NOT_TEXT = {
    rb"PAR1\x15": 'a Parquet file. Pass format="parquet"',
    rb"ARROW1\0|\xff\xff\xff\xff": 'an Arrow file. Pass format="arrow"',
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a zip archive or a spreadsheet. Give it its extension, such as .zip or .xlsx",
    rb"BZh\d1AY|\xfd7zXZ|\x1f\x8b": "compressed twice. Unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16's, with which it starts.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Block(NamedTuple):
    """UTF-8 text, and the number of the line that it starts on."""

    data: bytes
    line: int

    def line_at(self, offset: int) -> int:
        return self.line + count_lines(self.data[:offset])

    def after(self, offset: int) -> "Block":
        return Block(self.data[offset:], self.line_at(offset))


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def unpacked(source: Source) -> Iterator[bytes]:
    """The decompressed bytes, in pieces of one size."""
    try:
        with source.open() as file:
            found = compression.of(file.read(compression.HEAD_BYTES))
        if source.compression and not found:
            raise InputError(f"{source.name}: is not {source.compression} data, as its name says. Fetch or rename it.")
        with source.open() as file:
            yield from _evened(compression.pieces(file, found))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each backend has errors of its own.
        raise InputError(f"{source.name}: is cut short, damaged or out of reach: {source.reason(error)}.") from None


def _evened(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A network read may be short, and so may what a decompressor gives."""
    held: list[bytes] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size >= parts.BLOCK_BYTES:
            data = b"".join(held)
            yield data[: parts.BLOCK_BYTES]
            size -= parts.BLOCK_BYTES
            held = [data[parts.BLOCK_BYTES :]] if size else []
    if size:
        yield b"".join(held)


def decoded(source: Source, encoding: str | None) -> Iterator[Block]:
    """The text as UTF-8 without a byte-order mark, in blocks that end anywhere but inside a character or CRLF."""
    pieces = unpacked(source)
    piece = next(pieces, b"")
    for magic, verdict in _NOT_TEXT.items():
        if re.match(magic, piece):
            raise InputError(f"{source.name}: is {verdict}.")
    encoding, skip = _encoding(piece, encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    piece, line, held = piece[skip:], 1, b""
    while True:
        following = next(pieces, None)
        try:
            plain = encoding == "utf-8" and piece.isascii() and not decoder.getstate()[0]
            data = held + (piece if plain else decoder.decode(piece, following is None).encode())
        except UnicodeDecodeError as error:
            line += count_lines(held + error.object[: error.start].decode(encoding, "replace").encode())
            raise InputError(f"{source.name}, line {line}: {_misread(error, encoding)}") from None
        except UnicodeError as error:
            raise InputError(f"{source.name}: is not {encoding} text: {error}. Pass another encoding=.") from None
        data, held = (data[:-1], b"\r") if following and data.endswith(b"\r") else (data, b"")
        yield Block(data, line)
        if following is None:
            return
        piece, line = following, line + count_lines(data)


def _encoding(head: bytes, given: str | None) -> tuple[str, int]:
    """The encoding, and the length of its byte-order mark. A mark wins, so one option serves a mixed glob."""
    for mark, encoding in _BOMS.items():
        if head.startswith(mark):
            return encoding, len(mark)
    even, odd = head[:512:2].count(0), head[1:512:2].count(0)
    if given is None and max(even, odd) > max(1, len(head[:512]) // 4, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be", 0
    name = codecs.lookup(given or "utf-8").name
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-be" if even > odd else "utf-16-le"}.get(name, name), 0


def _misread(error: UnicodeDecodeError, encoding: str) -> str:
    data, start = error.object, error.start
    problem = f"byte 0x{data[start]:02x} is not {encoding.upper()}"
    if error.end == len(data) and error.reason in ("unexpected end of data", "truncated data"):
        problem += ", or the file is cut short"
    if encoding.startswith(("utf-16", "utf-32")):
        return f"{problem}. Fetch the file again, or pass another encoding=."
    before = re.split(rb"[^ -~]", data[max(0, start - 12) : start])[-1]
    sample = before + data[start : start + 24].splitlines()[0]
    # Western text has lone accented letters; other scripts have runs of high bytes.
    runs = re.search(rb"[\x80-\xff]{4}|[\x81-\x9f].[\x81-\x9f]", sample)
    readings = []
    for name in ("cp1251", "gb18030", "shift_jis", "euc_kr", "cp1252") if runs else ("cp1252", "mac_roman", "cp850"):
        try:
            readings.append(f'encoding="{name}" reads it as {codecs.getincrementaldecoder(name)().decode(sample)!r}')
        except UnicodeDecodeError:
            continue
    return f"{problem}. Pass the file's encoding: {'; '.join(readings) or 'encoding=...'}."


def lines(source: Source, encoding: str | None, skip: int = 0) -> Iterator[Block]:
    """Blocks of whole lines after the first `skip`. Only the last may lack a line end."""
    for block in _whole_lines(source, encoding):
        if block.line <= skip:
            block = block.after(sum(map(len, block.data.splitlines(keepends=True)[: skip + 1 - block.line])))
        if block.data:
            yield block


def _whole_lines(source: Source, encoding: str | None) -> Iterator[Block]:
    held: list[bytes] = []
    line = 1
    for block in decoded(source, encoding):
        line = line if held else block.line
        end = max(block.data.rfind(b"\n"), block.data.rfind(b"\r")) + 1
        if end:
            size = sum(map(len, held))
            if size + end > parts.MAX_ROW_BYTES and size + len(block.data.splitlines()[0]) > parts.MAX_ROW_BYTES:
                raise too_long(source, line)
            whole = Block(b"".join([*held, block.data[:end]]), line)
            held, line = [], block.line_at(end)
            yield whole
        held.append(block.data[end:])
        if sum(map(len, held)) > parts.MAX_ROW_BYTES:
            raise too_long(source, line)
    yield Block(b"".join(held), line)


def too_long(source: Source, line: int) -> InputError:
    return InputError(
        f"{source.name}, line {line}: the row is longer than the limit of {parts.MAX_ROW_BYTES >> 20} MiB. "
        "Look for a quote or bracket that is never closed, or pass the right format=. "
        "In JSON, field= streams the rows under a key."
    )
