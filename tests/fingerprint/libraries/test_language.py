"""NLTK and jieba, with data that the cases write."""

from .lifetimes import suite

PREAMBLE = """import pathlib, jieba, nltk
def write(name, text):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text, encoding="utf-8")
"""
WORDS = """from nltk.corpus import LazyCorpusLoader, WordListCorpusReader
stop = LazyCorpusLoader("stop", WordListCorpusReader, r".*", encoding="utf8")
def f(text):
    return [word for word in text.split() if word not in stop.words("english")]"""
CUT = 'def f(text):\n    return cutter.lcut("蓝色水壶", HMM=False)'

observed, test_case = suite(
    f"""
=== same: stemmers and tokenizers
stemmers = [nltk.PorterStemmer(), nltk.LancasterStemmer(), nltk.SnowballStemmer("english"), nltk.RegexpStemmer("s$")]
tokenizers = [nltk.RegexpTokenizer("[a-z]+"), nltk.WordPunctTokenizer(), nltk.TweetTokenizer()]
tokenizers += [nltk.TreebankWordTokenizer(), nltk.PunktSentenceTokenizer(), nltk.ToktokTokenizer()]
def f(text):
    return [stemmer.stem(word) for stemmer in stemmers for each in tokenizers for word in each.tokenize(text)]
<<|f("Quite other words. And J. Smith's too.")>>
=== differ: a stemmer's rules, parsed after it was made
stemmer = nltk.LancasterStemmer()
<<stemmer.parseRules(["s1."])|>>
def f(text):
    return stemmer.stem("running")
=== differ: a tokenizer's pattern
tokenizer = nltk.RegexpTokenizer(<<"[a-z]+"|"[a-k]+">>)
def f(text):
    return tokenizer.tokenize(text)
=== differ: an abbreviation
tokenizer = nltk.PunktSentenceTokenizer()
tokenizer._params.abbrev_types.add(<<"dr"|"mr">>)
def f(text):
    return tokenizer.tokenize(text)
=== same, stays: a corpus that has been loaded
write("nltk_data/corpora/stop/english", "hot")
{WORDS}
<<|f("a")>>
=== differ, stays: a stop word
write("nltk_data/corpora/stop/english", <<"hot"|"sold">>)
{WORDS}
=== same, stays: a segmenter that has loaded its dictionary
cutter = jieba.Tokenizer()
{CUT}
<<|f("")>>
=== differ, stays: a word in a dictionary
write("words.txt", <<"蓝色 5"|"水壶 5">>)
cutter = jieba.Tokenizer("words.txt")
cutter.dictionary, cutter.tmp_dir = "words.txt", "."
cutter.initialize()
{CUT}
=== differ, stays: an added word
cutter = jieba.Tokenizer()
<<cutter.add_word("蓝色水壶", 100_000)|>>
{CUT}
""",
    needs=["jieba", "nltk"],
    preamble=PREAMBLE,
)
