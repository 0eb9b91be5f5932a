"""``oncemap run`` is ``python``, with ``datasets`` patched if the program imports it."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

RUN = ("-m", "oncemap", "run")


def needs(library):
    return pytest.mark.skipif(not importlib.util.find_spec(library), reason=f"needs {library}")


def python(*args, **options):
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, **options)
    return done.returncode, done.stdout, done.stderr


LOOKS_AROUND = """
    import json, multiprocessing, sys

    def square(number):
        return number * number

    if __name__ == "__main__":
        heavy = {"datasets", "oncemap", "numpy", "click"} & set(sys.modules)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            squares = pool.map(square, [3])
        main = sys.modules["__main__"]
        about = sys.argv, sys.path, __file__, __package__, sorted(vars(main)), sys.flags.optimize, input()
        print(json.dumps([*about, sorted(heavy), squares]))
"""


@pytest.mark.parametrize("target", [["project/main.py"], ["-m", "project.main"]])
def test_the_program_sees_what_python_shows_it(write, target):
    write("project/main.py", LOOKS_AROUND)
    arguments = [*target, "--help", "-m", "--cache", "--", "two words"]
    ours = python("-O", *RUN, *arguments, input="typed")
    assert ours == python("-O", *arguments, input="typed")
    assert json.loads(ours[1])[-3:] == ["typed", [], [9]]


@pytest.mark.parametrize("source", ["raise SystemExit(7)", "1 / 0", "def (", "raise KeyboardInterrupt", None])
def test_exit_codes_and_tracebacks_are_pythons(write, source):
    if source:
        write("main.py", source)
    ours = python(*RUN, "main.py")
    assert ours == python("main.py") and ours[0] != 0


def test_the_users_own_sitecustomize_and_datasets_are_left_alone(write):
    write("site/sitecustomize.py", "print('customized')")
    write("datasets.py", "NAME = 'mine'")
    write(
        "main.py",
        "import datasets, sitecustomize as site; print(datasets.NAME, site.__file__, type(datasets.__loader__))",
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))}
    code, printed, errors = python("main.py", env=env)
    assert python(*RUN, "main.py", env=env) == (code, "customized\n" + printed, errors)  # oncemap is Python too
    assert code == 0


MAPS = """
    import os, sys
    import datasets

    def square(row):
        with open("calls.log", "a") as log:
            log.write(".")
        return {"square": row["n"] ** 2}

    squares = datasets.Dataset.from_dict({"n": range(int(sys.argv[1]))}).map(square)
    with open(f"sum-{os.environ.get('RANK', '')}.txt", "w") as file:
        file.write(str(sum(squares["square"])))
"""


@needs("datasets")
@needs("torch")
def test_ranks_under_torchrun_make_each_call_once(write, torchrun):
    write("train.py", MAPS)
    code, _, said = python(*RUN, "--cache", "chosen", "train.py", "3")
    assert code == 0 and "square: 3 rows, 3 computed" in said

    code, _, said = python(*torchrun, *RUN, "--cache", "chosen", "train.py", "5")
    assert code == 0, said
    assert sum(map(int, re.findall(r"square: 5 rows, (\d) computed", said))) == 2
    assert [Path(name).read_text() for name in ("calls.log", "sum-0.txt", "sum-1.txt")] == [".....", "30", "30"]
    assert not Path("cache").exists()


MAPS_ON_DISK = """
    import os, pathlib, time
    import datasets
    import oncemap

    def note_call():
        with open(f"{os.getpid()}.calls", "a") as log:
            log.write(".")
        time.sleep(0.05 * (len(list(pathlib.Path().glob("*.calls"))) < 2))

    @oncemap.transform(ignore=["note_call", "./"])
    def square(row):
        note_call()
        return {"square": row["n"] ** 2}

    assert list(datasets.load_from_disk("numbers").map(square)["square"]) == [n**2 for n in range(2000)]
"""


@needs("torch")
def test_ranks_share_the_map_of_a_dataset_on_disk(write, torchrun):
    pytest.importorskip("datasets").Dataset.from_dict({"n": range(2000)}).save_to_disk("numbers")
    write("train.py", MAPS_ON_DISK)
    code, _, said = python(*torchrun, *RUN, "train.py")
    assert code == 0, said
    calls = [len(path.read_text()) for path in Path().glob("*.calls")]
    assert sum(calls) == 2000 and len(calls) == 2, said


@needs("datasets")
def test_a_python_that_the_program_starts_is_patched_too(write):
    write("train.py", MAPS)
    write("launch.py", "import subprocess, sys; subprocess.run([sys.executable, 'train.py', '3'], check=True)")
    code, _, said = python(*RUN, "launch.py")
    assert code == 0 and "square: 3 rows, 3 computed" in said
