"""Hugging Face `tokenizers`."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Content, Parts

_STAGES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")
_TOKEN = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")


def pipeline(tokenizer: Any) -> dict[str, Any]:
    """A tokenizer's stages and added tokens, without the settings that a call may change."""
    added = sorted(tokenizer.get_added_tokens_decoder().items())
    stages = {name: getattr(tokenizer, name) for name in _STAGES}
    return stages | {"added_tokens": [(number, *token_fields(token)) for number, token in added]}


def settings(tokenizer: Any) -> dict[str, Any]:
    # `encode_special_tokens` is in neither the JSON nor the pickle.
    return {name: getattr(tokenizer, name) for name in ("truncation", "padding", "encode_special_tokens")}


def token_fields(token: Any) -> tuple[Any, ...]:
    return tuple(getattr(token, name) for name in _TOKEN)


def _tokenizer(tokenizer: Any) -> Parts:
    return Parts(pipeline(tokenizer) | settings(tokenizer) | getattr(tokenizer, "__dict__", {}))


def _stage(stage: Any) -> Parts:
    state = stage.__getstate__()  # JSON; a stage that is written in Python has none, and is refused
    sampling = {name: getattr(stage, name) for name in ("alpha", "nbest_size") if hasattr(stage, name)}
    return Parts({"json": Content(lambda: state), **sampling}, typed=False)


REDUCERS = {
    "tokenizers.Tokenizer": _tokenizer,
    "tokenizers.AddedToken": token_fields,
    **{f"tokenizers.{name}": _stage for name in ("Normalizer", "PreTokenizer", "Model", "PostProcessor", "Decoder")},
}
