"""The libraries whose objects change with use, in real maps."""

import importlib.util

import pytest

from .lifetimes import OFFLINE
from .test_llms import server  # noqa: F401  (a fixture)

STEPS = {
    "dateutil": """
from dateutil.tz import gettz
step = lambda row: {"y": str(gettz(f"Etc/GMT+{len(row['text'])}"))}
""",
    "spacy": """
import spacy
nlp = spacy.blank("en")
nlp.add_pipe("attribute_ruler")
spacy.tokens.Doc.set_extension("size", getter=len)
step = lambda row: {"y": nlp(row["text"])._.size}
""",
    "dspy": """
import os, dspy
lm = dspy.LM("openai/small", api_base=os.environ["ECHO_URL"], api_key="none", model_type="chat", cache=False)
dspy.configure(lm=lm)
program = dspy.ChainOfThought("text -> answer")
step = lambda row: {"y": program(text=row["text"]).answer}
""",
}
MAPS = """
import oncemap as om
texts = ["hot tea", "cold milk", "warm toast", "old bread", "new jam"]
for size, workers in [(2, None), (3, None), (5, 2)]:
    print(om.dataset({"text": texts[:size]}).map(step, workers=workers).run.rows_computed)
"""


@pytest.mark.parametrize("library", STEPS)
def test_rows_are_reused_here_and_in_workers(script, library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    done = script(STEPS[library] + MAPS, env=OFFLINE)
    assert done.stdout.split() == ["2", "1", "2"], done.stderr
    assert "changed its own state" not in done.stderr
