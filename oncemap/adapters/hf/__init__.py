"""Hugging Face ``datasets``: in (``reading``), out (``view``), and ``map`` in place of its own (``mapping``).

``streaming`` reads its datasets for a stream, and ``iterable`` maps an ``IterableDataset``. ``patch/`` caches
the calls that its own ``map`` and ``filter`` make.
"""

from oncemap._extras import refuse_if_old
from oncemap.adapters.hf.mapping import apply_to_hf
from oncemap.adapters.hf.reading import from_hf
from oncemap.adapters.hf.view import to_hf

__all__ = ["apply_to_hf", "from_hf", "to_hf"]

refuse_if_old("datasets")  # whatever is given one of its objects imports this package
