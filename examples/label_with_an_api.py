"""Label reviews through the OpenAI client, and pay for each answer once.

Needs openai. A small server on this machine stands in for the model, and counts what it would bill.
"""

import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai import OpenAI

import oncemap as om

billed = []


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        billed.append(prompt)
        answer = "Sentiment: negative." if "broke" in prompt else "Sentiment: positive."
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
client = OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="unused", max_retries=0)

PRODUCTS = {0: "kettle", 1: "toaster"}
REVIEWS = [{"product": n % 2, "text": f"It {'broke' if n % 3 else 'works'} after {n % 60} days"} for n in range(100)]


def write_prompt(row):
    """The table is read here, where a change to it costs nothing."""
    return {"prompt": f"What is the sentiment of this review of a {PRODUCTS[row['product']]}? {row['text']}"}


@om.transform(rate="3000/min", retries=3, on_error="skip", max_errors=10, distinct=True)
def ask(row):
    """The answer is kept as it came, and parsed by another map."""
    reply = client.chat.completions.create(model="small", messages=[{"role": "user", "content": row["prompt"]}])
    return {"answer": reply.choices[0].message.content}


def main():
    with tempfile.TemporaryDirectory() as cache:
        reviews = om.dataset(REVIEWS, cache=cache)
        prompts = reviews.map(write_prompt)

        prompts.map(ask, limit=20)
        print(f"a trial: {len(billed)} billed")

        prompts.map(ask, limit=30, workers=om.Workers(4, kind="thread"))
        print(f"a capped run: {len(billed)} billed")

        print(f"a look: {len(prompts.map(ask, limit=0))} of {len(prompts)} rows are done")

        labelled = prompts.map(ask).map(lambda row: {"label": row["answer"].split()[-1]})
        print(f"the rest: {len(billed)} billed, {sorted(set(labelled['label']))}")

        labelled = prompts.map(ask).map(lambda row: {"label": row["answer"].split()[-1].rstrip(".")})
        print(f"a mended parser: {len(billed)} billed, {sorted(set(labelled['label']))}")

        PRODUCTS[2] = "blender"
        grown = om.dataset([*REVIEWS, {"product": 2, "text": "It works"}], cache=cache)
        grown.map(write_prompt).map(ask)
        print(f"a new product: {len(billed)} billed")


if __name__ == "__main__":
    main()
