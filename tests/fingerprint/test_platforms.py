"""What only some Pythons have: lazy imports, interpreter pools, other ways to test a path, a link to the library."""

import os
import sys
from pathlib import Path

import pytest

import oncemap as om

HELPER = "FACTOR = {0}\ndef times(x):\n    return x * {0}\n"
LAZY_PROGRAM = """
import sys, warnings, oncemap as om
{statement}
warnings.simplefilter("error", UserWarning)

def scale(row):
    return {{"y": {expression}}}

before = om.key(scale)
result = om.dataset({{"x": [1]}}).map(scale, workers=int(sys.argv[1]))
scale({{"x": 1}})
assert om.key(scale) == before
print(result[0]["y"], result.run.rows_computed)
"""
LAZY_USES = {
    "a function": ("lazy from helper import times", "times(row['x'])"),
    "a module": ("lazy import helper", "helper.times(row['x'])"),
    "a constant": ("lazy from helper import FACTOR", "FACTOR * row['x']"),
    "a submodule": ("lazy import kit.helper", "kit.helper.times(row['x'])"),
    "one in another module": ("import front", "front.times(row['x'])"),
    "one by a computed name": ("import front", "getattr(front, 'times' * row['x'])(1)"),
    "one listed in __lazy_modules__": ("__lazy_modules__ = ['helper']\nfrom helper import times", "times(row['x'])"),
}

if sys.version_info >= (3, 15):

    @pytest.fixture
    def write_helper(tmp_path):
        def write(factor):
            for path in ("helper.py", "kit/helper.py"):
                (tmp_path / path).write_text(HELPER.format(factor))

        (tmp_path / "kit").mkdir()
        (tmp_path / "kit/__init__.py").write_text("")
        (tmp_path / "front.py").write_text("lazy from helper import times\n")
        return write

    @pytest.mark.parametrize("use", LAZY_USES)
    def test_an_edit_behind_a_lazy_import_changes_the_key_and_using_it_does_not(script, write_helper, use):
        program = LAZY_PROGRAM.format(statement=LAZY_USES[use][0], expression=LAZY_USES[use][1])
        write_helper(2)
        assert script(program, 1).stdout == "2 1\n"
        write_helper(30)
        assert script(program, 1).stdout == "30 1\n"

    def test_lazy_imports_reach_workers_and_hit_without_them(script, write_helper):
        statement = "lazy from helper import times\nlazy import front\nlazy import json"
        program = LAZY_PROGRAM.format(statement=statement, expression="json.dumps(front.times(times(row['x'])))")
        write_helper(2)
        assert [script(program, workers).stdout for workers in (2, 1)] == ["4 1\n", "4 0\n"]

    def test_a_lazy_import_that_would_fail_has_a_key_but_cannot_be_sent(script):
        program = LAZY_PROGRAM.format(statement="lazy import absent", expression="row['x'] or absent.value")
        assert "global absent is a builtins.lazy_import (No module" in script(program, 2, check=False).stderr
        assert script(program, 1).stdout == "1 1\n"

    def test_a_setting_in_a_library_that_is_imported_lazily_counts(script):
        program = """
            lazy import numpy as np
            import sys, oncemap as om
            np.UNIT = sys.argv[1]
            print(om.key(lambda: np.ones(1)))
        """
        assert script(program, "m").stdout != script(program, "km").stdout


if sys.version_info >= (3, 14):

    def test_a_step_can_use_a_pool_of_interpreters(script):
        done = script("""
            from concurrent.futures import InterpreterPoolExecutor
            import oncemap as om

            @om.memoize
            def step():
                with InterpreterPoolExecutor(1) as pool:
                    return pool.submit(abs, -1).result()

            print(step())
        """)
        assert done.stdout == "1\n"


@pytest.mark.skipif(sys.platform == "win32", reason="makes a link")
def test_a_step_that_logs_is_cached_where_python_is_behind_a_link(script, tmp_path):
    (tmp_path / "opt").symlink_to(sys.base_prefix)
    program = """
        import logging.handlers, oncemap as om
        log = logging.getLogger("etl")
        log.addHandler(logging.handlers.RotatingFileHandler("etl.log", maxBytes=10**6))
        step = om.memoize(lambda: log.warning("started"))
        step(), step()
        assert "/opt/" in logging.__file__
    """
    script(program, env={"PYTHONHOME": str(tmp_path / "opt")})
    assert (tmp_path / "etl.log").read_text() == "started\n"


PATH_TESTS = {
    "lexists": lambda root: os.path.lexists(os.path.join(root, "a", "done")),
    "exists": lambda root: Path(root, "a", "done").exists(),
    "is_file": lambda root: Path(root, "a", "done").is_file(),
    "a glob with no wildcard": lambda root: any(Path(root).glob("a/done")),
    "a glob that ends in a name": lambda root: any(Path(root).glob("*/done")),
    "rglob": lambda root: any(Path(root).rglob("a/done")),
}
if sys.version_info >= (3, 14):
    PATH_TESTS["info"] = lambda root: Path(root, "a", "done").info.exists()


@pytest.mark.parametrize("test", PATH_TESTS.values(), ids=PATH_TESTS)
def test_a_step_runs_again_when_a_path_that_it_tested_appears(test):
    step = om.memoize(lambda day: test(f"day{day:02d}"))
    os.makedirs("day01/a")
    assert not step(1)
    Path("day01/a/done").touch()
    assert step(1)
