"""Functions under the decorators of `tenacity` and `wrapt`, which keep state of their own or cannot be pickled."""

from typing import Any

from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import Parts, without


def _retried(function: Any) -> Any:
    own = vars(function)
    if "retry" not in own or "__wrapped__" not in own:
        return NotImplemented
    return Parts({"function": Recipe(own["__wrapped__"]), "retry": own["retry"]})


def _wrapped(proxy: Any) -> Parts:
    names = ("__wrapped__", "_self_wrapper", "_self_instance", "_self_enabled")
    return Parts({name: getattr(proxy, name) for name in names})


REDUCERS = {
    "function of tenacity": _retried,
    "tenacity.BaseRetrying": lambda policy: without(policy, ["_local"]),
    **{f"{top}._FunctionWrapperBase": _wrapped for top in ("wrapt", "_wrappers")},
}
