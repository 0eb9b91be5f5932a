"""The files that a read is given, each with its format."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.adapters.files import formats, saved
from oncemap.inputs.finding import DataFile, data_files, place_of
from oncemap.inputs.names import as_name, has_wildcard, is_http, is_url, public, reason
from oncemap.inputs.place import MISSING, Place
from oncemap.inputs.watch import listeners

_FAMILIES = {"tsv": "csv", "jsonl": "json"}
_SPREADSHEETS = {"xlsx": "openpyxl", "xlsm": "openpyxl", "xls": "xlrd", "ods": "odfpy"}  # with what pandas needs


class Source:
    """One file to read. `path` may hold credentials, `public_path` is safe to store, and `name` to show."""

    is_saved = False  # Whether it is a shard of a saved dataset, whose features then count.

    def __init__(
        self,
        file: DataFile,
        format: str | None,
        storage_options: Mapping[str, Any] | None,
        archive: Place | None = None,
    ) -> None:
        self._file, self._storage_options, self._archive = file, storage_options, archive
        self.path, self.partitions = (archive or file.place).path, file.partitions
        self.public_path, self.name = file.place.name, escaped(file.place.name)
        if file.place.kind() == "special" and os.path.exists(self.path):
            raise InputError(f"{self.name}: is a pipe or device, which cannot be read twice. Save it to a file first.")
        if format is None:
            _refuse_spreadsheet(self.public_path, is_packed=archive is not None)
        self.format, self.compression = formats.resolve(self.public_path, format)
        if self.compression == "zip":
            raise InputError(f"{self.name}: is an archive inside another. Unpack the outer one first.")

    @property
    def can_seek(self) -> bool:
        return self._archive is None and not is_http(self.path)

    def open(self) -> BinaryIO:
        """The file's bytes, as they are stored."""
        with _reading(self.path):
            return self._file.place.open()

    def digest(self, archives: dict[Place, str] | None = None) -> str:
        """`archives` keeps their digests from one file to the next, since an archive may hold thousands."""
        with _reading(self.path):
            if self._archive is None:
                return self._file.digest()
            archives = {} if archives is None else archives
            if self._archive not in archives:
                archives[self._archive] = self._archive.file_digest()
            return digest_of(archives[self._archive], self._file.digest())

    def reason(self, error: BaseException) -> str:
        return reason(error, self.path, self._storage_options)


def _refuse_spreadsheet(path: str, is_packed: bool) -> None:
    if not (package := _SPREADSHEETS.get(formats.file_name(path).rpartition(".")[2].lower())):
        return
    if is_packed:
        raise InputError(f"{escaped(path)}: is a spreadsheet in an archive. Unpack it first.")
    # Without these options pandas makes 1234 of the text 01234, and a missing value of the text NA.
    sheet = f'pandas.read_excel({path!r}, dtype=object, keep_default_na=False, na_values=[""])'
    raise InputError(
        f"{escaped(path)}: is a spreadsheet. Save it as CSV, or, with pandas and {package}, read its first sheet:\n"
        f"  import oncemap, pandas; data = oncemap.dataset({sheet}.rename(columns=str))"
    )


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except MISSING as error:
        where = "" if os.path.isabs(path) or is_url(path) else f" in {os.getcwd()}"
        problem = "no such file, or no file matches" if has_wildcard(public(path)) else "no such file or folder"
        raise InputError(f"{escaped(public(path))}: {problem}{where}.") from error
    except OSError as error:
        raise InputError(f"{escaped(public(str(error.filename or path)))}: cannot be read: {reason(error)}.") from None


def find(paths: Any, *, format: str | None = None, storage_options: Mapping[str, Any] | None = None) -> list[Source]:
    """The files that `paths` name: in the order given, and sorted within a folder or glob."""
    if isinstance(paths, set | frozenset):
        paths = sorted(paths, key=str)
    several = hasattr(paths, "__iter__") and not isinstance(paths, str | bytes | os.PathLike | dict)
    sources: list[Source] = []
    for given in paths if several else [paths]:
        if not isinstance(given, str | bytes | os.PathLike):
            raise InputError(f"expected a path or URL, not {type(given).__name__}. For data in memory use om.dataset.")
        path = as_name(given)
        if is_url(path) and listeners.open_watches:
            from oncemap.inputs.watch.uses import url_read

            url_read(path, has_options=bool(storage_options))
        with _reading(path):
            sources += _sources_at(path, format, storage_options)
    if not sources:
        raise InputError("there is nothing to read: the list of paths is empty.")
    return sources


def _sources_at(path: str, format: str | None, storage_options: Mapping[str, Any] | None) -> list[Source]:
    name = escaped(public(path))
    if not (files := data_files(place_of(path, storage_options))):
        raise InputError(f"{name}: holds no data files.")
    if format in (None, "arrow") and (shards := saved.shards(name, files)):
        return _saved(shards, storage_options, None)
    if format is None:
        _require_one_kind(name, [file.relative for file in files])
    sources: list[Source] = []
    for file in files:
        if formats.from_name(formats.file_name(file.place.path))[1] == "zip":
            sources += _unzipped(file, format, storage_options)
        else:
            sources.append(Source(file, format, storage_options))
    if format is None:  # Each archive may be of one kind, and unlike the next.
        _require_one_kind(name, [formats.file_name(source.public_path) for source in sources], known_only=True)
    return sources


def _unzipped(archive: DataFile, format: str | None, storage_options: Mapping[str, Any] | None) -> list[Source]:
    from oncemap.adapters.files import archives

    name, files = escaped(archive.place.name), archives.members(archive.place)
    if format in (None, "arrow") and (shards := saved.shards(name, files)):
        return _saved(shards, storage_options, archive.place)
    if format is None:
        _require_one_kind(name, [file.relative for file in files], archive=archive.place.name)
        if not any("." in file.relative.rpartition("/")[2] for file in files):
            format = formats.from_name(formats.file_name(archive.place.path))[0]  # as in data.csv.zip
    folders = archive.relative[: archive.relative.rfind("/") + 1]  # They may be partitions too.
    files = [DataFile(file.place, folders + file.relative) for file in files]
    return [Source(file, format, storage_options, archive.place) for file in files]


def _saved(shards: list[DataFile], storage_options: Mapping[str, Any] | None, archive: Place | None) -> list[Source]:
    sources = [Source(shard, "arrow", storage_options, archive) for shard in shards]
    for source in sources:
        source.is_saved = True
    return sources


def _require_one_kind(place: str, names: list[str], *, known_only: bool = False, archive: str = "") -> None:
    """A file that might be data and cannot be read is an error, never passed over."""
    examples: dict[str | None, str] = {}
    for name in names:
        named = formats.from_name(name)[0]
        if named or not known_only:
            examples.setdefault(_FAMILIES.get(named or "", named), name)
    if len(examples) > 1:
        known = next(name for family, name in examples.items() if family)
        glob = "**/*." + ".".join(known.split(".")[-2 if formats.from_name(known)[1] else -1 :])
        choice = repr(f"zip://{glob}::{archive}") if archive else f"{glob!r} in that folder"
        raise InputError(
            f"{place}: holds files of different kinds: {escaped(', '.join(examples.values()))}. Choose with a glob "
            f"such as {choice}, list the files, or pass format= to read them all in one way."
        )
