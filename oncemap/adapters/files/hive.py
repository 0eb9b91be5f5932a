"""The columns that folders such as year=2024 hold."""

from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import pyarrow as pa

from oncemap.adapters.files import cells
from oncemap.adapters.files.findings import Message
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import excerpt
from oncemap.adapters.files.sources import Source

Values = Mapping[str, pa.Scalar]
_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGERS = cells.Reading(pa.int64())


def values(sources: Sequence[Source], options: Options) -> list[Values]:
    """For each source, its value in each such column. They are integers if they all can be."""
    columns = {}
    for name, texts in _texts(sources).items():
        whole = options.type_of(name) is None and texts.null_count < len(texts) and _INTEGERS.fits(texts.drop_null())
        columns[name] = _INTEGERS.convert(texts) if whole else texts
    return [{name: columns[name][index] for name in source.partitions} for index, source in enumerate(sources)]


def warnings(sources: Sequence[Source], options: Options) -> list[Message]:
    """Of each column that would be integers but for a folder such as year=NA."""
    found: list[Message] = []
    for name, texts in _texts(sources).items():
        if options.type_of(name) is not None or not options.wants(name):
            continue
        spellings = texts.drop_null().unique().to_pylist()
        odd = [text for text in spellings if not _INTEGERS.may_fit(text)]
        numbers = len(spellings) - len(odd)
        if numbers and len(odd) == 1 and not odd[0].isdigit():  # With zeros in front, a number is a code.
            problem = f": the folder for {excerpt(odd[0])} makes column {name!r} text, though the others hold numbers."
            remedy = f' For null, name it {name}={_NULL}. To keep the text, pass dtype={{{name!r}: "string"}}.'
            found.append([sources[texts.index(odd[0]).as_py()], problem + remedy])
    return found


def _texts(sources: Sequence[Source]) -> dict[str, pa.ChunkedArray]:
    columns = {}
    for name in dict.fromkeys(name for source in sources for name in source.partitions):
        texts = (source.partitions.get(name, _NULL) for source in sources)
        columns[name] = pa.chunked_array([[None if text == _NULL else unquote(text) for text in texts]], pa.string())
    return columns
