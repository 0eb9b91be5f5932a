"""Hugging Face ``datasets``: in (``reading``), out (``view``), and ``map`` in place of its own (``mapping``).

``streaming`` reads its datasets for a stream, and ``iterable`` maps an ``IterableDataset``.
"""

from oncemap._extras import refuse_if_old
from oncemap.adapters.hf.mapping import map_hf
from oncemap.adapters.hf.reading import from_hf
from oncemap.adapters.hf.view import to_hf

__all__ = ["from_hf", "map_hf", "to_hf"]

refuse_if_old("datasets")  # whatever is given one of its objects imports this package
