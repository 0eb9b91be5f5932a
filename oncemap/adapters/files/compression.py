"""Compressed streams, in and out."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow as pa

from oncemap.adapters.files import formats, parts

HEAD_BYTES = 10  # enough to tell them apart
_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh\d(?:1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
}
_XZ_MEMORY_BYTES = 1 << 30  # A header may ask for 4 GiB. The strongest preset needs 65 MiB.


def of(head: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), None)


def pieces(file: IO[bytes], compression: str | None) -> Iterator[bytes]:
    """The decompressed bytes, in pieces of any size up to a block."""
    if compression == "xz":
        yield from _xz_pieces(file)
        return
    stream = pa.CompressedInputStream(file, compression) if compression else file
    while piece := stream.read(parts.BLOCK_BYTES):
        yield piece


def _xz_pieces(file: IO[bytes]) -> Iterator[bytes]:
    """`lzma.open` would take a damaged second stream for the end of the file."""
    import lzma

    data = b""
    while data := data or file.read(1 << 16):
        if not (data := data.lstrip(b"\0")):  # Zeros may pad a stream.
            continue
        stream = lzma.LZMADecompressor(lzma.FORMAT_XZ, _XZ_MEMORY_BYTES)
        yield stream.decompress(data, parts.BLOCK_BYTES)
        while not stream.eof:
            data = b""
            if stream.needs_input and not (data := file.read(1 << 16)):
                raise EOFError("it ends in the middle of an xz stream")
            yield stream.decompress(data, parts.BLOCK_BYTES)
        data = stream.unused_data


@contextmanager
def sink(local: str, compression: str | None, name: str, format: str) -> Iterator[Any]:
    """What to write to, so that the file at `local` is compressed as its final `name` says."""
    with ExitStack() as stack:
        if compression == "xz":
            import lzma

            yield stack.enter_context(lzma.open(local, "wb"))
        elif compression == "zip":
            import zipfile

            member = zipfile.ZipInfo(_member_name(name, format))
            member.compress_type = zipfile.ZIP_DEFLATED
            archive = stack.enter_context(zipfile.ZipFile(local, "w"))
            yield stack.enter_context(archive.open(member, "w", force_zip64=True))
        else:
            yield stack.enter_context(pa.output_stream(pa.OSFile(os.fsencode(local), "wb"), compression, 1 << 20))


def _member_name(archive: str, format: str) -> str:
    """It is never a hidden name, which a read would pass over."""
    stem = os.path.basename(formats.file_name(archive))[: -len(".zip")].lstrip(".~") or "data"
    return stem if formats.from_name(stem) == (format, None) else f"{stem}.{format}"
