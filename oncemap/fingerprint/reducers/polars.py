"""Polars: frames by their types and values, whatever their chunks."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Live, Parts


def _series(series: Any) -> Parts:
    kind = str(series.dtype)
    beyond_arrow = "Object" in kind or "Int128" in kind
    values = series.to_list() if beyond_arrow else series.to_arrow()
    return Parts({"name": series.name, "dtype": kind, "values": values})


def _expression(expression: Any) -> Any:
    if "AnonymousFunction" in expression.meta.serialize(format="json"):
        raise Live("a Polars expression that holds a Python function, whose code is out of reach")
    return [expression.meta.serialize(format="binary")]  # as JSON, infinities and NaN are all null


def _lazy(frame: Any) -> Any:
    raise Live("a Polars LazyFrame, whose data is not known until it is collected")


REDUCERS = {
    "polars.DataFrame": lambda frame: Parts({"height": frame.height, "columns": frame.get_columns()}),
    "polars.Series": _series,
    "polars.Expr": _expression,
    "polars.LazyFrame": _lazy,
}
