"""Cells that are more than their stored form."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError


class MediaCodec:
    def schema(self, given: Any) -> pa.Schema:
        try:
            return given if isinstance(given, pa.Schema) else pa.schema(getattr(given, "arrow_schema", given))
        except (TypeError, ValueError) as error:
            raise InputError(f"schema must be a pyarrow schema, or a dict of pyarrow types by name: {error}") from None

    def decoder(self, field: pa.Field) -> Callable[[Any], Any] | None:
        return None

    def encode(self, name: str, cells: Any, declared: pa.Field | None) -> tuple[pa.Field, pa.Array] | None:
        return None
