"""The options of Python and of common libraries that change results. Each reads as None while it has its default."""

import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import Any, NamedTuple

from oncemap.inputs import clock


class Option(NamedTuple):
    module: str  # which `read` and `write` are given
    owner: str  # it counts for code that reaches this library, or that runs this module of one
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object] | None = None  # puts a value in force, or the default for None
    is_by_thread: bool = False


def _unless(default: object, value: Any) -> Any:
    return None if value == default else value


def _differing(defaults: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any] | None:
    return {name: values[name] for name in defaults if name in values and values[name] != defaults[name]} or None


_DECIMAL = {"prec": 28, "rounding": "ROUND_HALF_EVEN", "Emin": -999999, "Emax": 999999, "capitals": 1, "clamp": 0}
_DECIMAL_TRAPS = ["DivisionByZero", "InvalidOperation", "Overflow"]


_decimal_fields, _DECIMAL_DEFAULTS = attrgetter(*_DECIMAL), tuple(_DECIMAL.values())


@cache
def _default_traps(decimal: Any) -> Any:
    context = decimal.Context(traps=[getattr(decimal, name) for name in _DECIMAL_TRAPS])  # its traps die with it
    return context.traps.copy()


def _read_decimal(decimal: Any) -> Any:
    context = decimal.getcontext()
    if _decimal_fields(context) == _DECIMAL_DEFAULTS and context.traps == _default_traps(decimal):
        return None
    traps = sorted(signal.__name__ for signal, is_on in context.traps.items() if is_on)
    values = {name: getattr(context, name) for name in _DECIMAL}
    return _differing(_DECIMAL | {"traps": _DECIMAL_TRAPS}, values | {"traps": traps})


def _write_decimal(decimal: Any, value: Any) -> None:
    values: dict[str, Any] = _DECIMAL | {"traps": _DECIMAL_TRAPS} | (value or {})
    decimal.setcontext(decimal.Context(**values | {"traps": [getattr(decimal, name) for name in values["traps"]]}))


