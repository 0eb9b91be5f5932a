"""LangChain: its objects without what they work out on first use, and its models without their credentials."""

import functools
from typing import Any

from oncemap.fingerprint.reducers import clients, limiters
from oncemap.fingerprint.reducers.parts import Parts, altered, hide

_DERIVED = ("_serialized", "_injected_args_keys", "_client", "_async_client")
_PACING = ("rate_limiter", "max_retries", "timeout", "request_timeout", "default_request_timeout")
_CALLERS = ("BaseLanguageModel", "Embeddings")  # the bases of what calls an API


def trimmed(model: Any, members: dict[str, Any]) -> Parts:
    """The members of a pydantic model that has one of LangChain's classes among its bases."""
    cls = type(model)
    derived = [name for name in _DERIVED if _is_library_cache(getattr(cls, name, None))]
    unkeyed = []
    if any(base.__name__ in _CALLERS for base in cls.__mro__):
        declared = _library_fields(cls) & members.keys()
        unkeyed = [name for name in declared if name in _PACING or _is_credential(name, members[name])]
        if "default_headers" in declared and members["default_headers"]:
            members["default_headers"] = clients.public(members["default_headers"].items())

    kept = {name: value for name, value in members.items() if name not in (*derived, *unkeyed)}
    kept["(fields_set)"] = kept["(fields_set)"].difference(unkeyed)
    if "_tool_call_schema_memo" in (kept["(private)"] or ()):
        kept["(private)"] = kept["(private)"] | {"_tool_call_schema_memo": None}
    return Parts(kept, hide(model, unkeyed))


def _is_library_cache(member: object) -> bool:
    return isinstance(member, functools.cached_property) and member.func.__module__.startswith("langchain_")


def _library_fields(cls: type) -> set[str]:
    bases = (base for base in cls.__mro__ if base.__module__.startswith("langchain_"))
    return {name for base in bases for name in vars(base).get("__pydantic_fields__", ())}


def _is_credential(name: str, value: object) -> bool:
    return name.endswith("api_key") or (type(value).__name__ == "SecretStr" and clients.names_credential(name))


REDUCERS = {
    "langchain_core.RunnableLambda": lambda step: altered(step, ["deps"], _repr=None),
    "langchain_core.BaseRateLimiter": limiters.limiter,
}
