"""A folder that the `save_to_disk` of ``datasets`` wrote: which of its files hold rows, and what its columns mean."""

import json
import re
from typing import TYPE_CHECKING, Any

from oncemap._errors import InputError
from oncemap._extras import require
from oncemap.inputs.finding import DataFile

if TYPE_CHECKING:
    import pyarrow as pa

_MAX_STATE_BYTES = 16 << 20
_NEEDS_DATASETS = re.compile(rb'"_type": "(?!(?:Value|List|LargeList|Sequence)")')


def shards(folder: str, files: list[DataFile]) -> list[DataFile] | None:
    """The files with the rows, in order, or None for any other folder. A map may have left other Arrow files there."""
    if not any(file.relative.endswith("state.json") for file in files):
        return None
    root = min((file.relative for file in files), key=lambda name: name.count("/"))
    root = root[: root.rfind("/") + 1]  # An archive often wraps its files in one folder.
    if not all(file.relative.startswith(root) for file in files):
        return None
    named = {file.relative.removeprefix(root): file for file in files}
    if "dataset_dict.json" in named:
        splits = [name.removesuffix("/state.json") for name in named if name.endswith("/state.json")]
        folders = ", ".join(repr(f"{folder.rstrip('/')}/{root}{split}") for split in splits)
        unpack = "Unpack it, and read" if folder.lower().endswith(".zip") else "Read"
        raise InputError(f"{folder}: is a saved DatasetDict, which is several tables. {unpack} one split: {folders}.")
    if "state.json" not in named or "dataset_info.json" not in named:
        return None
    return _listed(folder, named)


def _listed(folder: str, named: dict[str, DataFile]) -> list[DataFile]:
    try:
        with named["state.json"].place.open() as file:
            state = json.loads(file.read(_MAX_STATE_BYTES))
        names = [str(entry["filename"]) for entry in state["_data_files"]]
    except Exception as error:  # Each backend has errors of its own.
        problem = f"state.json does not list a saved dataset's files ({type(error).__name__})"
        raise InputError(f"{folder}: {problem}. Save it again, or choose the files with a glob.") from None
    if missing := [name for name in names if name not in named]:
        raise InputError(f"{folder}: lacks {missing[0]!r}, which its state.json lists. Copy or save it again.")
    if not names or state.get("_indices_data_files"):
        raise InputError(
            f"{folder}: has no rows, or has their order in another file. "
            f"Use oncemap.dataset(datasets.load_from_disk({folder!r}))."
        )
    return [named[name] for name in names]


def schema_of(stored: "pa.Schema") -> "pa.Schema":
    """A shard's schema with the features that its metadata describes."""
    from oncemap.table import features

    described = (stored.metadata or {}).get(b"huggingface", b"")
    if not _NEEDS_DATASETS.search(described):
        return stored.remove_metadata()
    datasets: Any = require("datasets", "a saved dataset with labels, images or other features")
    return features.from_features(datasets.Features.from_dict(json.loads(described)["info"]["features"]))
