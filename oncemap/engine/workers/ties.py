"""Pickling what ties an object to the rest of its process: locks, a thread's own values, and weak references.

A lock arrives free, since whoever holds it here is not there to release it. What a weak reference leads to arrives with
it, and is kept alive, since whatever holds it here may not have been sent.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

Reduced = tuple[Any, ...]
_referents: list[object] = []  # those that have arrived, and that nobody has taken charge of


def take_referents() -> list[object]:
    """What the pickles that were loaded refer to weakly. The caller keeps it for as long as it uses them."""
    taken, _referents[:] = _referents[:], []
    return taken


def _weakly(kind: Callable[[object], object], referent: object) -> object:
    _referents.append(referent)
    return kind(referent)


def _keep(container: object, referents: list[object]) -> None:
    _referents.extend(referents)


def _fill(local: threading.local, values: dict[str, object]) -> None:
    vars(local).update(values)


def _reference(reference: Any) -> Reduced:
    referent = reference()
    return (weakref.ref, (set(),)) if referent is None else (_weakly, (type(reference), referent))


def _proxy(proxy: Any) -> Reduced:
    """Only its bound methods show what a proxy stands for."""
    return _weakly, (weakref.proxy, proxy.__repr__.__self__)


def _weak_dict(table: Any) -> Reduced:
    items = list(table.items())
    return type(table), (), items, None, iter(items), _keep


def _weak_set(members: Any) -> Reduced:
    return type(members), (listed := list(members),), listed, None, None, _keep


def _free(kind: Callable[[], object]) -> Callable[[object], Reduced]:
    return lambda lock: (kind, ())


REDUCERS: dict[type, Callable[[Any], Reduced]] = {
    type(threading.Lock()): _free(threading.Lock),
    type(threading.RLock()): _free(threading.RLock),
    threading._PyRLock: _free(threading._PyRLock),  # type: ignore[attr-defined]
    threading.Condition: lambda condition: (threading.Condition, (condition._lock,)),
    threading.BoundedSemaphore: lambda semaphore: (threading.BoundedSemaphore, (semaphore._initial_value,)),
    threading.local: lambda local: (threading.local, (), dict(vars(local)), None, None, _fill),
    **dict.fromkeys((weakref.ref, weakref.WeakMethod), _reference),
    **dict.fromkeys(weakref.ProxyTypes, _proxy),
    **dict.fromkeys((weakref.WeakKeyDictionary, weakref.WeakValueDictionary), _weak_dict),
    weakref.WeakSet: _weak_set,
}
