"""A zip archive as a folder of files."""

import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from typing import IO, BinaryIO, cast

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.inputs.finding import DataFile, without_clutter
from oncemap.inputs.names import is_http, reason
from oncemap.inputs.place import Kind, Place

_ENCRYPTED = 1  # among a member's flags


class Member(Place):
    """A file in an archive. Its digest tells it from the others, and only the archive's own says what it holds."""

    def __init__(self, archive: Place, opened: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        super().__init__(info.filename.replace("\\", "/"))
        self._archive, self._opened, self._info = archive, opened, info

    @property
    def name(self) -> str:
        return f"{self._archive.name}/{self.path}"

    def kind(self) -> Kind:
        return "file"

    def open(self) -> BinaryIO:
        if self._info.flag_bits & _ENCRYPTED:
            raise InputError(f"{escaped(self.name)}: is encrypted. Unpack the archive with its password first.")
        return cast(BinaryIO, self._opened.open(self._info))

    def file_digest(self, seed: int = 0) -> str:
        # If the archive was replaced since it was opened, the checksum keeps the old rows from passing for the new.
        return digest_of(self.path, self._info.CRC, self._info.file_size, seed)

    def files(self, hidden: bool) -> Iterator[tuple[str, Place]]:
        raise NotADirectoryError(self.name)

    def matches(self) -> Iterator[tuple[str, Place]]:
        return iter(())


def members(archive: Place) -> list[DataFile]:
    """The data files in an archive, by the rules for a folder. It stays open for as long as they live."""
    name, file = escaped(archive.name), _seekable(archive)
    try:
        opened = zipfile.ZipFile(file)
    except Exception as error:  # Damage surfaces as nearly any error.
        file.close()
        cause = reason(error, archive.path)
        raise InputError(f"{name}: is cut short, damaged or not a zip archive: {cause}. Fetch or rename it.") from None
    weakref.finalize(opened, file.close)
    found: dict[str, Place] = {}
    for info in opened.infolist():
        member = Member(archive, opened, info)
        if found.setdefault(member.path, member) is not member and not member.path.endswith("/"):
            raise InputError(f"{name}: holds two files named {member.path!r}. Unpack it, and keep one.")
    if not (files := without_clutter(found)):
        raise InputError(f"{name}: holds no data files.")
    return files


def _seekable(archive: Place) -> IO[bytes]:
    if not is_http(archive.path):
        return archive.open()
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed with the archive)
    with archive.open() as download:
        shutil.copyfileobj(download, copy)
    return copy
