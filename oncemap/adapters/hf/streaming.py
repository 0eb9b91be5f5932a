"""The datasets of ``datasets`` as the source of a stream, with their cells in stored form."""

from collections.abc import Generator
from copy import deepcopy
from typing import Any

import datasets
import pyarrow as pa
from datasets.iterable_dataset import FormattedExamplesIterable

from oncemap._errors import InputError
from oncemap.engine.stream.cursor import Cursor
from oncemap.engine.stream.plan import Source
from oncemap.engine.stream.rows import RowCursor
from oncemap.engine.stream.sources import TableCursor, Tables
from oncemap.table import declared_schema

_ROWS = 1000  # to a read


def source_of_hf(data: Any) -> Source:
    if isinstance(data, datasets.DatasetDict | datasets.IterableDatasetDict):
        if len(data) != 1:
            raise InputError(f"a {type(data).__name__} is several tables. Choose one of its splits: {list(data)}.")
        return source_of_hf(*data.values())
    if not isinstance(data, datasets.Dataset | datasets.IterableDataset):
        raise InputError(f"cannot stream a datasets.{type(data).__name__}. Give a Dataset or an IterableDataset.")
    return HfRows(data)


class HfRows:
    """Its format is not applied, as it is not by ``oncemap.dataset``."""

    def __init__(self, data: Any) -> None:
        self._data = data

    @property
    def is_split_by_node(self) -> bool:
        return getattr(self._data, "_distributed", None) is not None

    def open(self) -> Cursor:
        data = self._data
        if isinstance(data, datasets.Dataset):
            return TableCursor(_tagged(_slices(data), data.features))
        # The epoch, the node and a loaded state count. The features stay, since the form of a state may depend on them.
        plain = datasets.IterableDataset(data._ex_iterable, data.info, **order_of(data))
        plain.set_epoch(data.epoch)
        plain._starting_state_dict = data._starting_state_dict
        rows = 1 if data._starting_state_dict else _ROWS  # a state that was saved row by row counts in those
        examples = plain._prepare_ex_iterable_for_iteration(batch_size=rows)
        is_decoded = data.features and data._ex_iterable.features != data.features  # by one more layer
        return cursor_over(examples.ex_iterable if is_decoded else examples, data.features)

    def __oncemap_key__(self) -> object:
        return self._data

    def __repr__(self) -> str:
        return f"a datasets.{type(self._data).__name__}"


def order_of(data: Any) -> dict[str, Any]:
    """The arguments that give a new ``IterableDataset`` the order and share of another. Later releases have fewer."""
    names = [name for name in ("distributed", "shuffling") if hasattr(data, f"_{name}")]
    return {name: deepcopy(getattr(data, f"_{name}")) for name in names}


def cursor_over(examples: Any, features: Any) -> Cursor:
    """``examples`` is what an ``IterableDataset`` iterates beneath its format."""
    features = features or examples.features
    if not features and getattr(examples, "rows_given", None) == 0:  # a map of ours: its tables say more than its rows
        return examples.open_cursor()  # type: ignore[no-any-return]
    if not examples.iter_arrow:
        return RowCursor(_rows(examples, features), declared_schema(features))
    typed = FormattedExamplesIterable(examples, formatting=None, features=features, token_per_repo_id={})
    return TableCursor(_tagged((table for _, table in typed.iter_arrow()), features))


def _rows(examples: Any, features: Any) -> Generator[dict[str, Any], None, None]:
    """Plain values are cast as ``datasets`` casts them. The cursor encodes the others."""
    values = {name: feature for name, feature in (features or {}).items() if isinstance(feature, datasets.Value)}
    for _, example in examples:
        row = dict.fromkeys(features or ()) | dict(example)
        yield row | {name: value.encode_example(row[name]) for name, value in values.items() if row[name] is not None}


def _slices(data: Any) -> Tables:
    unformatted = data.with_format("arrow")
    for start in range(0, len(data), _ROWS):
        yield unformatted[start : start + _ROWS]


def _tagged(tables: Tables, features: Any) -> Tables:
    if not features:
        yield from tables
        return
    schema = declared_schema(features)
    yield pa.Table.from_batches([], schema)
    for table in tables:
        yield pa.Table.from_arrays(table.select(schema.names).columns, schema=schema)
