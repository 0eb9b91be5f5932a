"""spaCy and Thinc: a pipeline by its rules and weights, and not by the words that it has seen."""

import copy
from functools import partial
from importlib import import_module
from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, hide, without

_FLAGS = 64  # attributes numbered below this are bits of a lexeme's `flags`
_TEXT_ATTRIBUTES = ("lower", "norm", "shape", "prefix", "suffix", "lang")
_VECTOR_FIELDS = ("name", "mode", "data", "key2row", "attr")
_SUBWORD_FIELDS = ("minn", "maxn", "hash_count", "hash_seed", "bow", "eow")
_VOCAB_FIELDS = ("lex_attr_getters", "vectors", "lookups", "get_noun_chunks", "writing_system", "cfg", "strings")
_TOKENIZER_FIELDS = ("vocab", "prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
_MATCHER_FIELDS = ("vocab", "validate", "_patterns", "_callbacks", "_filter", "_fuzzy_compare")
_LAYER_FIELDS = ("name", "ops", "init", "_func", "_dims", "_refs", "_layers", "_shims")


def _fields(obj: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """Fields that are kept in C or in slots, where `vars` does not show them."""
    return {name: getattr(obj, name, None) for name in names}


def _pipeline(nlp: Any) -> Parts:
    parts = without(nlp, ("_meta", "_config", "_path", "_optimizer"))
    parts.hidden |= {name: partial(_description, nlp, name) for name in ("meta", "config")} | hide(nlp, ["path"])
    return parts


def _description(nlp: Any, name: str) -> Any:
    """Reading `meta` or `config` writes to it, so it is read from a copy."""
    twin = copy.copy(nlp)
    twin._meta, twin._config = copy.deepcopy((nlp._meta, nlp._config))
    return getattr(twin, name)


def _vocab(vocab: Any) -> Parts:
    parts = without(vocab, (), **_fields(vocab, _VOCAB_FIELDS), edits=_edits(vocab))
    parts.hidden |= dict.fromkeys(("__iter__", "in vocab"), lambda: sorted(lexeme.text for lexeme in vocab))
    return parts


def _strings(store: Any) -> Parts:
    return Parts({}, dict.fromkeys(("__iter__", "in strings"), lambda: sorted(store)))


def _vectors(vectors: Any) -> Parts:
    subwords = () if vectors.mode == "default" else _SUBWORD_FIELDS  # unused in that mode, and lost by pickling
    return without(vectors, (), **_fields(vectors, (*_VECTOR_FIELDS, *subwords)))


def _edits(vocab: Any) -> dict[str, dict[str, Any]]:
    """What sets each lexeme apart from one that is made afresh, as after ``vocab["tea"].is_stop = True``."""
    numbers, string_id = import_module("spacy.attrs").IDS, import_module("spacy.strings").get_string_id
    lexemes = list(vocab)
    words = [lexeme.text for lexeme in lexemes]
    getters = vocab.lex_attr_getters or {}
    rows, no_row = getattr(vocab.vectors, "key2row", {}), import_module("spacy.util").OOV_RANK

    fresh = {"flags": [0] * len(words), "rank": [rows.get(lexeme.orth, no_row) for lexeme in lexemes]}
    for bit in (number for number in getters if number < _FLAGS):
        pairs = zip(fresh["flags"], map(getters[bit], words), strict=True)
        fresh["flags"] = [flags | 1 << bit if is_set else flags for flags, is_set in pairs]
    for name in _TEXT_ATTRIBUTES:
        getter = getters.get(numbers[name.upper()], lambda word: None)
        fresh[name] = [string_id(getter(word) or 0) for word in words]

    edits: dict[str, dict[str, Any]] = {}
    for name, values in fresh.items():
        for word, lexeme, value in zip(words, lexemes, values, strict=True):
            if (actual := getattr(lexeme, name)) != value:
                edits.setdefault(word, {})[name] = actual
    return dict(sorted(edits.items()))


def _tokenizer(tokenizer: Any) -> Parts:
    rules = dict(sorted((tokenizer.rules or {}).items()))
    return without(tokenizer, (), **_fields(tokenizer, (*_TOKENIZER_FIELDS, "faster_heuristics")), rules=rules)


def _phrase_matcher(matcher: Any) -> Parts:
    vocab, phrases, callbacks, attribute = matcher.__reduce__()[1]
    in_order = {label: sorted(each) for label, each in phrases.items()}
    return without(matcher, (), vocab=vocab, phrases=in_order, callbacks=callbacks, attr=attribute)


def _doc(doc: Any) -> Parts:
    content = doc.to_dict(exclude=["user_data"])
    content["strings"] = set(content["strings"])
    return Parts(content | _fields(doc, ("vocab", "user_data", "user_hooks", "user_span_hooks", "user_token_hooks")))


def _layer(layer: Any) -> Parts:
    """Weights are filed under the layer's `id`, which comes from a process-wide counter."""
    weights = {name: layer.maybe_get_param(name) for name in layer.param_names}
    parts = without(layer, ["id"], **_fields(layer, _LAYER_FIELDS), weights=weights)
    # Dropout acts only in training, and a parser sets its rate to zero when it first predicts.
    parts.members["_attrs"] = {name: value for name, value in layer.attrs.items() if name != "dropout_rate"}
    parts.hidden |= dict.fromkeys(("attrs", "begin_update"), lambda: layer.attrs)
    return parts


def _pickle_vocab(vocab: Any) -> tuple[Any, ...]:
    """A vocabulary's own pickle loses its lexemes, and with them their edits."""
    make, arguments = import_module("spacy.vocab").pickle_vocab(vocab)
    state = _fields(vocab, ("lex_attr_getters", "writing_system", "cfg")), _edits(vocab)
    return make, arguments, state, None, None, _restore_vocab


def _restore_vocab(vocab: Any, state: Any) -> None:
    fields, edits = state
    _restore(vocab, fields)
    for word, attributes in edits.items():
        _restore(vocab[word], attributes)


def _pickle_with(name: str, obj: Any) -> tuple[Any, ...]:
    """An object's own pickle, with a field that it loses."""
    make, arguments = obj.__reduce__()[:2]
    return make, arguments, _fields(obj, (name,)) | getattr(obj, "__dict__", {}), None, None, _restore


def _restore(obj: Any, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        setattr(obj, name, value)


REDUCERS = {
    "spacy.Language": _pipeline,
    "spacy.Vocab": _vocab,
    "spacy.StringStore": _strings,
    "spacy.Morphology": lambda analyses: Parts({}),
    "spacy.Vectors": _vectors,
    "spacy.Table": lambda table: without(table, ["bloom"], entries=dict(table.items())),
    "spacy.Tokenizer": _tokenizer,
    "spacy.Matcher": lambda matcher: without(matcher, (), **_fields(matcher, _MATCHER_FIELDS)),
    "spacy.PhraseMatcher": _phrase_matcher,
    "spacy.Lemmatizer": lambda lemmatizer: without(lemmatizer, ("cache", "_validated"), name=lemmatizer.name),
    "spacy.Doc": _doc,
    "thinc.Model": _layer,
    "thinc.Shim": lambda shim: without(shim, ("id", "_optimizer")),
    "pickle of spacy.Vocab": _pickle_vocab,
    "pickle of spacy.Tokenizer": partial(_pickle_with, "faster_heuristics"),
    "pickle of spacy.Matcher": partial(_pickle_with, "_filter"),
}
