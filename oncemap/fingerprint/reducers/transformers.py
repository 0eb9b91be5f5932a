"""Hugging Face `transformers`, versions 4 and 5."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, without
from oncemap.fingerprint.reducers.tokenizers import pipeline

_PROVENANCE = ("name_or_path", "init_kwargs", "init_inputs", "deprecation_warnings", "vocab_file", "files_loaded")


def _tokenizer(tokenizer: Any) -> Parts:
    parts = without(tokenizer, (*_PROVENANCE, "_tokenizer", "backend_tokenizer", "_vocab"))
    if "_tokenizer" in vars(tokenizer):
        parts.members |= pipeline(tokenizer._tokenizer)
    return parts


REDUCERS = {"transformers.PreTrainedTokenizerBase": _tokenizer}
