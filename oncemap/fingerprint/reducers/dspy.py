"""DSPy: programs and models without their history, and models without credentials, connections and retries."""

from typing import Any

from oncemap.fingerprint.reducers import clients
from oncemap.fingerprint.reducers.parts import Parts, without

_RECORDS = ("history", "callbacks")  # DSPy's own pickle of a program leaves these out too
_CONNECTIONS = ("_engine_store", "_engine_lock", "_offline_route", "_native_hints", "num_retries")


def _request(arguments: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in clients.public(arguments.items()) if name != "timeout"}
    for name in ("headers", "extra_headers"):
        if kept.get(name):
            kept[name] = clients.public(kept[name].items())
    return kept


def _model(model: Any) -> Parts:
    dropped = ("history", "_warned_zero_temp_rollout", *_CONNECTIONS)
    return without(model, dropped, kwargs=_request(vars(model).get("kwargs", {})))


REDUCERS = {
    "dspy.Module": lambda program: without(program, _RECORDS),
    "dspy.Predict": lambda predictor: without(predictor, (*_RECORDS, "stage")),  # a random name that nothing reads
    "dspy.Retrieve": lambda retriever: without(retriever, ["stage"]),
    "dspy.BaseLM": _model,
    "dspy.Embedder": lambda embedder: without(embedder, (), default_kwargs=_request(embedder.default_kwargs)),
}
