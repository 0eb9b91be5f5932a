"""A folder of Hive partitions, such as `year=2024/month=1/part-3f2a....parquet`.

The folder needs no record of earlier writes, which a kill could leave wrong and other readers would trip over.
A file's name has the digest of its place in the folder, so no other file is taken for one of ours, not even a copy.
And equal rows give equal bytes, so a comparison says whether a partition has changed.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.adapters.files.parts import excerpt
from oncemap.adapters.files.sorting import Sorter, Values
from oncemap.adapters.files.staging import Folder, has_bytes_of
from oncemap.inputs.finding import without_clutter
from oncemap.inputs.place import Place
from oncemap.table import family

WriteFile = Callable[[str, Iterable[pa.Table], pa.Schema], None]
_NULL = "__HIVE_DEFAULT_PARTITION__"
_MAX_NAME_BYTES = 255
# Readers pass over folders that start so, and do not agree on escapes in a column's name.
_UNFIT_NAME = re.compile(r'^$|^[._]|[\x00-\x1f/\\=%:*?"<>|]')


def key_columns(partition_by: Any, schema: pa.Schema) -> list[str]:
    keys = list(partition_by) if isinstance(partition_by, list | tuple) else [partition_by]
    if not keys or not all(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys):
        raise InputError(f"partition_by={partition_by!r}: expected a column's name, or a list of distinct names.")
    for key in keys:
        if key not in schema.names:
            raise InputError(f"partition_by: there is no column {key!r}. The columns are {schema.names}.")
        if _UNFIT_NAME.search(key):
            raise InputError(f"partition_by: readers would not find {key!r} in a folder's name. Rename the column.")
        if not _can_name_folders(kind := schema.field(key).type):
            raise InputError(
                f"partition_by: column {key!r} is {kind}, which cannot name a folder. "
                "Choose one of text, numbers, booleans, dates or times."
            )
    if len(keys) == len(schema):
        raise InputError("partition_by names every column, which leaves none for the files. Leave one out.")
    return keys


def _can_name_folders(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return _can_name_folders(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return bool(kind.extension_name == "arrow.uuid")
    is_figure = pa.types.is_decimal(kind) or (pa.types.is_primitive(kind) and not pa.types.is_interval(kind))
    return is_figure or pa.types.is_null(kind) or family(kind) == "text"


def write(
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    keys: Sequence[str],
    folder: Folder,
    extension: str,
    write_file: WriteFile,
) -> None:
    """Nothing in the folder changes until every file is ready, and nothing goes until every new one is there."""
    _own_files(folder, extension)  # Refuse before the rows are asked for, which may be costly.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sorter = Sorter(scratch, schema, keys)
        for table in tables:
            sorter.add(table)
        names = {_file_name(keys, values, extension): values for values in sorter.finish()}
        drafts = {name: os.path.join(scratch, f"draft-{number}") for number, name in enumerate(names)}
        for name, values in names.items():
            write_file(drafts[name], sorter.take(values), sorter.schema)
        earlier = _own_files(folder, extension)

        def publish(name: str) -> None:
            if name not in earlier or not has_bytes_of(earlier[name], drafts[name]):
                folder.put(name, drafts[name])
            os.remove(drafts[name])

        folder.make([*earlier, *names])
        folder.each(publish, names)
    folder.each(folder.delete, sorted(earlier.keys() - names.keys()))


def _file_name(keys: Sequence[str], values: Values, extension: str) -> str:
    folder = "/".join(map(_folder_name, keys, values))
    return f"{folder}/{_stem(folder)}.{extension}"


def _stem(folder: str) -> str:
    return f"part-{digest_of('partition', folder)[:16]}"


def _folder_name(key: str, value: str | None) -> str:
    # Text that spells a null must not be read as one, and Windows drops a point at the end of a name.
    text = _NULL if value is None else re.sub(rf"^_(?={_NULL[1:]}$)|\.$", _escape, quote(value, safe=""))
    if len(f"{key}={text}".encode()) > _MAX_NAME_BYTES:
        raise InputError(
            f"partition_by: {excerpt(value)} in column {key!r} is too long for a folder's name. "
            "Partition by a shorter value, such as its start."
        )
    return f"{key}={text}"


def _escape(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"


def _is_own(name: str) -> bool:
    """A partition's file in any format, or what a killed write has left of one."""
    folder, _, file = name.rpartition("/")
    formats = r"(parquet|arrows?|[ct]sv|jsonl?)(\.(gz|gzip|zstd?|bz2|xz|zip))?"
    found = re.fullmatch(rf"(part-\w+)\.{formats}|\.(part-\w+)\.{formats}\.[0-9a-f]{{32}}\.tmp", file)
    return found is not None and _stem(folder) in found.groups()


def _own_files(folder: Folder, extension: str) -> Mapping[str, Place]:
    """What earlier writes left. Anything else that would be read together with the partitions is an error."""
    files = folder.files()
    own = {name: place for name, place in files.items() if _is_own(name)}
    sample = f"{_stem('')}.{extension}"  # Whether a note counts as data depends on the files beside it.
    others = {name: files[name] for name in files.keys() - own.keys()} | {sample: folder.place}
    if foreign := [file.relative for file in without_clutter(others) if file.relative != sample]:
        raise InputError(
            f"{folder.name}: holds {escaped(foreign[0])}, which is not one of its partitions and would be read "
            "as data. Move such files away, or write to another folder."
        )
    return own
