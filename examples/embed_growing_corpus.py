"""Embed a corpus that grows and is edited. Only new and changed documents reach the model.

Needs sentence-transformers.
"""

import json
import tempfile
from pathlib import Path

from sentence_transformers import SentenceTransformer

import oncemap as om

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")

MONDAY = ["The ferry leaves at nine.", "Bread needs flour, water and salt.", "Owls hunt at night."]
TUESDAY = ["Tomatoes grow best in full sun.", "A violin has four strings."]


@om.transform(batched=True, batch_size=64, reuse="row")
def embed(batch):
    return {"embedding": model.encode(batch["text"], normalize_embeddings=True)}


def main():
    with tempfile.TemporaryDirectory() as folder:
        for step, day, texts in [
            ("first day", "monday", MONDAY),
            ("a new file", "tuesday", TUESDAY),
            ("one edit", "monday", ["The ferry leaves at ten.", *MONDAY[1:]]),
        ]:
            Path(folder, f"{day}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
            corpus = om.read(folder).map(embed)
            print(f"{step}: {corpus.run.rows_computed} embedded, {corpus.run.rows_reused} reused")

    vectors = next(corpus.iter_batches(len(corpus), batch_format="numpy"))["embedding"]
    question = "When does the boat depart?"
    print(question, corpus[(vectors @ model.encode(question)).argmax()]["text"])


if __name__ == "__main__":
    main()
