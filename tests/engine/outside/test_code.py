"""Variables, libraries and code that no key reaches."""

import os

import pytest

import oncemap as om

ROWS = 'om.dataset({"x": ["Ab", "cD"]})'
OUTER = "import beneath\ndef fold(text): return beneath.fold(text)"


@pytest.mark.parametrize("options", ["", "workers=2", "workers=om.Workers(2, kind='thread')"])
def test_a_library_beneath_the_named_one(options, library, program):
    source = f"import outer\n{ROWS}.map(lambda row: {{'y': outer.fold(row['x'])}}, {options})"
    library("outer", OUTER), library("beneath", "fold = str.lower"), library("unused", "")
    assert program("import unused\n" + source) == (["ab", "cd"], 2)
    library("unused", "", "2.0")
    assert program("import unused\n" + source) == (["ab", "cd"], 0)
    library("beneath", "fold = str.upper", "2.0")
    assert program(source.replace("}, ", "}, ignore='package:beneath', ")) == (["ab", "cd"], 0)
    assert "matches nothing" not in program.stderr
    assert program(source) == (["AB", "CD"], 2)
    assert "package beneath changed: 1.0 -> 2.0" in program.stderr


def test_a_package_of_data_that_a_library_loads_by_name(library, program):
    source = f"import outer\n{ROWS}.map(lambda row: {{'y': outer.load('words').FIRST}})"
    library("outer", "import importlib\ndef load(name): return importlib.import_module(name)")
    for version in "12":
        library("words", f"FIRST = {version}", version)
        assert [program(source), program(source)] == [([int(version)] * 2, rows) for rows in (2, 0)]


def test_a_library_that_a_step_reaches_after_much_other_work(library, script):
    source = """
        import oncemap as om, outer
        @om.memoize
        def step():
            sum(len(str(number)) for number in range(300_000))
            return outer.fold("Ab")
        print(step())
    """
    library("outer", OUTER), library("beneath", "fold = str.lower")
    assert script(source).stdout == "ab\n"
    library("beneath", "fold = str.upper", "2.0")
    assert script(source).stdout == "AB\n"


PLUGINS = {
    "function": "def fold(text): return getattr(text, HOW)()\nhost.use(fold)",
    "method": "class Folder:\n    def fold(self, text): return getattr(text, HOW)()\nhost.use(Folder().fold)",
    "lambda": "host.use(lambda text: getattr(text, HOW)())",
}


@pytest.mark.parametrize("plugin", PLUGINS)
def test_code_that_was_registered_with_a_library(plugin, library, program, write):
    library(
        "host",
        "import collections\nsteps = collections.deque()\nuse = steps.append\ndef run(text): return steps[0](text)",
    )
    source = f"import host, plugin\n{ROWS}.map(lambda row: {{'y': host.run(row['x'])}})"
    for how, expected in [("lower", ["ab", "cd"]), ("upper", ["AB", "CD"])]:
        write({"plugin.py": f"import host\nHOW = {how!r}\n{PLUGINS[plugin]}"})
        assert [program(source), program(source)] == [(expected, 2), (expected, 0)]


def test_a_class_in_a_pickle(program, script, write):
    source = f"import pickle\n{ROWS}.map(lambda row: {{'y': pickle.load(open('model', 'rb')).LIMIT}})"
    write({"models.py": "class Model:\n    LIMIT = 1"})
    script("import models, pickle; pickle.dump(models.Model(), open('model', 'wb'))")
    assert program(source) == ([1, 1], 2)
    write({"models.py": "# A comment.\nclass Model:\n    LIMIT = 1\ndef other(): pass"})
    assert program(source) == ([1, 1], 0)
    write({"models.py": "class Model:\n    LIMIT = 2"})
    assert program(source) == ([2, 2], 2)
    assert "the code of models.Model changed" in program.stderr


def test_ignored_code_stays_ignored(program):
    source = f"def note(): return 1\n{ROWS}.map(lambda row: {{'y': bool(note())}}, ignore='note')"
    assert [program(source), program(source.replace("return 1", "return 2"))] == [([True] * 2, 2), ([True] * 2, 0)]


