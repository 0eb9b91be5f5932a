"""`dateutil.tz.gettz`, which is an object that remembers the zones that it has given."""

from collections import OrderedDict
from pkgutil import resolve_name
from typing import Any
from weakref import WeakValueDictionary

from oncemap.fingerprint.reducers.parts import altered


def _unused(gettz: Any) -> Any:
    return altered(gettz, _GettzFunc__instances=WeakValueDictionary(), _GettzFunc__strong_cache=OrderedDict())


REDUCERS = {
    "dateutil.GettzFunc": _unused,
    "pickle of dateutil.GettzFunc": lambda gettz: (resolve_name, ("dateutil.tz:gettz",)),
}
