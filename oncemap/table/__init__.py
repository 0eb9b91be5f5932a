"""Arrow data, with no thought of where it is stored.

types      casts without loss, and the type that holds two others; ``widening`` follows one schema over many tables
values     Python values to Arrow, and ``columns`` named ones to a table; ``formats`` gives it back to users' code
digests    of a column or of each row, by logical value
freeform   values that no type holds exactly, as JSON; ``shapes`` says which values have one type
categories of dictionary arrays
media      images, sounds and labels, which ``features`` describes
arrays     row numbers, and NumPy's memory as Arrow's
"""

from oncemap.table.arrays import (
    Positions,
    as_arrow,
    expand,
    groups,
    has_column,
    is_run,
    no_columns,
    only_columns,
    size_of,
)
from oncemap.table.columns import from_columns, from_rows
from oncemap.table.features import FILES, declared_schema, dictionary_digests, signature
from oncemap.table.formats import to_batch, to_lists, to_rows
from oncemap.table.media import decoder
from oncemap.table.types import (
    Mismatch,
    common_schema,
    common_type,
    conform,
    conform_table,
    depth,
    family,
    first_failure,
)
from oncemap.table.values import to_array
from oncemap.table.widening import Widening
