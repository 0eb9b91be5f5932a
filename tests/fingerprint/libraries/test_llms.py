"""LangChain and DSPy, against a server on this machine that answers with a digest of what it was asked."""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from .lifetimes import suite


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = str(zlib.crc32(json.dumps(request, sort_keys=True).encode()))
        answer = json.dumps({"plan": "so", "reasoning": "so", "answer": answer})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answer}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        reply = {"id": "1", "object": "chat.completion", "model": "small", "choices": [choice], "usage": usage}
        kind, content = "application/json", json.dumps(reply)
        if request.get("stream"):
            choice["delta"] = choice.pop("message")
            kind, content = "text/event-stream", f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module", autouse=True)
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as running, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        patch.setenv("ECHO_URL", f"http://127.0.0.1:{running.server_port}/v1")
        yield
        running.shutdown()


PREAMBLE = """import os, dspy, pydantic
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.rate_limiters import InMemoryRateLimiter
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
def chat(model="small", api_key="none", **options):
    return ChatOpenAI(model=model, base_url=os.environ["ECHO_URL"], api_key=api_key, **options)
PLAIN = dict(model_type="chat", cache=False)
def lm(model="small", api_key="none", **options):
    return dspy.LM(f"openai/{model}", api_base=os.environ["ECHO_URL"], api_key=api_key, **PLAIN, **options)
dspy.configure(lm=lm())
"""
CHAIN = "def f(text):\n    return chain.invoke(dict(text=text))"
PROGRAM = "def f(text):\n    return program(text=text).answer"
PROMPT = 'prompt = ChatPromptTemplate.from_template("Shorten {text}")'

observed, test_case = suite(
    f"""
=== differ: a template
chain = ChatPromptTemplate.from_messages([("system", <<"Be kind"|"Be brief">>), ("user", "{{text}}")])
def f(text):
    return chain.invoke(dict(text=text)).to_string()
=== same, stays: a chain with another API key, rate, time-out and count of retries
{PROMPT}
limiter = InMemoryRateLimiter(requests_per_second=<<100|200>>)
model = chat(api_key=<<"a"|"b">>, rate_limiter=limiter, <<|timeout=30, max_retries=1>>)
chain = dict(text=RunnablePassthrough()) | prompt | model | StrOutputParser() | RunnableLambda(lambda text: text[:5])
<<|repr(chain); chain.get_graph()>>
{CHAIN}
=== differ, stays: a chat model's name
{PROMPT}
chain = prompt | chat(<<"small"|"big">>) | StrOutputParser()
{CHAIN}
=== differ, stays: a limit on tokens
{PROMPT}
chain = prompt | chat(max_tokens=<<5|6>>) | StrOutputParser()
{CHAIN}
=== differ: a step of a chain
chain = RunnableLambda(lambda row: row["text"]) | (lambda text: text[:<<1|2>>])
{CHAIN}
=== differ, stays: the description of a structured output
{PROMPT}
class Reply(pydantic.BaseModel):
    answer: str = pydantic.Field(description=<<"short"|"long">>)
chain = prompt | chat().with_structured_output(Reply)
{CHAIN}
=== same, stays: a structured output
{PROMPT}
class Reply(pydantic.BaseModel):
    answer: str
chain = prompt | chat(api_key=<<"a"|"b">>).with_structured_output(Reply)
{CHAIN}
=== differ: a tool
@tool
def chain(text: str) -> str:
    "Shortens."
    return text[:<<1|2>>]
def f(text):
    return chain.invoke(dict(text=text)), chain.args
=== same, stays: embeddings with another API key
model = OpenAIEmbeddings(base_url=os.environ["ECHO_URL"], api_key=<<"a"|"b">>)
def f(text):
    return [model][0].chunk_size
=== differ: a secret that is data
from langchain_core.language_models import FakeListLLM
class Salted(FakeListLLM):
    secret: pydantic.SecretStr
    def _call(self, prompt, *args, **options):
        return dict(self)["secret"].get_secret_value() + prompt
model = Salted(secret=<<"a"|"b">>, responses=[])
def f(text):
    return model.invoke(text)
=== same: a predictor, with another API key
dspy.configure(lm=lm(api_key=<<"a"|"b">>, num_retries=<<1|2>>))
program = dspy.Predict("text -> answer")
{PROGRAM}
=== same: a program of one's own, with a model of its own
class Answer(dspy.Signature):
    "Answer briefly."
    text: str = dspy.InputField()
    answer: str = dspy.OutputField()
class Program(dspy.Module):
    def __init__(self):
        self.think = dspy.ChainOfThought(Answer)
    def forward(self, text):
        return self.think(text=text)
program = Program()
program.set_lm(lm("big"))
<<|program(text="other")>>
{PROGRAM}
=== same: a model that is set for a while
model, program = lm("big"), dspy.Predict("text -> answer")
def f(text):
    with dspy.context(lm=model):
        return program(text=text).answer
=== differ: a demo
program = dspy.Predict("text -> answer")
program.demos = [dspy.Example(text="a", answer=<<"b"|"c">>)]
{PROGRAM}
=== differ: instructions
program = dspy.ChainOfThought(dspy.Signature("text -> answer", <<"Be kind"|"Be brief">>))
{PROGRAM}
=== differ: instructions that are assigned
program = dspy.Predict("text -> answer")
program.signature.instructions = <<"Be kind"|"Be brief">>
{PROGRAM}
=== differ: a predictor's temperature
program = dspy.Predict("text -> answer", temperature=<<0.1|0.2>>)
{PROGRAM}
=== differ, stays: the temperature of the configured model
dspy.configure(lm=lm(temperature=<<0.1|0.2>>))
program = dspy.Predict("text -> answer")
{PROGRAM}
=== differ: a program's model
program = dspy.Predict("text -> answer")
program.set_lm(lm(<<"small"|"big">>))
{PROGRAM}
=== differ, stays: a history that a program's own code reads
class Program(dspy.Module):
    def forward(self, text):
        return dspy.Prediction(answer=self.history[0])
program = Program()
program.history = [<<"a"|"b">>]
{PROGRAM}
""",
    needs=["dspy", "langchain_openai"],
    preamble=PREAMBLE,
)
