"""Hugging Face `transformers`, versions 4 and 5. Feature extractors need only what they hold."""

import sys
from typing import Any

from oncemap.fingerprint.code.devices import first_of_kind, is_numbered
from oncemap.fingerprint.reducers.parts import Parts, hide, without

# Where a tokenizer was loaded from and with what, all of which has taken effect in its other attributes.
_PROVENANCE = ("name_or_path", "init_kwargs", "init_inputs", "files_loaded", "_processor_class", "deprecation_warnings")
_SOURCES = ("_file", "_path", "is_local", "local_files_only", "_class")  # how such options of a tokenizer end
_SENTENCE_MODULES = ("SentenceTransformer", "CrossEncoder", "Transformer", "Pooling", "Normalize", "Dense")
_BACKEND = ("_tokenizer", "backend_tokenizer")
_ENCODE_PATH = ("__call__", "_batch_encode_plus", "_encode_plus", "set_truncation_and_padding", "tokenize")
# These override the path only to check their arguments, and then call the stock method.
_PASS_THROUGH = ("bart", "bloom", "codegen", "deberta", "gpt2", "longformer", "roberta", "whisper")


def _tokenizer(tokenizer: Any) -> Parts:
    own = vars(tokenizer)
    installed = type(tokenizer).__module__.startswith("transformers.")
    files = [name for name in own if name.endswith("_file") and installed]
    parts = without(tokenizer, (*_PROVENANCE, *files, "cache", "_decode_use_source_tokenizer"))
    if "_tokenizer" in own and _has_stock_path(tokenizer):
        from oncemap.fingerprint.reducers.tokenizers import pipeline

        # Each call sets truncation and padding afresh. The vocabulary and merges are copies of the backend's.
        for name in ("_tokenizer", "_vocab", "_merges"):
            parts.members.pop(name, None)
        parts.members["backend"] = Parts(pipeline(own["_tokenizer"]))
        parts.hidden |= hide(tokenizer, ("_vocab", "_merges")) | dict.fromkeys(_BACKEND, lambda: own["_tokenizer"])
    if "_special_tokens_map" in own:  # a string becomes an AddedToken on saving; its options are with the added tokens
        tokens = own["_special_tokens_map"]
        parts.members["_special_tokens_map"] = {name: _text(token) for name, token in tokens.items()}
    if "_extra_special_tokens" in own:
        parts.members["_extra_special_tokens"] = _text(own["_extra_special_tokens"])
    return parts


def _text(token: Any) -> Any:
    return token and ([_text(each) for each in token] if isinstance(token, list | tuple) else str(token))


def _has_stock_path(tokenizer: Any) -> bool:
    """Whether every call encodes by the base class's code, which no earlier call can affect."""
    homes = {base.__module__ for base in type(tokenizer).__mro__ if not vars(base).keys().isdisjoint(_ENCODE_PATH)}
    stock = ("transformers.tokenization_", *(f"transformers.models.{name}." for name in _PASS_THROUGH))
    return all(home.startswith(stock) for home in homes) and vars(tokenizer).keys().isdisjoint(_ENCODE_PATH)


def _processor(processor: Any) -> Parts:
    """The options that its tokenizer was loaded with, and made no attribute of, are a processor's defaults."""
    tokenizer = getattr(processor, "tokenizer", None)
    options = getattr(tokenizer, "init_kwargs", {})
    names = sorted(name for name in options if not hasattr(tokenizer, name) and not name.endswith(_SOURCES))
    return without(processor, (), defaults={name: options[name] for name in names})


def _model(model: Any) -> Parts:
    from oncemap.fingerprint.reducers.torch import module

    parts = module(model, ("name_or_path", "warnings_issued", "_cache", "_compiled_call", "_last_compile_config"))
    if type(devices := parts.members.get("hf_device_map")) is dict and len(devices) == 1:
        parts.members["hf_device_map"] = {layer: _as_first(device) for layer, device in devices.items()}
    return parts


def _as_first(device: object) -> object:
    if type(device) is int:
        return 0
    return first_of_kind(device) if type(device) is str and is_numbered(device) else device


def _sentence_module(model: Any) -> Parts:
    from oncemap.fingerprint.reducers.torch import module

    # `encode` switches these to evaluation. Only the layers inside them act on the mode, and theirs still counts.
    parts = module(model, ("training", "model_card_data", "_model_card_text", "_model_card_vars"))
    if _took_default_similarity(model):
        parts.members["_similarity_fn_name"] = None
        del parts.members["_similarity"], parts.members["_similarity_pairwise"]
    return parts


def _took_default_similarity(model: Any) -> bool:
    """Whether a model that was loaded with no similarity function has since chosen the cosine, as it does on use."""
    own = vars(model)
    if own.get("_similarity_fn_name") != "cosine" or not own.keys() >= {"_similarity", "_similarity_pairwise"}:
        return False
    stock = sys.modules["sentence_transformers.util"]
    is_stock = own["_similarity"] is stock.cos_sim and own["_similarity_pairwise"] is stock.pairwise_cos_sim
    return is_stock and list(own).index("_similarity") > list(own).index("_modules")  # loading would set it earlier


def _config(config: Any) -> Parts:
    return without(config, ("_name_or_path", "_commit_hash", "transformers_version", "_original_object_hash"))


REDUCERS = {
    "transformers.PreTrainedTokenizerBase": _tokenizer,
    "transformers.ProcessorMixin": _processor,
    "transformers.PreTrainedModel": _model,
    **{f"transformers.{name}": _config for name in ("PretrainedConfig", "PreTrainedConfig", "GenerationConfig")},
    "transformers.Pipeline": lambda pipeline: without(pipeline, ["call_count", "modelcard"]),
    **{f"sentence_transformers.{name}": _sentence_module for name in _SENTENCE_MODULES},
    "transformers.Trie": lambda trie: Parts({"tokens": trie._tokens}),
}
