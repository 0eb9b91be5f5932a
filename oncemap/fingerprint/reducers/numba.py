"""Numba: a compiled function by its Python source and options, and not by what has been compiled so far."""

from collections.abc import Iterable, Iterator
from typing import Any

from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import Parts, hide


def _compiled(dispatcher: Any) -> dict[str, Any]:
    function = dispatcher.py_func
    return {
        "function": Recipe(function),
        "options": dict(sorted(dispatcher.targetoptions.items())),
        "locals": dispatcher.locals,
        "outdated": dict(_outdated(function, dispatcher.overloads.values())),
    }


def _outdated(function: Any, compilations: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Compiled code keeps the value that a variable had at the time, though it has been assigned since."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for compilation in compilations:
        blocks = getattr(compilation.type_annotation, "blocks", {})
        values: Any = (getattr(statement, "value", None) for block in blocks.values() for statement in block.body)
        for read in (value for value in values if type(value).__name__ in ("Global", "FreeVar")):
            is_cell = read.name in cells
            now = cells[read.name].cell_contents if is_cell else function.__globals__.get(read.name, read.value)
            is_equal_number = type(now) is type(read.value) and type(now) in (int, float) and now == read.value
            if now is not read.value and not is_equal_number:
                yield f"{read.name} for {compilation.signature}", read.value


def _dispatcher(dispatcher: Any) -> Parts:
    # Given signatures, it converts its arguments to one of them and compiles no more.
    fixed = [] if dispatcher._can_compile else [str(signature) for signature in dispatcher.nopython_signatures]
    members = _compiled(dispatcher) | {"fixed": fixed, "pipeline": dispatcher._compiler.pipeline_class}
    return Parts(members, hide(dispatcher, ("signatures", "py_func")))


def _ufunc(function: Any) -> Parts:
    fixed = function.types if function._frozen else []
    return Parts({"kernel": function._dispatcher, "identity": function.identity, "fixed": fixed})


def _generalised_ufunc(function: Any) -> Parts:
    state = function._reduce_states()
    signatures = [str(signature) for signature in state.pop("typesigs")]
    del state["py_func"], state["cache"]
    return Parts(state | {"kernel": function._dispatcher, "fixed": [] if state["is_dynamic"] else signatures})


REDUCERS = {
    "numba.Dispatcher": _dispatcher,
    "numba.UFuncDispatcher": lambda dispatcher: Parts(_compiled(dispatcher)),
    "numba.DUFunc": _ufunc,
    "numba.GUFunc": _generalised_ufunc,
    "numba.Type": lambda kind: Parts({"name": kind.name}),  # its `_code` comes from a process-wide counter
}
