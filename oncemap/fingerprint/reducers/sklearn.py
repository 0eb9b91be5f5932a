"""scikit-learn, SciPy's sparse matrices and NetworkX's graphs."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, without

# In these packages `n_jobs` only spreads the work. Elsewhere it may also split the data, or change the random draws.
_SAME_IN_PARALLEL = (
    *("calibration", "compose", "ensemble", "feature_selection", "linear_model", "model_selection", "multiclass"),
    *("multioutput", "neighbors", "pipeline"),
)


def _estimator(estimator: Any) -> Parts:
    # The first is an address, left by a vectoriser's first call. The others follow the machine.
    dropped = ["_stop_words_id", "_n_threads", "verbose"]
    library, _, path = type(estimator).__module__.partition(".")
    is_serial = vars(estimator).get("n_jobs") in (None, 1)
    if is_serial or (library == "sklearn" and path.partition(".")[0] in _SAME_IN_PARALLEL):
        dropped.append("n_jobs")
    return without(estimator, dropped)


def _search_tree(tree: Any) -> Any:
    # Beside its arrays and metric, a tree keeps counts of the queries that it has served.
    return [part for part in tree.__getstate__() if not isinstance(part, int)]


def _sparse(matrix: Any) -> Any:
    if matrix.format not in ("csr", "csc", "coo"):
        return NotImplemented
    return without(matrix, ["_has_sorted_indices", "_has_canonical_format", "has_canonical_format", "maxprint"])


def _graph(graph: Any) -> Parts:
    views = ("adj", "degree", "edges", "in_degree", "in_edges", "nodes", "out_degree", "out_edges", "pred", "succ")
    return without(graph, [*views, "__networkx_cache__"])


REDUCERS = {
    "networkx.Graph": _graph,
    "sklearn.BaseEstimator": _estimator,
    **{f"sklearn.BinaryTree{bits}": _search_tree for bits in ("", 32, 64)},
    "scipy._spbase": _sparse,
}
