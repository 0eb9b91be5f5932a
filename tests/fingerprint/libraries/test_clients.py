"""HTTP and API clients, pydantic and the small text libraries. No case opens a connection."""

from ..laws import suite

MOCK = "transport=httpx.MockTransport(lambda request: httpx.Response(200, text=request.url.path))"
PIECES = """import io, sentencepiece
model = io.BytesIO()
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(["red fox", "red hen"]), model_writer=model, model_type="char", vocab_size=12, minloglevel=2
)"""

observed, test_case = suite(
    f"""
=== same, stays: an httpx client's credentials, time-out and use
import httpx
client = httpx.Client(
    base_url="http://ann:<<a|b>>@shop.invalid/v1", timeout=<<1|2>>, headers={{"Authorization": <<"a"|"b">>}}, {MOCK}
)
def f(n):
    return client.get("/item").text
<<|f(1)>>
=== differ, stays: an httpx client's endpoint
import httpx
client = httpx.AsyncClient(base_url="http://shop.invalid/<<v1|v2>>")
def f(n):
    return client.build_request("GET", "item").url
=== differ, stays: a header that is no credential
import httpx
client = httpx.Client(headers={{"Accept-Language": <<"de"|"fr">>}})
def f(n):
    return client.build_request("GET", "http://shop.invalid").headers["accept-language"]
=== differ, stays: a transport of the user's
import httpx
client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(<<200|201>>)))
def f(n):
    return client.get("http://shop.invalid").status_code
=== same: a requests session's credentials and retries
import requests
session = requests.Session()
session.auth, session.headers["X-Api-Key"] = ("ann", <<"a"|"b">>), <<"a"|"b">>
session.mount("https://", requests.adapters.HTTPAdapter(max_retries=<<1|5>>))
def f(n):
    return session.prepare_request(requests.Request("GET", "http://shop.invalid")).url
=== differ: a requests session's parameters
import requests
session = requests.Session()
session.params = {{"lang": <<"de"|"fr">>}}
def f(n):
    return session.prepare_request(requests.Request("GET", "http://shop.invalid")).url
=== same, stays: API clients' keys, time-outs and lazily made parts
import anthropic, openai
one = openai.OpenAI(api_key=<<"a"|"b">>, base_url="http://llm.invalid", timeout=<<1|2>>, max_retries=<<0|3>>)
two = anthropic.AsyncAnthropic(api_key=<<"a"|"b">>, base_url="http://llm.invalid", timeout=<<1|2>>)
held = one.embeddings
def f(n):
    return [callable(each) for each in (one.chat.completions.create, two.messages.create, held.create)]
<<|f(1)>>
=== same, stays: an API client after a request
import openai, sys
httpx = sys.modules.get("httpx2") or sys.modules["httpx"]
answer = httpx.MockTransport(lambda request: httpx.Response(200, json={{"id": "m"}}))
client = openai.OpenAI(api_key="a", base_url="http://llm.invalid", http_client=httpx.Client(transport=answer))
def f(n):
    return client.models.retrieve("m").id
<<|f(1)>>
=== differ, stays: an API client's endpoint
import openai
chat = openai.OpenAI(api_key="a", base_url="http://<<one|two>>.invalid").chat
def f(n):
    return chat.completions._client.base_url
=== differ, stays: the endpoint of an S3 client
import botocore.session
s3 = botocore.session.Session().create_client(
    "s3", "eu-west-1", endpoint_url="http://<<a|b>>.invalid", aws_access_key_id="k", aws_secret_access_key="s"
)
def f(n):
    return s3.generate_presigned_url("get_object", {{"Bucket": "b", "Key": "k"}})[:16]
=== same, stays: an aiohttp session's credentials
import aiohttp, asyncio
async def connect():
    async with aiohttp.ClientSession("http://shop.invalid", headers={{"X-Token": <<"a"|"b">>}}) as session:
        return session
session = asyncio.run(connect())
def f(n):
    return session.closed
=== differ, stays: the socket of an aiohttp session
import aiohttp, asyncio
async def connect():
    return aiohttp.ClientSession(connector=aiohttp.UnixConnector("model-<<a|b>>.sock"))
session = asyncio.run(connect())
def place(client):
    return client.connector.path
def f(n):
    return place([session][0])
=== differ, stays: the headers of a urllib3 pool
import urllib3
pool = urllib3.PoolManager(headers={{"Accept-Language": <<"de"|"fr">>}})
def f(n):
    return vars(pool)["headers"]
=== same, stays: a urllib3 pool's credentials
import urllib3
pool = urllib3.PoolManager(headers={{"X-Amz-Security-Token": <<"a"|"b">>}})
def f(n):
    return callable(pool.request)
=== differ: a parameter that only starts like a credential
import requests
session = requests.Session()
session.params = {{"signature_name": <<"a"|"b">>}}
def f(n):
    return session.prepare_request(requests.Request("GET", "http://shop.invalid")).url
=== differ: a token that is no credential
import requests
session = requests.Session()
session.params = {{"stop_token": <<"a"|"b">>}}
def f(n):
    return session.prepare_request(requests.Request("GET", "http://shop.invalid")).url
=== refused: a database engine whose pool is empty
import sqlalchemy
engine = sqlalchemy.create_engine("sqlite:///shop.db", poolclass=sqlalchemy.NullPool)
def f(n):
    return engine.connect()
=== refused: a maker of database sessions
import sqlalchemy.orm
Session = sqlalchemy.orm.sessionmaker(sqlalchemy.create_engine("sqlite:///shop.db"))
def f(n):
    return Session()
=== same, stays: a retried function after a call
import tenacity
@tenacity.retry(stop=tenacity.stop_after_attempt(2))
def f(n):
    return n
<<|f(1)>>
=== differ, stays: what a retried function gives when it fails
import tenacity
@tenacity.retry(stop=tenacity.stop_after_attempt(1), retry_error_callback=lambda state: <<1|2>>)
def f(n):
    raise ValueError
=== differ, stays: a decorator made with wrapt
import wrapt
@wrapt.decorator
def shifted(function, instance, args, kwargs):
    return function(*args) + <<1|2>>
@shifted
def f(n):
    return n
=== same: a pydantic model after use
import pydantic
class Part(pydantic.BaseModel):
    size: int = pydantic.Field(1, gt=0, description="in mm")
    _notes: list = pydantic.PrivateAttr(default_factory=list)
    @pydantic.field_validator("size")
    @classmethod
    def even(cls, size):
        return size * 2
class Order(pydantic.BaseModel):
    parts: list[Part]
    after: "Order | None" = None
FIRST, adapter = Order(parts=[]), pydantic.TypeAdapter(list[Part])
def f(n):
    order = Order(parts=adapter.validate_python([{{"size": n}}]))
    order.after = FIRST
    return order.model_dump(), Order.model_json_schema()
<<|f(1)>>
=== differ: a pydantic validator in another module
from models import Part
def f(n):
    return Part(size=n).size
--- models.py
from typing import Annotated
import pydantic
class Part(pydantic.BaseModel):
    size: Annotated[int, pydantic.AfterValidator(lambda size: size + <<1|2>>)]
=== differ: a nested model's field, with postponed hints
from __future__ import annotations
import pydantic
class Part(pydantic.BaseModel):
    size: <<int|float>>
class Order(pydantic.BaseModel):
    part: Part
def f(n):
    return Order(part={{"size": n}}).part.size
=== differ, stays: a model that is named before it is defined
import pydantic
class Order(pydantic.BaseModel):
    part: "Part"
class Part(pydantic.BaseModel):
    size: <<int|float>>
def f(n):
    return Order(part={{"size": n}}).part.size
=== differ: a model's docstring, which its schema carries
import pydantic
class Answer(pydantic.BaseModel):
    "Be <<brief|kind>>."
def f(n):
    return Answer.model_json_schema()
=== differ: a model's settings
import pydantic
class Name(pydantic.BaseModel, str_to_upper=<<True|False>>):
    text: str
def f(n):
    return Name(text="a").text
=== differ: which fields of an instance were set
import pydantic
class Options(pydantic.BaseModel):
    size: int = 1
OPTIONS_HELD = Options(<<|size=1>>)
def f(n):
    return OPTIONS_HELD.model_dump(exclude_unset=True)
=== same: a pydantic dataclass
import pydantic.dataclasses
@pydantic.dataclasses.dataclass
class Part:
    size: int
def f(n):
    return Part(n).size
<<|f(1)>>
=== differ: a function whose arguments pydantic validates
from models import f
--- models.py
import pydantic
@pydantic.validate_call
def f(n: <<int|float>>):
    return n
=== differ: a regex pattern's named list
import regex
WORD = regex.compile(r"\\L<words>", words=[<<"red"|"fox">>])
def f(n):
    return WORD.findall("red fox")
=== same: a tiktoken encoding after use
import tiktoken
ranks = {{bytes([i]): i for i in range(256)}}
encoding = tiktoken.Encoding("bytes", pat_str=r"\\S+", mergeable_ranks=ranks, special_tokens={{"<end>": 256}})
def f(n):
    return encoding.encode("ab")
<<|f(1)>>
=== differ: a tiktoken encoding's merges under one name
import tiktoken
ranks = {{bytes([i]): i for i in range(256)}} | {{<<b"ab"|b"cd">>: 256}}
encoding = tiktoken.Encoding("bytes", pat_str=r"\\S+", mergeable_ranks=ranks, special_tokens={{}})
def f(n):
    return encoding.encode("ab")
=== same: a sentencepiece model after use
{PIECES}
pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
def f(n):
    return pieces.encode("red")
<<|f(1)>>
=== differ, stays: a sentencepiece option that its pickle leaves out
{PIECES}
pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue(), add_eos=<<True|False>>)
def f(n):
    return pieces.encode("red")
""",
    needs=[
        "aiohttp",
        "botocore",
        "tenacity",
        "wrapt",
        "httpx",
        "requests",
        "openai",
        "anthropic",
        "pydantic",
        "regex",
        "tiktoken",
        "sentencepiece",
        "sqlalchemy",
    ],
)
