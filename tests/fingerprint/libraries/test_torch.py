"""PyTorch tensors and modules, and the models of `transformers`."""

from ..laws import suite

observed, test_case = suite(
    r"""
=== same: a tensor's strides and storage
import torch
grid = torch.arange(12).reshape(3, 4).to(torch.bfloat16)
PART = grid.T[1:]<<|.contiguous().clone()>>
HELD = [torch.tensor(1), torch.empty(0), torch.eye(2).to_sparse(), torch.tensor([1j]).conj(), torch.ones(1).expand(3)]
def f(n):
    return PART.tolist(), len(HELD)
=== differ: one element of a tensor
import torch
BIG = torch.zeros(1_000_000)
BIG[765_432] = <<0|1>>
def f(n):
    return BIG.sum()
=== differ: a sparse tensor
import torch
EYE = (torch.eye(2) * <<1|2>>).to_sparse()
def f(n):
    return EYE.to_dense()
=== differ: a dtype that is held
import torch
KIND = <<torch.float16|torch.bfloat16>>
def f(n):
    return torch.ones(1, dtype=KIND)
=== same: modules after calls and gradients, with hooks under other numbers
import torch
from torch import nn
torch.manual_seed(1)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.norm = nn.LSTM(2, 2), nn.BatchNorm1d(2)
    def forward(self, x):
        return self.norm(self.rnn(x)[0])
net = Net().eval()
<<|nn.ReLU().register_forward_hook(print)>>
net.norm.register_forward_hook(lambda module, args, out: out * 2)
@torch.no_grad()
def f(n):
    return net(torch.ones(1, 2) * n).tolist()
<<|net(torch.ones(1, 2)).sum().backward()>>
=== differ: a weight
import torch
net = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.constant_(net.weight, <<1|2>>)
def f(n):
    return net(torch.ones(1)).item()
=== differ: training mode
import torch
net = torch.nn.BatchNorm1d(1).train(<<True|False>>)
def f(n):
    return net(torch.tensor([[1.0], [2.0]])).tolist()
=== differ: the order of layers
import collections, torch
layers = [("a", torch.nn.ReLU()), ("b", torch.nn.Sigmoid())]
net = torch.nn.Sequential(collections.OrderedDict(layers<<|[::-1]>>))
def f(n):
    return net(torch.tensor(-1.0))
=== differ: a hook
import torch
net = torch.nn.Identity()
net.register_forward_hook(lambda module, args, out: out + <<1|2>>)
def f(n):
    return net(n)
=== differ: a module's forward
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return x + <<1|2>>
f = Net()
=== differ: a function under no_grad
import torch
@torch.inference_mode()
def f(n):
    return n + <<1|2>>
=== same, stays: compiled code, before and after it has run
import torch
torch.manual_seed(0)
net = torch.compile(torch.nn.Linear(1, 1), backend="eager")
double = torch.compile(lambda x: x * 2, backend="eager")
def f(n):
    return double(net(torch.ones(1))).item()
<<|f(1)>>
=== differ, stays: the weights of a compiled module
import torch
torch.manual_seed(<<0|1>>)
net = torch.compile(torch.nn.Linear(1, 1), backend="eager")
def f(n):
    return net(torch.ones(1)).item()
=== differ, stays: the code of a compiled function
import torch
scale = torch.compile(lambda x: x * <<2|3>>, backend="eager")
def f(n):
    return scale(torch.ones(1)).item()
=== same, stays: a scripted module after a call
import torch
torch.manual_seed(0)
net = torch.jit.script(torch.nn.Sequential(torch.nn.Linear(1, 1)))
def f(n):
    return net(torch.ones(1)).item()
<<|f(1)>>
=== differ, stays: the helper of a scripted function
import torch
def helper(x):
    return x * <<2|3>>
@torch.jit.script
def scaled(x):
    return helper(x) + 1
def f(n):
    return scaled(torch.ones(1)).item()
=== differ, stays: the helper of a scripted module
import torch
def helper(x):
    return x * <<2|3>>
class Net(torch.nn.Module):
    def forward(self, x):
        return helper(x) + 1
net = torch.jit.script(Net())
def f(n):
    return net(torch.ones(1)).item()
=== differ, stays: a function that a script leaves to Python
import torch
@torch.jit.ignore
def helper(x):
    return x * <<2|3>>
@torch.jit.script
def scaled(x):
    return helper(x) + 1
def f(n):
    return scaled(torch.ones(1)).item()
=== differ, stays: a tensor that a trace captured
import torch
weight = torch.full((1,), <<2.0|3.0>>)
scaled = torch.jit.trace(lambda x: x * weight, torch.ones(1))
def f(n):
    return scaled(torch.ones(1)).item()
=== same, stays: a scripted function with a helper, on another line and after calls
import torch
<<|# moved down
>>def helper(x):
    return x * 2
@torch.jit.script
def scaled(x):
    return helper(x) + 1
def f(n):
    return scaled(torch.ones(1)).item()
<<|f(1); f(1); f(1)>>
=== differ, stays: the weights of a traced module
import torch
torch.manual_seed(<<0|1>>)
net = torch.jit.trace(torch.nn.Sequential(torch.nn.Linear(1, 1)), torch.ones(1))
def f(n):
    return net(torch.ones(1)).item()
=== same: a transformers model after a call
import torch, transformers
torch.manual_seed(0)
config = transformers.BertConfig(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
model = transformers.BertModel(config).eval()
def f(n):
    return model(torch.tensor([[n]]), output_hidden_states=True).pooler_output.tolist()
<<|f(1)>>
=== same: a transformers model that has generated, loaded from another folder
import torch, transformers
torch.manual_seed(0)
config = transformers.GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=1)
transformers.GPT2LMHeadModel(config).save_pretrained(<<"a"|"b">>)
model = transformers.AutoModelForCausalLM.from_pretrained(<<"a"|"b">>)
def f(n):
    return model.generate(torch.tensor([[n]]), max_new_tokens=2).tolist()
<<|f(2)>>
=== differ: a transformers model's configuration
import torch, transformers
torch.manual_seed(0)
config = transformers.BertConfig(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
model = transformers.BertModel(config).eval()
model.config.output_hidden_states = <<False|True>>
def f(n):
    return list(model(torch.tensor([[n]])))
=== same, stays: a sentence encoder after a call
from sentence_transformers import SentenceTransformer
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
def f(n):
    return encoder.encode("a fine day").shape
<<|f(1)>>
=== same, stays: a sentence encoder after it has compared vectors
from sentence_transformers import SentenceTransformer
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
def f(n):
    return encoder.similarity([1.0, 2.0], [3.0, 4.0]).item()
<<|f(1)>>
=== differ, stays: a sentence encoder's similarity function
from sentence_transformers import SentenceTransformer
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
encoder.similarity_fn_name = <<"cosine"|"dot">>
def f(n):
    return encoder.similarity([1.0, 2.0], [3.0, 4.0]).item()
=== same, stays: models that are wrapped to run in parallel, after calls
import os, torch
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", init_method="file://" + os.path.abspath("store"), rank=0, world_size=1)
torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.BatchNorm1d(1)).eval()
models = [torch.nn.parallel.DistributedDataParallel(net), torch.nn.DataParallel(net)]
def f(n):
    return [model(torch.ones(1, 1)).item() for model in models]
<<|f(1); torch.no_grad()(f)(1)>>
=== differ, stays: a weight of a distributed model, in the group that the last case started
import torch
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
torch.nn.init.constant_(model.module.weight, <<1|2>>)
def f(n):
    return model(torch.ones(1)).item()
=== same: a pipeline after a call
import torch, transformers
torch.manual_seed(0)
config = transformers.BertConfig(hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
model = transformers.BertForSequenceClassification(config).eval()
classify = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer)
def f(n):
    return classify("a fine day", truncation=True)
<<|f(2)>>
""",
    needs=["torch", "transformers", "sentence_transformers"],
)
