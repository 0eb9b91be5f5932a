"""``oncemap.map`` in place of ``datasets.Dataset.map``."""

from collections.abc import Callable
from typing import Any

from oncemap.adapters.hf.reading import from_hf
from oncemap.adapters.hf.view import to_hf
from oncemap.cache.cache import Cache
from oncemap.cache.options import MapOptions
from oncemap.cache.wrapper import configuration


def map_hf(data: Any, function: Callable[..., Any], cache: Cache, given: MapOptions) -> Any:
    import datasets

    if isinstance(data, datasets.DatasetDict):
        return type(data)({split: map_hf(part, function, cache, given) for split, part in data.items()})
    source = from_hf(data, cache)
    plain, attached = configuration(function)
    options = attached.updated(given)
    if data.format["type"] and options.batch_format == "python" and "batch_format" not in given and callable(plain):
        from oncemap.adapters.hf.formatted import formatted

        result = source.map(formatted(data, plain, options))
    else:
        result = source.map(function, **given)
    if isinstance(options.schema, datasets.Features) and set(options.schema) == set(result.column_names):
        result = result.select_columns(list(options.schema))
    return _in_format_of(data, to_hf(result, data.info, data.split))


def _in_format_of(data: Any, result: Any) -> Any:
    """New columns are formatted too, and those that the format left out stay out."""
    form, columns = data.format, None
    if data._format_columns is not None:
        columns = sorted(set(result.column_names) - (set(data.column_names) - set(form["columns"])))
    if form["type"] or columns is not None:
        result.set_format(form["type"], columns, form["output_all_columns"], **form["format_kwargs"])
    return result
