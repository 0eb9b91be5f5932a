"""Libraries whose objects hold more than they pickle, or that keep what the user sets."""

import importlib.util

import pytest

import oncemap as om


def test_a_molecules_properties_count_and_reach_workers():
    chem = pytest.importorskip("rdkit.Chem")
    reference = chem.MolFromSmiles("CCO")

    def scale(row):
        return {"y": row["x"] * reference.GetDoubleProp("potency") * reference.HasSubstructMatch(reference)}

    for potency, workers in [(2.0, None), (3.0, 2)]:
        reference.SetDoubleProp("potency", potency)
        assert om.map({"x": [1, 2]}, scale, workers=workers)["y"] == [potency, 2 * potency]
    assert om.dataset({"x": [2]}).map(scale).run.rows_computed == 0


def test_a_model_that_pickles_as_its_path():
    kenlm = pytest.importorskip("kenlm")
    keys = []
    for weight in (-1, -3, -1):
        lines = ["\\data\\", "ngram 1=4", "ngram 2=1", "", "\\1-grams:", "-2\t<unk>\t0", "0\t<s>\t0", "-1\t</s>\t0"]
        with open("model.arpa", "w") as file:
            print(*lines, f"{weight}\ttea\t0", "", "\\2-grams:", "-1\ttea tea", "", "\\end\\", sep="\n", file=file)
        keys.append(om.key(kenlm.Model("model.arpa").score))
    assert keys[0] == keys[2] != keys[1]


def test_a_word_added_to_jieba(script):
    pytest.importorskip("jieba")
    source = """
        import sys, jieba, oncemap as om
        for word in sys.argv[1:]:
            jieba.add_word(word, 100_000)
        data = om.dataset({"text": ["蓝色水壶", "水壶"]})
        done = data.map(lambda row: {"y": len(jieba.lcut(row["text"]))}, workers=2)
        print(done["y"], done.run.rows_computed)
    """
    runs = [script(source, *words, env={"TMPDIR": "."}).stdout for words in ([], ["蓝色水壶"], [])]
    assert runs == ["[2, 1] 2\n", "[1, 1] 2\n", "[2, 1] 0\n"]


def test_the_model_that_dspy_is_set_to(script):
    if not importlib.util.find_spec("dspy"):  # importing it here would ask the network for a table of prices
        pytest.skip("needs dspy")
    source = """
        import dspy, oncemap as om
        def key(model):
            dspy.configure(lm=dspy.LM(model, api_base="http://127.0.0.1:9/v1", api_key="none"))  # it is never called
            return om.key(lambda row: dspy.Predict("text -> answer")(text=row["text"]))
        assert key("openai/small") == key("openai/small") != key("openai/big")
    """
    script(source, env={"LITELLM_LOCAL_MODEL_COST_MAP": "True", "DSPY_CACHEDIR": "dspy"})


def test_a_stream_of_datasets_is_stored_by_a_snapshot(capsys):
    datasets = pytest.importorskip("datasets")
    for split in ("train", "test", "train"):
        stream = datasets.Dataset.from_dict({"split": [split]}).to_iterable_dataset().map(lambda row: row)
        assert list(om.snapshot(stream)) == list(om.snapshot(stream)) == [{"split": split}]
    assert capsys.readouterr().err.count("stored,") == 2
