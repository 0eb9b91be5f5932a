"""A Cache in the place of joblib.Memory."""

import pickle

import numpy as np
import pytest

import oncemap as om

TOTAL = 0


def popped(items, verbose=False):
    return items.pop()


def test_a_call_may_change_its_arguments_and_is_not_stored_under_the_changed_ones():
    step = om.Cache().cache(popped, ignore=["verbose"])
    items = [1, 2, 3]
    assert [step(items), step(items), step([1, 2, 3], True)] == [3, 2, 3]
    assert om.Cache().stats().hits == 1
    assert pickle.loads(pickle.dumps(step))([1, 2]) == 2


def test_memoize_is_not_served_a_call_that_changed_its_arguments():
    om.Cache().cache(popped)([1, 2])
    items = [1, 2]
    with pytest.warns(UserWarning, match="changed its arguments"):
        om.memoize(popped, pickle=True)(items)
    assert items == [1]


def test_a_call_that_changes_other_state_is_still_not_kept():
    @om.Cache().cache(ignore=None)
    def counting(items):
        global TOTAL
        TOTAL += items.pop()
        return TOTAL

    with pytest.warns(UserWarning, match="TOTAL"):
        counting([1])
    assert om.Cache().entries() == []


def test_text_pipelines_and_clustering_hit():
    pytest.importorskip("sklearn")
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    texts, cache = ["good kettle", "poor kettle", "good toaster", "late and poor"], om.Cache()

    def results(memory, alpha, clusters):
        steps = TfidfVectorizer(), TruncatedSVD(2, random_state=0), FunctionTransformer(lambda x: 2 * x), Ridge(alpha)
        scores = make_pipeline(*steps, memory=memory).fit(texts, [1, 0, 1, 0]).predict(texts)
        return [*scores, *AgglomerativeClustering(clusters, memory=memory).fit_predict(np.arange(6.0)[:, None] ** 2)]

    for options in ((1, 2), (5, 3)):
        assert results(cache, *options) == results(None, *options)
    assert (cache.stats().runs, cache.stats().hits) == (8, 4)


GRID = """
    import sys, numpy as np, oncemap as om
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    class Power(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            self.low_ = X.min(axis=0)
            return self
        def transform(self, X):
            return (X - self.low_) ** {}

    def scores(memory, jobs):
        X = np.random.default_rng(0).random((30, 3))
        pipeline = make_pipeline(StandardScaler(), Power(), Ridge(), memory=memory)
        search = GridSearchCV(pipeline, {{"ridge__alpha": [0.1, 1, 10]}}, cv=2, n_jobs=jobs, error_score="raise")
        return search.fit(X, X.sum(axis=1)).cv_results_["mean_test_score"].tolist()

    assert scores(om.Cache(), int(sys.argv[1])) == scores(None, 1)
"""


def test_a_grid_search_fits_each_transformer_once_in_any_process(script):
    pytest.importorskip("sklearn")

    def fits_so_far(power, jobs):
        assert "not cached" not in script(GRID.format(power), jobs).stderr
        return len(om.Cache().entries())

    assert fits_so_far(2, jobs=2) == 6  # two steps, on two folds and then on all rows
    assert fits_so_far(3, jobs=1) == 9  # only the edited step is fitted again