def _read_locale(locale: Any) -> Any:
    names = {
        name: locale.setlocale(getattr(locale, name)) for name in ("LC_COLLATE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
    }
    return _differing(dict.fromkeys(names, "C"), names)


def _write_locale(locale: Any, value: Any) -> None:
    for name in (_read_locale(locale) or {}) | (value or {}):
        locale.setlocale(getattr(locale, name), (value or {}).get(name, "C"))


_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
_NUMPY_PRINTING = {
    "precision": 8,
    "threshold": 1000,
    "edgeitems": 3,
    "linewidth": 75,
    "suppress": False,
    "legacy": False,
}


def _read_numpy_errors(numpy: Any) -> Any:
    return {name: how for name, how in numpy.geterr().items() if how == "raise"} or None


def _pandas_options(is_for_display: bool) -> Option:
    def defaults(config: Any) -> Iterator[tuple[str, Any]]:
        for name, option in config._registered_options.items():
            if name.startswith(("display.", "styler.")) == is_for_display and name != "mode.chained_assignment":
                yield name, option.defval

    def read(config: Any) -> Any:
        found = {}
        for name, default in defaults(config):
            value = config._global_config
            for part in name.split("."):
                value = value[part]
            if value != default:
                found[name] = value
        return found or None

    def write(config: Any, value: Any) -> None:
        for name in (read(config) or {}) | (value or {}):
            config.set_option(name, (value or {}).get(name, config._registered_options[name].defval))

    return Option("pandas._config.config", "pandas.io.formats.format" if is_for_display else "pandas", read, write)


_DEVICES = ("cpu", "cuda", "mps", "xpu")


def _read_autocast(torch: Any) -> Any:
    if not torch._C._is_any_autocast_enabled():
        return None
    return {kind: torch.get_autocast_dtype(kind) for kind in _DEVICES if torch.is_autocast_enabled(kind)} or None


def _write_autocast(torch: Any, value: Any) -> None:
    for kind in (_read_autocast(torch) or {}) | (value or {}):
        torch.set_autocast_enabled(kind, kind in (value or {}))
        if kind in (value or {}):
            torch.set_autocast_dtype(kind, value[kind])


_SKLEARN = {"assume_finite": False, "transform_output": "default", "array_api_dispatch": False}
_DSPY = ("lm", "adapter", "rm")


def _read_dspy(dspy: Any) -> Any:
    return {name: value for name in _DSPY if (value := dspy.settings.get(name)) is not None} or None


def _write_dspy(dspy: Any, value: Any) -> None:
    overrides = sys.modules["dspy.dsp.utils.settings"].thread_local_overrides
    overrides.set(type(overrides.get())({**overrides.get(), **dict.fromkeys(_DSPY), **(value or {})}))


_SPACY_EXTENSIONS = ("doc_extensions", "span_extensions", "token_extensions")


def _read_spacy(module: Any) -> Any:
    tables = {name: getattr(module.Underscore, name) for name in _SPACY_EXTENSIONS}
    return {name: dict(sorted(table.items())) for name, table in tables.items() if table} or None


def _write_spacy(module: Any, value: Any) -> None:
    for name in _SPACY_EXTENSIONS:
        setattr(module.Underscore, name, dict((value or {}).get(name, {})))


def _flag(module: str, name: str, default: object) -> Option:
    """A value is read in a list, since None may be one."""
    return Option(
        module,
        module.partition(".")[0],
        lambda home: _unless([default], [getattr(home, name)]),
        lambda home, value: setattr(home, name, (value or [default])[0]),
    )


OPTIONS = {
    "time zone": Option("time", clock.LOCAL_TIME, lambda time: clock.zone()),
    "decimal context": Option("decimal", "decimal", _read_decimal, _write_decimal, is_by_thread=True),
    "locale": Option("locale", "locale", _read_locale, _write_locale),
    "numpy errors": Option(
        "numpy", "numpy", _read_numpy_errors, lambda numpy, value: numpy.seterr(**_NUMPY_ERRORS | (value or {})), True
    ),
    "numpy printing": Option(
        "numpy",
        "numpy._core.arrayprint",
        lambda numpy: _differing(_NUMPY_PRINTING, numpy.get_printoptions()),
        lambda numpy, value: numpy.set_printoptions(**_NUMPY_PRINTING | (value or {})),
    ),
    "pandas options": _pandas_options(is_for_display=False),
    "pandas display": _pandas_options(is_for_display=True),
    "torch dtype": Option(
        "torch",
        "torch",
        lambda torch: _unless(torch.float32, torch.get_default_dtype()),
        lambda torch, value: torch.set_default_dtype(value or torch.float32),
    ),
    "torch precision": Option(
        "torch",
        "torch",
        lambda torch: _unless("highest", torch.get_float32_matmul_precision()),
        lambda torch, value: torch.set_float32_matmul_precision(value or "highest"),
    ),
    "torch autocast": Option("torch", "torch", _read_autocast, _write_autocast, is_by_thread=True),
    "sklearn config": Option(
        "sklearn",
        "sklearn",
        lambda sklearn: _differing(_SKLEARN, sklearn.get_config()),
        lambda sklearn, value: sklearn.set_config(**_SKLEARN | (value or {})),
        is_by_thread=True,
    ),
    "keras floats": Option(
        "keras",
        "keras",
        lambda keras: _unless("float32", keras.config.dtype_policy().name),
        lambda keras, value: keras.config.set_dtype_policy(value or "float32"),
        is_by_thread=True,
    ),
    "dspy models": Option("dspy", "dspy", _read_dspy, _write_dspy),
    "spacy extensions": Option("spacy.tokens.underscore", "spacy", _read_spacy, _write_spacy),
    "PIL truncated images": _flag("PIL.ImageFile", "LOAD_TRUNCATED_IMAGES", False),
    "PIL largest image": _flag("PIL.Image", "MAX_IMAGE_PIXELS", 1024 * 1024 * 1024 // 4 // 3),
}
OWNERS = {option.owner for option in OPTIONS.values()}


def in_force(owners: Container[str] = OWNERS) -> dict[str, Any]:
    """The options that are not at their default, by name."""
    return {
        name: value
        for name, option in OPTIONS.items()
        if option.owner in owners and option.module in sys.modules and (value := _read(option)) is not None
    }


def _read(option: Option) -> Any:
    try:
        return option.read(sys.modules[option.module]) if option.module in sys.modules else None
    except (AttributeError, KeyError, RuntimeError, TypeError):  # another release of the library, or one half imported
        return None


@contextmanager
def applied(values: Mapping[str, Any]) -> Iterator[None]:
    """Put options in force in another thread or process, for a while."""
    with ExitStack() as stack:
        for name, value in values.items():
            option = OPTIONS[name]
            module = import_module(option.module)
            if option.write and (before := _read(option)) != value:
                option.write(module, value)
                stack.callback(option.write, module, before)
        yield


def of_this_thread(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if OPTIONS[name].is_by_thread}
