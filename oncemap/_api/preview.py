"""A dataset's first rows, for a notebook. It reads only those, and decodes no image or sound."""

import reprlib

import pyarrow as pa

from oncemap import _html
from oncemap._wording import counted
from oncemap.cache import Manifest
from oncemap.table import to_lists
from oncemap.table.media import is_media

_ROWS = 10
_COLUMNS = 30
_CELL_LENGTH = 120
_TYPE_LENGTH = 40


def as_html(manifest: Manifest) -> str:
    shown = manifest.only(list(manifest.columns)[:_COLUMNS])
    head = shown.slice(0, min(_ROWS, manifest.length))
    caption = f"Dataset of {counted(manifest.length, 'row')} and {counted(len(manifest.columns), 'column')}"
    if len(head) < manifest.length or len(shown.columns) < len(manifest.columns):
        caption += f", showing {counted(len(head), 'row')} and {counted(len(shown.columns), 'column')}"
    columns = [(_cut(field.name, _CELL_LENGTH), _cut(str(field.type), _TYPE_LENGTH)) for field in shown.schema]
    cells = [list(map(_cell, _values(head.select([name])))) for name in shown.columns]
    return _html.table(caption, columns, list(zip(*cells, strict=True)))


def _values(column: pa.Table) -> list[object]:
    field = column.schema.field(0)
    try:
        return column[0].to_pylist() if is_media(field) else to_lists(column)[field.name]
    except (ValueError, OverflowError):  # Arrow has values that Python has not, such as a date after the year 9999
        return [f"<{field.type}>"] * len(column)


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        value = value[:_CELL_LENGTH]
    return _cut(reprlib.repr(value) if isinstance(value, list | dict | tuple) else str(value), _CELL_LENGTH)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
