"""Hugging Face `datasets`: by rows and features, and not by the cache files or the lineage behind them."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, hide, without


def _dataset(data: Any) -> Parts:
    order = data._indices.table.column(0) if data._indices is not None else None
    members = {"columns": data.data.table.columns, "order": order, "features": data.features.to_dict()}
    return Parts(members | {"format": data.format, "indexes": data._indexes}, hide(data, ["info", "split"]))


def _stream(stream: Any) -> Parts:
    """Each pass starts its record of progress afresh. A state that was loaded to resume from is kept apart."""
    return without(stream, ["_state_dict", "_prepared_ex_iterable"])


REDUCERS = {
    "datasets.Dataset": _dataset,
    "datasets.IterableDataset": _stream,
    "datasets._BaseExamplesIterable": _stream,
}
