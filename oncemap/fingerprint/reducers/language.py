"""NLTK and jieba, whose objects load their data and compile their rules on first use."""

import copy
import marshal
import os
from functools import cache
from importlib import import_module
from typing import Any

from xxhash import xxh3_128_digest

from oncemap.fingerprint.reducers.parts import FileContent, Parts, altered, without

_LOADER = "_LazyCorpusLoader__"


def _corpus(corpus: Any) -> Any:
    """A lazy loader turns into a reader on first use. Either counts by what the loader was given, and by the files."""
    own = vars(corpus)
    if f"{_LOADER}name" not in own:
        return NotImplemented
    members = {name: own[_LOADER + name] for name in ("name", "reader_cls", "args", "kwargs")}
    root = own["_root"] if "_root" in own else _root(own["subdir"], members["name"])
    if root is not None:
        members["files"] = FileContent(root.zipfile.filename if hasattr(root, "zipfile") else root.path, "tree")
    members["overrides"] = {name: own[name] for name in sorted(own) if hasattr(members["reader_cls"], name)}
    languages = own.get("_lang_data", {})  # WordNet's, from its files or else from `custom_lemmas`
    members["added languages"] = {name: languages[name] for name in languages if name not in own["provenances"]}
    return Parts(members, typed=False)


def _root(subdir: str, name: str) -> Any:
    """Where a loader will find its corpus, or None."""
    archive = name.partition("/")[0]
    places = [name, f"{archive}.zip/{name}/"]
    for place in places[::-1] if import_module("nltk.corpus.util").TRY_ZIPFILE_FIRST else places:
        try:
            return import_module("nltk.data").find(f"{subdir}/{place}")
        except LookupError:
            continue
    return None


def _lancaster(stemmer: Any) -> Any:
    parsed: dict[str, list[str]] = {}
    for rule in stemmer._rule_tuple:
        parsed.setdefault(rule[:1], []).append(rule)
    return altered(stemmer, rule_dictionary={}) if stemmer.rule_dictionary == parsed else NotImplemented


def _regexp_tokenizer(tokenizer: Any) -> Any:
    is_from_pattern = getattr(tokenizer._regexp, "pattern", None) == tokenizer._pattern
    return altered(tokenizer, _regexp=None) if is_from_pattern else NotImplemented


def _punkt_parameters(parameters: Any) -> Any:
    """Looking a word up enters it with a zero."""
    contexts = copy.copy(parameters.ortho_context)
    for word in [word for word, flags in contexts.items() if not flags]:
        del contexts[word]
    return altered(parameters, ortho_context=contexts)


def _punkt_language(language: Any) -> Any:
    """It pickles as nothing, whatever a subclass has set on it."""
    return without(language, ()) if getattr(language, "__dict__", None) else NotImplemented


def _segmenter(segmenter: Any) -> Any:
    """One that holds just what its dictionary says counts as it did before it had loaded that."""
    if not segmenter.initialized or _digest(segmenter.FREQ, segmenter.total) == _dictionary(segmenter.dictionary):
        segmenter = altered(segmenter, FREQ={}, total=0, initialized=False)
        if segmenter.dictionary:
            return without(segmenter, (), file=FileContent(segmenter.dictionary))
    return segmenter


def _dictionary(path: str | None) -> bytes | None:
    try:
        status = os.stat(path) if path else None
        return _read_dictionary(path, status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except (OSError, ValueError):
        return None


@cache
def _read_dictionary(path: str | None, stamp: object) -> bytes:
    reader = import_module("jieba").Tokenizer(path)
    return _digest(*reader.gen_pfdict(reader.get_dict_file()))


def _digest(frequencies: dict[str, int], total: int) -> bytes:
    return xxh3_128_digest(marshal.dumps((frequencies, total), 2))


REDUCERS = {
    **dict.fromkeys(("nltk.LazyCorpusLoader", "nltk.CorpusReader"), _corpus),
    "nltk.LancasterStemmer": _lancaster,
    "nltk.RegexpTokenizer": _regexp_tokenizer,
    "nltk.PunktParameters": _punkt_parameters,
    "nltk.PunktLanguageVars": _punkt_language,
    "jieba.Tokenizer": _segmenter,
}
