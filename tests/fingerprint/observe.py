"""Run one version of each case as a script would run, and record its key and result. See laws.py."""

import contextlib
import importlib
import json
import os
import pickle
import sys
import traceback
import types
from pathlib import Path

import cloudpickle

from oncemap import UnhashableError
from oncemap.fingerprint import Recipe, key, module_values, reducers


@contextlib.contextmanager
def program(folder):
    """A new `__main__` in a folder, of which nothing is left afterwards."""
    environment, path, main = dict(os.environ), list(sys.path), sys.modules["__main__"]
    sys.modules["__main__"] = module = types.ModuleType("__main__")
    sys.path[0] = str(folder)
    os.chdir(folder)
    importlib.invalidate_caches()
    try:
        yield vars(module)
    finally:
        for name, loaded in list(sys.modules.items()):
            if repr(str(folder))[1:-1] in repr(getattr(loaded, "__dict__", {}).get("__spec__")):
                del sys.modules[name]
        sys.modules["__main__"], sys.path[:] = main, path
        reducers.REGISTERED = {}
        os.environ.clear()
        os.environ.update(environment)


def observe(folder, ship):
    with program(folder) as names:
        names["__file__"] = str(folder / "main.py")
        exec(compile(Path("main.py").read_text(encoding="utf-8"), names["__file__"], "exec"), names)
        recipe = Recipe(names["f"], **names.get("OPTIONS", {}))
        try:
            found = {"key": key(recipe).to_json(), "again": key(recipe).to_json()}
        except UnhashableError as error:
            return {"refusal": str(error)}
        if ship:
            held = [(owner, name, vars(owner)[name]) for owner, name in module_values(recipe)]
            values = [each for each in held if isinstance(each[0], types.ModuleType) and vars(each[0]) is not names]
            Path("shipped").write_bytes(pickle.dumps((dict(os.environ), sys.path, cloudpickle.dumps((recipe, values)))))
        return found | {"result": repr(names["probe"]() if "probe" in names else names["f"](3))}


def receive(folder):
    with program(folder):
        environment, sys.path[:], data = pickle.loads(Path("shipped").read_bytes())
        os.environ.update(environment)
        recipe, values = pickle.loads(data)
        for module, name, value in values:
            setattr(module, name, value)
        return {"shipped": key(recipe).to_json()}


def main(root, side, *cases):
    results = []
    for number, case in enumerate(cases):
        travels = "stays" not in case.partition(":")[0]
        try:
            found = observe(Path(root, f"{number}-{side}"), travels and side == "1")
            if travels and side == "2" and "key" in found:
                found |= receive(Path(root, f"{number}-1"))
        except Exception:
            found = {"crash": traceback.format_exc()}
        results.append(found)
    Path(root, f"{side}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
