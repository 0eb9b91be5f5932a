"""``oncemap.map`` in place of ``datasets.Dataset.map``."""

from collections.abc import Callable
from typing import Any

from oncemap.adapters.hf.reading import from_hf
from oncemap.adapters.hf.view import to_hf
from oncemap.cache import Home
from oncemap.engine.map.shared import SharedMap
from oncemap.engine.options import MapOptions, updated
from oncemap.engine.wrapper import configuration


def map_hf(data: Any, function: Callable[..., Any], home: Home, given: MapOptions) -> Any:
    import datasets

    if isinstance(data, datasets.DatasetDict | datasets.IterableDatasetDict):
        return type(data)({split: map_hf(part, function, home, given) for split, part in data.items()})
    if isinstance(data, datasets.IterableDataset):
        from oncemap.adapters.hf.iterable import map_iterable

        return map_iterable(data, function, home, given)
    original = from_hf(data, home)
    plain, attached = configuration(function, "map")
    options = updated(attached, given)
    if data.format["type"] and options["batch_format"] == "python" and "batch_format" not in given:
        from oncemap.adapters.hf.formatted import Form, formatted

        form = Form(data.format["type"], data.format["format_kwargs"], data.features)
        function, given = formatted(form, plain, options), {}
    result, _ = SharedMap(home, original, "map", function, given).run()
    if isinstance(options["schema"], datasets.Features) and set(options["schema"]) == set(result.columns):
        result = result.only(options["schema"])
    return _in_format_of(data, to_hf(result, home, data.info, data.split))


def _in_format_of(data: Any, result: Any) -> Any:
    """New columns are formatted too, and those that the format left out stay out."""
    form, columns = data.format, None
    if data._format_columns is not None:
        columns = sorted(set(result.column_names) - (set(data.column_names) - set(form["columns"])))
    if form["type"] or columns is not None:
        result.set_format(form["type"], columns, form["output_all_columns"], **form["format_kwargs"])
    return result
