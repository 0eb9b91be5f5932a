"""pydantic: a model class by its fields, validators and settings, and not by the schema compiled from them."""

import re
import sys
from typing import Any

from oncemap.fingerprint.reducers import langchain
from oncemap.fingerprint.reducers.parts import Parts

_COMPILED = (
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__", "__pydantic_complete__"),
    *("__pydantic_setattr_handlers__", "__pydantic_parent_namespace__", "__pydantic_fields_complete__"),
    "__signature__",
)


def _model_class(cls: Any, members: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in members.items() if name not in _COMPILED}
    if not members.get("__pydantic_complete__", True):  # its hints name classes that it will look up on first use
        home = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        words = re.findall(r"\w+", str([field.annotation for field in members.get("__pydantic_fields__", {}).values()]))
        kept["(awaited)"] = [home[word] for word in words if word in home]
    return kept


def _decorator(decorator: Any) -> Parts:
    return Parts({"name": decorator.cls_var_name, "func": decorator.func, "info": decorator.info})


def _instance(model: Any) -> Parts:
    extra = {name: getattr(model, f"__pydantic_{name}__", None) for name in ("extra", "private", "fields_set")}
    members = vars(model) | {f"({name})": value for name, value in extra.items()}
    if any(str(base.__module__).startswith("langchain_core.") for base in type(model).__mro__):
        return langchain.trimmed(model, members)  # not by its own table, since such a base may come after BaseModel
    return Parts(members)


REDUCERS = {
    "pydantic.BaseModel": _instance,
    "pydantic.ModelPrivateAttr": lambda private: [private.default, private.default_factory],
    "pydantic.Decorator": _decorator,
    "pydantic.TypeAdapter": lambda adapter: Parts({"type": adapter._type, "config": adapter._config}),
    "subclass of pydantic.BaseModel": _model_class,
}
