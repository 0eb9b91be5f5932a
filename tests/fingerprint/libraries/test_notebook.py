"""One function has one key in a script, in an imported module and in a notebook, however often its cells are run."""

import sys

import pytest

CELLS = [
    "import dataclasses, logging, math, oncemap, re\nfrom pathlib import Path",
    "LIMIT, WORD, log = 5, re.compile('[a-z]+'), logging.getLogger(__name__)",
    """
@dataclasses.dataclass
class Span:
    start: int
    def wide(self):
        return math.sqrt(self.start) > LIMIT
""",
    """
def clean(row):
    with open("stop.txt") as stop, open("calls.log", "a") as calls:
        calls.write(".")
        log.debug("row %s", row)
        return [Span(len(word)).wide() for word in WORD.findall(row) if word not in stop.read()]
""",
]
SHOW = "print(oncemap.key(clean))"


@pytest.fixture
def run_cell(tmp_path):
    pytest.importorskip("ipykernel")
    manager = pytest.importorskip("jupyter_client").KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=str(tmp_path))
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)

    def run(source):
        output = []
        reply = client.execute_interactive(source, output_hook=output.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(message["content"]["text"] for message in output if message["msg_type"] == "stream")

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_script_module_and_notebook(run_cell, script, tmp_path):
    (tmp_path / "stop.txt").write_text("the")
    (tmp_path / "steps.py").write_text("\n".join(CELLS))
    expected = script("\n".join([*CELLS, SHOW])).stdout
    assert script(f"import oncemap\nfrom steps import clean\n{SHOW}").stdout == expected
    for _ in range(2):
        for cell in [*CELLS, "clean('a fox')"]:
            run_cell(cell)
        assert run_cell(SHOW) == expected
    run_cell("LIMIT = 6")
    assert run_cell(SHOW) != expected

    run_cell("def dynamic(row):\n    return globals()[row]")
    run_cell("del log")
    assert run_cell("print(oncemap.key(dynamic))") == run_cell("1 + 1\nprint(oncemap.key(dynamic))")
