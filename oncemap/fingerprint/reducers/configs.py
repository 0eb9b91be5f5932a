"""OmegaConf: a config by its own entries, as written and as resolved, and not by the config around it."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from oncemap.fingerprint.reducers.parts import Parts, hide

_FLAGS = ("struct", "readonly", "convert", "allow_objects")
_REACHING_AROUND = ("_get_parent", "_get_root", "merge()", "merge_with()", "select()", "unsafe_merge()")


def _entry(config: Any, name: str) -> object:
    if name not in config.keys():  # noqa: SIM118  (`in` would say False of one that is "???")
        raise KeyError(name)
    try:
        return config[name]
    except KeyError as error:  # an interpolation that fails is not an entry that is absent
        raise ValueError(name) from error


def _value(config: Any, key: Any) -> object:
    node = config._get_node(key)
    if not node._is_interpolation() and not node._is_missing():
        return config[key]
    try:
        return (node._value(), config[key])
    except Exception:  # the function will meet the same error, if it reads this
        return (node._value(),)


def _config(config: Any) -> Parts:
    members: dict[str, Any] = {"(type)": OmegaConf.get_type(config), "(flags)": list(map(config._get_flag, _FLAGS))}
    if not isinstance(config._content, dict | list):  # it is None, missing or an interpolation as a whole
        members["(content)"] = config._content
    elif not isinstance(config, DictConfig):
        members["(items)"] = [_value(config, place) for place in range(len(config))]
    elif all(type(key) is str and key.isidentifier() for key in config._content):
        members |= {key: _value(config, key) for key in config._content}
    else:
        members["(entries)"] = {key: _value(config, key) for key in config._content}
    around = dict.fromkeys(_REACHING_AROUND, config._get_root)
    return Parts(members, around | hide(config, ["_parent", "_metadata"]))


REDUCERS = {"omegaconf.BaseContainer": _config, "entry of omegaconf.DictConfig": _entry}
