"""The errors that oncemap raises. Each message says what failed, where, and what to do."""


class OncemapError(Exception):
    """Base of oncemap's errors."""

    __module__ = "oncemap"


class UnhashableError(OncemapError):
    """A value that a function depends on cannot be put in a key."""

    __module__ = "oncemap"


class TransformError(OncemapError):
    """A function raised, returned something that cannot be stored, or could not be run."""

    __module__ = "oncemap"


class InputError(OncemapError):
    """A file, column or option is missing or malformed."""

    __module__ = "oncemap"


class CacheError(OncemapError):
    """The cache is damaged, out of reach or cannot be written."""

    __module__ = "oncemap"
