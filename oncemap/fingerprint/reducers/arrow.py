"""Arrow: data by type and logical value, whatever its chunks, offsets or what lies under its nulls."""

from typing import Any

import pyarrow as pa

from oncemap.fingerprint.reducers.parts import Content, FileContent, Live, Parts, hide, live
from oncemap.table.digests import column_digest


def _type(kind: Any) -> Parts:
    members = {"name": str(kind), "fields": [kind.field(number) for number in range(kind.num_fields)]}
    if isinstance(kind, pa.BaseExtensionType):
        members["storage"] = kind.storage_type
    if isinstance(kind, pa.ExtensionType):
        members["parameters"] = kind.__arrow_ext_serialize__()
    if pa.types.is_dictionary(kind):
        members["values"] = kind.value_type
    return Parts(members)


def _field(field: Any) -> Parts:
    return Parts({"name": field.name, "type": field.type, "nullable": field.nullable, "metadata": field.metadata})


def _column(column: Any) -> Parts:
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    members = {"type": column.type, "length": len(column), "values": Content(lambda: column_digest(chunks))}
    if pa.types.is_dictionary(column.type) and column.type.ordered:
        members["order"] = [chunk.dictionary for chunk in chunks]
    layout = dict.fromkeys(("chunk", "chunks", "iterchunks", "num_chunks"), lambda: list(map(len, chunks)))
    codes = dict.fromkeys(("dictionary", "indices"), lambda: [(chunk.dictionary, chunk.indices) for chunk in chunks])
    return Parts(members, layout | codes | hide(column, ["offset", "offsets", "values"]))


def _table(table: Any) -> Parts:
    layout = {"to_batches": lambda: [len(batch) for batch in table.to_batches()]}
    return Parts({"schema": table.schema, "rows": table.num_rows, "columns": table.columns}, layout)


def _files(dataset: Any) -> Any:
    if dataset.filesystem.type_name != "local":
        raise Live
    fragments = [(fragment.path, str(fragment.partition_expression)) for fragment in dataset.get_fragments()]
    files = [(FileContent(path), partition) for path, partition in fragments]
    options = dataset._scan_options
    return Parts({"schema": dataset.schema, "format": dataset.format, "files": files, "filter": options.get("filter")})


REDUCERS = {
    "pyarrow.FileSystemDataset": _files,
    "pyarrow.DataType": _type,
    "pyarrow.Field": _field,
    "pyarrow.Schema": lambda schema: Parts({"fields": list(schema), "metadata": schema.metadata}),
    "pyarrow.Array": _column,
    "pyarrow.ChunkedArray": _column,
    "pyarrow.Table": _table,
    "pyarrow.RecordBatch": _table,
    "pyarrow.Scalar": lambda scalar: [pa.repeat(scalar, 1)],
    "pyarrow.Buffer": lambda buffer: Content(lambda: buffer),
    "pyarrow.RecordBatchReader": live,
}
