"""The digest that names records, scopes and states: XXH3-128, as 32 hex digits."""

import json

from xxhash import xxh3_128_hexdigest


def digest_of(*parts: object) -> str:
    """The digest of some JSON values."""
    return xxh3_128_hexdigest(json.dumps(parts, separators=(",", ":")).encode())
