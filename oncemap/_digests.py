"""The digest that names records, scopes and states: XXH3-128, as 32 hex digits."""

import json

from xxhash import xxh3_128_hexdigest

# `json.dumps` sets this up anew for each value, which takes longer than encoding a small one.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, json.JSONEncoder().default, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
)


def compact_json(value: object) -> str:
    """What ``json.dumps`` gives without spaces."""
    return "".join(_encode(value, 0))


def digest_of(*parts: object) -> str:
    """The digest of some JSON values."""
    return xxh3_128_hexdigest(compact_json(parts).encode())
