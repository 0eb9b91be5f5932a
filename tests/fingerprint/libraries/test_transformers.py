"""Tokenizers, processors and feature extractors, under transformers 4 and 5."""

from ..laws import suite

BERT = """from transformers import AutoTokenizer
tok = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")"""
SLOW = """import transformers
slow = getattr(transformers, "BertTokenizerLegacy", None) or transformers.BertTokenizer
tok = slow("vocab.txt")"""
VOCAB = "--- vocab.txt\n[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n"

observed, test_case = suite(
    f"""
=== same: a tokenizer after calls that truncate, pad and split special tokens
{BERT}
def f(n):
    return tok("a [SEP] b c d e")["input_ids"], tok.decode([1037]), tok.pad_token_id
<<|tok(["a b c", "d"], truncation=True, max_length=3, padding=True, split_special_tokens=True); tok("a " * 600)>>
=== same: a tokenizer that is passed to a helper, after a call
{BERT}
def encode(tokenizer, text):
    return tokenizer.encode(text, truncation=True, max_length=4)
def f(n):
    return encode(tok, "a b c d e")
<<|f(1)>>
=== same: a tokenizer loaded from a saved copy
{BERT}
<<|tok.save_pretrained("saved"); tok = AutoTokenizer.from_pretrained("saved")>>
def f(n):
    return tok("a b")["input_ids"]
=== same: a byte-pair tokenizer after a call
from transformers import AutoTokenizer
tok = AutoTokenizer.from_pretrained("openai-community/gpt2")
def f(n):
    return tok("several plain words", truncation=True, max_length=2)["input_ids"]
<<|f(1)>>
=== differ: the side that is truncated
{BERT}
tok.truncation_side = <<"left"|"right">>
def f(n):
    return tok("a b c d", truncation=True, max_length=4)["input_ids"]
=== differ: an added token
{BERT}
tok.add_tokens(<<"zorp"|"blick">>)
def f(n):
    return tok("zorp")["input_ids"]
=== differ: the padding token
{BERT}
tok.pad_token = <<"[PAD]"|"[SEP]">>
def f(n):
    return tok(["a b", "a"], padding=True)["input_ids"]
=== differ: a normaliser changed in place
{BERT}
tok.backend_tokenizer.normalizer.lowercase = <<True|False>>
def f(n):
    return tok("Apple")["input_ids"]
=== differ: a model changed in place
{BERT}
tok.backend_tokenizer.model.max_input_chars_per_word = <<3|100>>
def f(n):
    return tok("apple")["input_ids"]
=== differ: the backend's truncation, when a helper uses the backend
{BERT}
<<|tok("a b c d", truncation=True, max_length=3)>>
def encode(tokenizer):
    return tokenizer.backend_tokenizer.encode("a b c d").ids
def f(n):
    return encode(tok)
=== differ: a tokenizer's name, when the function reads it
{BERT}
tok.name_or_path = <<"a"|"b">>
def f(n):
    return tok.name_or_path, tok("a")["input_ids"]
=== differ, stays: whether a raw tokenizer splits special tokens
{BERT}
raw = tok.backend_tokenizer
raw.encode_special_tokens = <<False|True>>
def f(n):
    return raw.encode("[SEP]").ids
=== differ: a raw tokenizer's padding
{BERT}
raw = tok.backend_tokenizer
raw.enable_padding(length=<<5|6>>)
def f(n):
    return raw.encode("a").ids
=== differ, stays: what an earlier call left in a tokenizer with its own encoding path
import transformers
tok = transformers.LayoutLMv2TokenizerFast.from_pretrained("google-bert/bert-base-uncased")
tok.backend_tokenizer.encode_special_tokens = <<False|True>>
def f(n):
    return tok(["[SEP]"], boxes=[[0, 0, 1, 1]])["input_ids"]
=== same: a slow tokenizer after a call
{SLOW}
def f(n):
    return tok("red red red", truncation=True, max_length=4)["input_ids"], tok.decode([5])
<<|f(1)>>
{VOCAB}red
=== differ: a slow tokenizer's vocabulary
{SLOW}
def f(n):
    return tok("red")["input_ids"]
{VOCAB}<<red|blue>>
=== same: a slow tokenizer whose cache has been filled
import transformers
tok = transformers.CTRLTokenizer("vocab.json", "merges.txt")
def f(n):
    return tok("ab")["input_ids"]
<<|f(1)>>
--- vocab.json
{{"<unk>": 0, "ab": 1}}
--- merges.txt
#version: 0.2
a b</w>
=== same: a processor after a call
import numpy, transformers
processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
def f(n):
    return processor(text="a b c", truncation=True, max_length=4)["input_ids"]
<<|f(1); processor(audio=numpy.ones(160), sampling_rate=16000)>>
=== differ: a default that a processor takes from the loading of its tokenizer
import transformers
tok = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased", truncation=True, max_length=<<4|8>>)
processor = transformers.BlipProcessor(transformers.BlipImageProcessor(), tok)
def f(n):
    return processor(text="a b c d e f g h")["input_ids"]
=== differ: a feature extractor's setting
import transformers
extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=<<True|False>>)
def f(n):
    return extractor([1.0, 3.0], sampling_rate=16000)["input_values"]
""",
    needs=["transformers"],
)
