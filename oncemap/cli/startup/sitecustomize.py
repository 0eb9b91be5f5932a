"""What ``oncemap run`` has each Python do as it starts: patch ``datasets`` once the program has imported it.

Python imports this file because its folder is on $PYTHONPATH. It then takes itself out of the way, and it imports
nothing of oncemap's before it is needed. A child process may be another Python, so this keeps to old syntax.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _PatchOnImport:
    """A finder that lets the others find ``datasets``, and adds a step to its loading."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != "datasets":
            return None
        for finder in sys.meta_path:
            is_other = finder is not self and hasattr(finder, "find_spec")
            spec = finder.find_spec(name, path, target) if is_other else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _PatchingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _PatchingLoader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if "datasets.arrow_dataset" in sys.modules:  # or else it is a module of the user's with the same name
            _patch()


def _patch() -> None:
    try:
        from oncemap._api.patching import patch_datasets

        patch_datasets()
    except Exception as error:
        print(f"oncemap: datasets is not patched in {sys.executable}: {error}", file=sys.stderr)


def _run_the_usual_sitecustomize() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if os.path.normcase(entry) != os.path.normcase(folder)]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)  # the import of this file ends by looking there


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _PatchOnImport())
    _run_the_usual_sitecustomize()
