"""HTTP and API clients count by where they send requests and what they add to them.

Connections, credentials, time-outs and retries are left out.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, without

# Among a client's attributes, which its library names. Not "author", "sort_key" or "page_token".
_CREDENTIAL = re.compile(
    r"auth(?!or(?!i[sz]))|cookie|credential|identity|password|secret|signature|^key$"
    r"|(access|admin|api|app|client|license|private|subscription|webhook)[-_]?key(?![a-z])"
    r"|(?<!page.)(?<!page)(?<!next.)(?<!next)(?<!continuation.)(?<!continuation)token(?![a-z])",
    re.I,
)
# Among headers and parameters, which may be called anything. Not "signature_name" or "stop_token".
_SENT_CREDENTIAL = re.compile(
    r"(auth|authori[sz]ation|authentication|cookie|credentials?|password|secret|signature|^(x-)?(key|token)"
    r"|(access|admin|api|app|auth|client|license|private|secret|subscription|webhook)[-_]?key([-_]?id)?"
    r"|(access|api|app|auth|bearer|csrf|id|private|refresh|security|session|xsrf)[-_]?token)$",
    re.I,
)
_INCIDENTAL = re.compile(
    r"timeout|retr(y|ies)|telemetry|otel|tracer|platform|proxies|_on_call|^_state$|^verify$|^cert$|_was_default$|^_unchosen"
)


def public(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in pairs if not _SENT_CREDENTIAL.search(name)]


def names_credential(attribute: str) -> bool:
    return bool(_CREDENTIAL.search(attribute))


def _client(client: Any, *dropped: str, **members: Any) -> Parts:
    lazy = [name for name in vars(client) if isinstance(getattr(type(client), name, None), functools.cached_property)]
    unkeyed = [name for name in vars(client) if names_credential(name) or _INCIDENTAL.search(name)]
    parts = without(client, (*unkeyed, *lazy, *dropped), **members)
    parts.hidden = {}  # code that reads `.timeout` or `.api_key` from something else must not make these count
    return parts


def _httpx(client: Any) -> Parts:
    mounts = [(pattern.pattern, each) for pattern, each in client._mounts.items() if each and not _is_stock(each)]
    params, headers = public(client.params.multi_items()), public(client.headers.multi_items())
    return _client(client, _params=params, _headers=headers, _mounts=mounts)


def _is_stock(transport: Any) -> bool:
    return type(transport).__name__ in ("HTTPTransport", "AsyncHTTPTransport")


def _transport(transport: Any) -> Parts:
    return without(transport, ["_pool"], socket=getattr(transport._pool, "_uds", None))


def _session(session: Any) -> Parts:
    params = public(session.params.items()) if isinstance(session.params, dict) else session.params
    return _client(session, params=params, headers=public(session.headers.items()))


def _sdk(client: Any) -> Parts:
    headers, query = (public((getattr(client, name) or {}).items()) for name in ("_custom_headers", "_custom_query"))
    return _client(client, _custom_headers=headers, _custom_query=query)


def _aiohttp(session: Any) -> Parts:
    members = {"base_url": str(session._base_url), "headers": public(session.headers.items())}
    socket = getattr(session.connector, "path", None)
    return Parts(members | {"socket": socket} if socket else members)


def _pool_manager(manager: Any) -> Parts:
    headers = public(manager.headers.items())
    return Parts({"headers": headers} if headers else {}, typed=False)


def _boto(client: Any) -> Parts:
    meta = client.meta
    return Parts({"service": meta.service_model.service_name, "endpoint": meta.endpoint_url}, typed=False)


_HTTPX = {
    "BaseClient": _httpx,
    "HTTPTransport": _transport,
    "AsyncHTTPTransport": _transport,
    "URL": lambda url: [str(url.copy_with(userinfo=b""))],
}
REDUCERS = {
    **{f"{top}.{name}": reducer for top in ("httpx", "httpx2") for name, reducer in _HTTPX.items()},
    "requests.Session": _session,
    "requests.HTTPAdapter": lambda adapter: _client(
        adapter, "poolmanager", "proxy_manager", "_pool_connections", "_pool_maxsize", "_pool_block"
    ),
    "urllib3.PoolManager": _pool_manager,
    "aiohttp.ClientSession": _aiohttp,
    "botocore.BaseClient": _boto,
    # The clients of OpenAI, Anthropic, Groq and others come from one generator, and share their layout.
    "sdk.BaseClient": _sdk,
    **dict.fromkeys(("sdk.SyncAPIResource", "sdk.AsyncAPIResource"), lambda part: Parts({"client": part._client})),
}
