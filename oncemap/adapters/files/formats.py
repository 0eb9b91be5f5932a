"""What a file's name says about its format."""

from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.inputs.names import is_url, public

COLUMNAR = ("parquet", "arrow")
DELIMITED = ("csv", "tsv")
JSON = ("json", "jsonl")
TEXT = ("text",)
FORMATS = COLUMNAR + DELIMITED + JSON + TEXT

_BY_EXTENSION = {name: name for name in FORMATS} | {
    "pq": "parquet",
    "parq": "parquet",
    "arrows": "arrow",
    "feather": "arrow",
    "ipc": "arrow",
    "psv": "csv",
    "tab": "tsv",
    "jsonlines": "jsonl",
    "ndjson": "jsonl",
    "txt": "text",
}
_COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2", "xz": "xz", "zip": "zip"}


def usual_delimiter(format: str) -> str:
    return "\t" if format == "tsv" else ","


def from_name(name: str) -> tuple[str | None, str | None]:
    """The format and the compression that a file's extensions name."""
    extensions = name.replace("\\", "/").rpartition("/")[2].lower().split(".")[1:]
    compression = _COMPRESSIONS[extensions.pop()] if extensions and extensions[-1] in _COMPRESSIONS else None
    return _BY_EXTENSION.get(extensions[-1]) if extensions else None, compression


def file_name(path: str) -> str:
    """The part of a path or URL that has the file's extensions. In zip://a.csv::b.zip it is the first."""
    name = public(path)
    return next(part for part in name.split("::") if "://" in part) if is_url(name) else name


def resolve(path: str, format: str | None) -> tuple[str, str | None]:
    """The format and compression of a file, where a `format` that was asked for overrides its extension."""
    named, compression = from_name(file_name(path))
    if format is not None:
        named = _BY_EXTENSION.get(str(format).lower().lstrip("."))
    if named is None:
        cause = "its extension names no known format" if format is None else f"format={format!r} is not known"
        raise InputError(f"{escaped(public(path))}: {cause}. Pass format= one of {', '.join(map(repr, FORMATS))}.")
    return named, compression