def test_a_program_on_the_path(program, write):
    source = f"import subprocess\n{ROWS}.map(lambda row: {{'y': int(subprocess.check_output('answer'))}})"
    for number in (1, 2):
        write({"bin/answer": f"#!/bin/sh\necho {number}"})
        os.chmod("bin/answer", 0o755)
        path = {"PATH": os.path.abspath("bin") + os.pathsep + os.environ["PATH"]}
        assert [program(source, env=path) for _ in range(2)] == [([number] * 2, 2), ([number] * 2, 0)]


ENVIRONMENT = """
    import functools, os
    def get(name): return os.environ.get(name, "")
    def search(prefix): return "".join(value for name, value in os.environ.items() if name.startswith(prefix))
    once = functools.cache(get)
"""


@pytest.mark.parametrize("reader", ["get", "search", "once"])
def test_a_variable_that_a_library_reads(reader, library, program, cache_dir):
    library("conf", ENVIRONMENT)
    source = f"""
        import conf
        def look(row):
            conf.get("SERVICE_API_KEY"), conf.get("SLURM_JOB_ID"), conf.get("OMP_NUM_THREADS")
            return {{"y": conf.{reader}("MAX_TOKENS")}}
        om.dataset({{"x": [0]}}).map(lambda row: look(row))
        {ROWS}.map(look)
    """
    assert program(source) == (["", ""], 2)
    assert program(source, env={"SERVICE_API_KEY": "a", "SLURM_JOB_ID": "7", "OMP_NUM_THREADS": "1"})[1] == 0
    assert program(source, env={"MAX_TOKENS": "hunter2"})[0] == ["hunter2"] * 2
    assert not any(b"hunter2" in path.read_bytes() for path in cache_dir.glob("v1/[cekr]*/**/*.*"))


def test_a_schedulers_variable_counts_for_the_users_own_code(monkeypatch):
    def setting(name):
        return os.environ[name]

    for task in "01":
        monkeypatch.setenv("SLURM_ARRAY_TASK_ID", task)
        assert om.map({"x": [0]}, lambda row: {"y": setting("SLURM_ARRAY_TASK_ID")})["y"] == [task]


def test_a_copy_of_the_environment_leaves_out_the_shells_own(program):
    source = f"import os\n{ROWS}.map(lambda row: {{'y': os.environ.copy().get('STYLE', '')}})"
    runs = [program(source, env=env) for env in ({"SHLVL": "1"}, {"SHLVL": "2"}, {"STYLE": "a"})]
    assert runs == [(["", ""], 2), (["", ""], 0), (["a", "a"], 2)]


def test_the_variables_of_workers_count_as_they_are_given(library, program):
    library("conf", ENVIRONMENT)
    source = f"""
        import conf, sys
        {ROWS}.map(lambda row: {{"y": conf.get("STYLE")}}, workers=om.Workers(2, env={{"STYLE": sys.argv[1]}}))
    """
    assert [program(source, style) for style in "aab"] == [(["a", "a"], 2), (["a", "a"], 0), (["b", "b"], 2)]


def test_another_tracer_goes_on_working(script, write):
    source = """
        import sys, pyarrow as pa, oncemap as om
        lines = set()
        def trace(frame, event, arg):
            if frame.f_code is number.__code__:
                lines.add(frame.f_lineno)
                return trace
        def number(row):
            path = row["name"] + ".txt"
            return {"y": int(pa.OSFile(path).read())}
        sys.settrace(trace)
        print(om.map({"name": ["a"]}, number)["y"], len(lines), sys.gettrace() is trace)
    """
    for number in "12":
        write({"a.txt": number})
        assert script(source).stdout == f"[{number}] 3 True\n"


def test_threads_that_start_tracing_at_once(script):
    source = """
        import sys, time, oncemap as om
        sys.addaudithook(lambda event, _: event == "sys.settrace" and time.sleep(0.001))
        print(sum(om.map({"x": range(200)}, lambda row: {"y": row["x"]}, workers=om.Workers(8, kind="thread"))["y"]))
    """
    assert script(source).stdout == "19900\n"


def test_a_hit_adds_no_hook(script):
    source = """
        import sys, oncemap as om
        om.map({"name": ["main.py"]}, lambda row: {"y": len(open(row["name"]).read())})
        print("oncemap.inputs.watch.session" in sys.modules)
    """
    assert [script(source).stdout for _ in range(2)] == ["True\n", "False\n"]
