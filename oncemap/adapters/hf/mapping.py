"""``oncemap.map`` and ``oncemap.filter`` in place of the methods of a ``datasets.Dataset``."""

from collections.abc import Callable
from typing import Any, Literal

from oncemap._errors import warn
from oncemap.adapters.hf.reading import from_hf
from oncemap.adapters.hf.view import to_hf
from oncemap.cache import Home
from oncemap.engine.map.shared import SharedMap
from oncemap.engine.options import MapOptions, updated
from oncemap.engine.wrapper import configuration


def apply_to_hf(
    kind: Literal["map", "filter"], data: Any, function: Callable[..., Any], home: Home, given: MapOptions
) -> Any:
    import datasets

    if isinstance(data, datasets.DatasetDict | datasets.IterableDatasetDict):
        return type(data)({split: apply_to_hf(kind, part, function, home, given) for split, part in data.items()})
    if isinstance(data, datasets.IterableDataset):
        from oncemap.adapters.hf.iterable import apply_to_iterable

        return apply_to_iterable(kind, data, function, home, given)
    original = from_hf(data, home)
    if given.get("cache_file_name") or any((given.get("cache_file_names") or {}).values()):
        warn(
            "the result is kept in oncemap's cache, so no file is written at cache_file_name.\n"
            "  If you need that file, call the dataset's own method under oncemap.patch_datasets()."
        )
    plain, attached = configuration(function, kind)
    options = updated(attached, given)
    if data.format["type"] and options["batch_format"] == "python" and "batch_format" not in given:
        from oncemap.adapters.hf.formatted import Form, formatted

        form = Form(data.format["type"], data.format["format_kwargs"], data.features)
        function, given = formatted(kind, form, plain, options), {}
    result, _ = SharedMap(home, original, kind, function, given).run()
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
