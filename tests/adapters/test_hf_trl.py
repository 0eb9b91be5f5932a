"""trl's own trainers prepare their data under ``oncemap run``, in a script that does not name oncemap."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("trl"), reason="needs trl")

TRAIN = """
import json, sys
import datasets, tokenizers, torch, transformers, trl

WORDS = ["<eos>", "<pad>", "<unk>", "user", "assistant", "is", "even", "odd", *map(str, range(20))]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} <eos> {% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)


def tokenizer():
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"eos_token": "<eos>", "pad_token": "<pad>", "unk_token": "<unk>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=TEMPLATE, **special)


def model(kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = {"bos_token_id": None, "eos_token_id": 0, "pad_token_id": 1}
    return kind(transformers.LlamaConfig(vocab_size=len(WORDS), num_labels=1, **sizes, **ids))


def prepare(rows, learning_rate):
    answers = [["even", "odd"][n % 2] for n in range(rows + 1)]
    pairs = [{"prompt": f"{n} is", "chosen": f" {answers[n]}", "rejected": f" {answers[n + 1]}"} for n in range(rows)]
    chats = [
        {"messages": [{"role": "user", "content": str(n)}, {"role": "assistant", "content": answers[n]}]}
        for n in range(rows)
    ]
    with open("pairs.jsonl", "w") as file:
        file.writelines(json.dumps(pair) + "\\n" for pair in pairs)
    pairs = datasets.Dataset.from_json("pairs.jsonl")  # on disk, as loaded data is
    common = {"output_dir": "out", "learning_rate": learning_rate, "use_cpu": True, "bf16": False, "max_length": 16}
    causal, scoring = transformers.LlamaForCausalLM, transformers.LlamaForSequenceClassification
    trainers = {
        "sft": trl.SFTTrainer(
            model(causal),
            args=trl.SFTConfig(**common),
            train_dataset=datasets.Dataset.from_list(chats),
            processing_class=tokenizer(),
        ),
        "dpo": trl.DPOTrainer(
            model(causal),
            ref_model=model(causal),
            args=trl.DPOConfig(precompute_ref_log_probs=True, **common),
            train_dataset=pairs,
            processing_class=tokenizer(),
        ),
        "reward": trl.RewardTrainer(
            model(scoring), args=trl.RewardConfig(**common), train_dataset=pairs, processing_class=tokenizer()
        ),
    }
    return {name: [repr(one.train_dataset.features), one.train_dataset[:]] for name, one in trainers.items()}


for job in sys.argv[1:]:
    rows, learning_rate = job.split(",")
    print("JOB", file=sys.stderr)
    print("DATA", json.dumps(prepare(int(rows), float(learning_rate))))
"""


def train(*jobs, through=(), folder="hf"):
    """For each job: the prepared data, and the rows computed by each map or filter that went through oncemap."""
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": os.path.abspath(folder), "TQDM_DISABLE": "1"}
    done = subprocess.run([sys.executable, *through, "train.py", *jobs], env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "left to datasets" not in done.stderr, done.stderr
    data = map(json.loads, re.findall(r"^DATA (.*)", done.stdout, re.MULTILINE))
    lines = (re.findall(r"(.+): \d+ rows, (\d+) computed", part) for part in done.stderr.split("JOB\n")[1:])
    return [(one, [(label, int(count)) for label, count in runs]) for one, runs in zip(data, lines, strict=True)]


@pytest.mark.timeout(900)
def test_sft_dpo_and_reward_preparation():
    Path("train.py").write_text(TRAIN)
    run = ("-m", "oncemap", "run")
    [(six, unpatched), (eight, _)] = train("6,1e-5", "8,1e-5", folder="plain")
    assert not unpatched and "ref_chosen_logps" in six["dpo"][1]

    [(data, first)] = train("6,1e-5", through=run)
    assert data == six
    assert sum(label.startswith("Tokenizing") for label, _ in first) == 3
    assert {count for _, count in first} <= {0, 6}

    again, new_rate, grown = train("6,1e-5", "6,3e-4", "8,3e-4", through=run)
    assert (again[0], new_rate[0], grown[0]) == (six, six, eight)
    for _, runs in (again, new_rate):
        assert len(runs) >= len(first) - 1  # trl itself may find its file of log probabilities
        assert [label for label, count in runs if count] == []
    # The log probabilities are a tensor that the function captures, so new rows make it another function.
    assert {count for label, count in grown[1] if "log probs" not in label} == {2}
