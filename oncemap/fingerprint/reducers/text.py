"""`regex`, `tiktoken`, `sentencepiece` and Jinja."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Content, Parts, without


def _pattern(pattern: Any) -> Parts:
    return Parts({"pattern": pattern.pattern, "flags": int(pattern.flags), "named_lists": pattern.named_lists})


def _sentencepiece(processor: Any) -> Parts:
    model = processor.serialized_model_proto()
    # Extra options are kept in C++ with no way to read them, except by their effect.
    probe = processor.encode("a b \U0010fffd", out_type=str, enable_sampling=False) if model else None
    return without(processor, ["this", "_processor", "_num_threads"], model=Content(lambda: model), options=probe)


REDUCERS = {
    **{f"{top}.Pattern": _pattern for top in ("regex", "_regex")},
    "jinja2.Environment": lambda environment: without(environment, ["cache"]),
    "tiktoken.Encoding": lambda encoding: without(encoding, ["_core_bpe", "special_tokens_set"]),
    "sentencepiece.SentencePieceProcessor": _sentencepiece,
}
