"""spaCy's pipelines and matchers."""

from .lifetimes import suite

PREAMBLE = """import numpy, spacy
from spacy.matcher import Matcher, PhraseMatcher
nlp = spacy.blank("en")
def f(text):
    doc = nlp(text)
    return [(t.text, t.norm_, t.lemma_, t.tag_, t.is_stop, t.is_sent_start, t.ent_type_) for t in doc], doc.cats
"""
TRAINED = """
for name in ("tagger", "ner", "textcat"):
    pipe = nlp.add_pipe(name)
    pipe.add_label("A"), pipe.add_label("B")
spacy.util.fix_random_seed(0)
nlp.initialize()
"""

observed, test_case = suite(
    f"""
=== same: a pipeline that has seen other words, and whose description has been read
<<|nlp("Quite other words"); nlp.meta; nlp.config>>
=== differ: a tokenizer exception
nlp.tokenizer.add_special_case("kettles", <<[dict(ORTH="kettle"), dict(ORTH="s")]|[dict(ORTH="kettles")]>>)
=== differ: the suffixes that are split off
nlp.tokenizer.suffix_search = spacy.util.compile_suffix_regex([<<"s"|"t">>]).search
=== differ: a stop word set on its lexeme
nlp.vocab["hot"].is_stop = <<True|False>>
=== differ: a norm set on its lexeme
nlp.vocab["hot"].norm_ = <<"warm"|"cold">>
=== differ: a vector
nlp.vocab.set_vector("hot", numpy.full(2, <<1|2>>, "f"))
def f(text):
    return nlp(text).vector.tolist()
=== differ, stays, drifts: a vocabulary that is used as a list of words
nlp(<<"zorp"|"blick">>)
def f(text):
    return "zorp" in nlp.vocab, len(nlp(text))
=== differ, stays: the description, when it is read
nlp.meta["version"] = <<"1"|"2">>
def f(text):
    return nlp.meta["version"], len(nlp(text))
=== same: rules of every kind
nlp.add_pipe("sentencizer")
nlp.add_pipe("attribute_ruler").add([[dict(LOWER="hot")]], dict(TAG="JJ", MORPH="Degree=Pos"))
patterns = [dict(label="WHO", pattern="Ada"), dict(label="WHAT", pattern=[dict(LOWER="toast")], id="food")]
nlp.add_pipe("entity_ruler").add_patterns(patterns)
nlp.add_pipe("span_ruler").add_patterns(patterns)
=== differ: an attribute that a ruler sets
nlp.add_pipe("attribute_ruler").add([[dict(LOWER="hot")]], dict(TAG=<<"JJ"|"NN">>))
=== differ: an entity's pattern
nlp.add_pipe("entity_ruler").add_patterns([dict(label="WHO", pattern=<<"Ada"|"She">>)])
=== differ: what ends a sentence
nlp.add_pipe("sentencizer", config=dict(punct_chars=[<<"."|"3">>]))
=== differ: a disabled pipe
nlp.add_pipe("sentencizer")
<<|nlp.disable_pipe("sentencizer")>>
=== differ: a lemma
lookups = spacy.lookups.Lookups()
lookups.add_table("lemma_lookup", dict(sold=<<"sell"|"sale">>))
nlp.add_pipe("lemmatizer", config=dict(mode="lookup")).initialize(lookups=lookups)
=== differ: the code of a component
@spacy.Language.component("mark")
def mark(doc):
    doc[0].tag_ = <<"A"|"B">>
    return doc
nlp.add_pipe("mark")
=== same: trainable pipes, whatever the numbers of their layers
<<|spacy.blank("en").add_pipe("tagger")>>
{TRAINED}
=== differ: a weight
{TRAINED}
layer = [layer for layer in nlp.get_pipe("textcat").model.walk() if layer.name == "softmax"][-1]
layer.get_param("b")[0] = <<0|1>>
=== differ: a matcher's pattern
matcher = Matcher(nlp.vocab)
matcher.add("M", [[dict(LOWER=dict(IN=[<<"hot"|"sold">>, "toast"]))]])
def f(text):
    return [(nlp.vocab.strings[label], start) for label, start, _ in matcher(nlp(text))]
=== differ: whether a matcher is greedy
matcher = Matcher(nlp.vocab)
matcher.add("M", [[dict(IS_ALPHA=True, OP="+")]], greedy=<<"LONGEST"|None>>)
def f(text):
    return matcher(nlp(text))
=== differ: a phrase
matcher = PhraseMatcher(nlp.vocab, attr="LOWER")
matcher.add("M", [nlp(<<"hot kettles"|"cold kettles">>), nlp("warm toast")])
def f(text):
    return matcher(nlp(text))
=== differ: the attribute that phrases are matched on
matcher = PhraseMatcher(nlp.vocab, attr=<<"LOWER"|"ORTH">>)
matcher.add("M", [nlp("ada")])
def f(text):
    return matcher(nlp(text))
=== same: a captured document
reference = nlp("some hot kettles for sale")
def f(text):
    return len(set(t.text for t in reference) & set(t.text for t in nlp(text)))
=== differ, stays: an extension's getter
spacy.tokens.Doc.set_extension("size", getter=lambda doc: len(doc) + <<1|2>>)
def f(text):
    return nlp(text)._.size
=== differ, stays: a stop word of the language, which lasts for the process
nlp.Defaults.stop_words.add(<<"kettles"|"sold">>)
""",
    needs=["spacy"],
    preamble=PREAMBLE,
)
