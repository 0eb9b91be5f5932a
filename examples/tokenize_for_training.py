"""Tokenize once, and train from the cache. A second run computes nothing before its first step.

Needs torch and transformers.
"""

import random

import torch
from transformers import AutoTokenizer, DataCollatorWithPadding

import oncemap as om

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")


@om.transform(batched=True, reuse="row")  # rows are independent, so each is reused whatever its batch
def tokenize(batch):
    return tokenizer(batch["text"], truncation=True, max_length=128)


def reviews(count):
    generator, verdicts = random.Random(0), (["dull", "slow", "a waste"], ["superb", "moving", "a joy"])
    for number in range(count):
        label = generator.randrange(2)
        yield {
            "text": f"Film {number} was {'really ' * (number % 3)}{generator.choice(verdicts[label])}.",
            "label": label,
        }


def main():
    tokens = om.dataset(list(reviews(2000))).map(tokenize)
    rows = tokens.to_torch(columns=["input_ids", "attention_mask", "label"])
    loader = torch.utils.data.DataLoader(rows, 32, shuffle=True, collate_fn=DataCollatorWithPadding(tokenizer))

    model = torch.nn.EmbeddingBag(len(tokenizer), 2, padding_idx=tokenizer.pad_token_id)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for epoch in range(2):
        right = 0
        for batch in loader:
            scores = model(batch["input_ids"])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, batch["labels"]).backward()
            optimizer.step()
            right += int((scores.argmax(1) == batch["labels"]).sum())
        print(f"epoch {epoch}: accuracy {right / len(rows):.2f}")


if __name__ == "__main__":
    main()
