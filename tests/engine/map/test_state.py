"""Functions that keep state give the result of one loop."""

import re
import time
import warnings

import pytest

import oncemap as om

from ...systems import FORK


def deduplicator(calls):
    seen = set()

    def fresh(row):
        calls.append(row["x"])
        new = row["x"] not in seen
        seen.add(row["x"])
        return new

    return fresh


def unique(values, **options):
    calls = []
    return om.dataset({"x": values}).filter(deduplicator(calls), **options)["x"], len(calls)


@pytest.mark.parametrize("workers", [None, 2, om.Workers(2, kind=FORK)])
def test_a_function_that_changes_its_state_keeps_only_its_whole_result(workers):
    with pytest.warns(UserWarning, match=r'seen(.|\n)*ignore=\["seen"\]') as caught:
        assert unique([1, 2, 1, 3, 2], workers=workers) == ([1, 2, 3], 5)
    assert [warning.filename for warning in caught] == [__file__]
    assert unique([1, 2, 1, 3, 2]) == ([1, 2, 3], 0)
    with pytest.warns(UserWarning):
        assert unique([2, 2, 1, 3]) == ([2, 1, 3], 4)


def test_reuse_by_dataset_is_by_content_and_does_not_warn():
    with warnings.catch_warnings(action="error"):
        assert unique([1, 2, 1], reuse="dataset", workers=2) == ([1, 2], 3)
        assert unique([1, 2, 1, 4], reuse="dataset") == ([1, 2, 4], 4)
        calls = []
        other = om.dataset({"y": list("abcd"), "x": [9, 1, 2, 1]}).select([1, 2, 3])
        assert other.filter(deduplicator(calls), reuse="dataset")["y"] == ["b", "c"]
        assert calls == []


def test_a_result_from_overlapping_calls_is_not_served_to_a_loop():
    threads = om.Workers(3, kind="thread")
    with pytest.warns(UserWarning, match="overlap"):
        unique([1, 2, 3, 4], workers=threads)
    assert unique([1, 2, 3, 4], workers=threads)[1] == 0
    with pytest.warns(UserWarning):
        assert unique([1, 2, 3, 4]) == ([1, 2, 3, 4], 4)


def test_stored_calls_are_not_reused_after_the_state_has_changed():
    def run(values):
        state = {"loud": False}

        def shout(row):
            if row["x"] == "!":
                state["loud"] = True
            return {"y": row["x"].upper() if state["loud"] else row["x"]}

        return "".join(om.dataset({"x": list(values)}).map(shout)["y"])

    assert run("abcd") == "abcd"
    with pytest.warns(UserWarning):
        assert run("axb!cyd") == "axb!CYD"
    assert run("dcxa") == "dcxa"


def test_a_state_that_returns_to_its_start_is_noticed():
    def run(values):
        odd = [False]

        def alternate(row):
            odd[0] = not odd[0]
            return {"y": [row["x"], int(odd[0])]}

        with pytest.warns(UserWarning):
            return om.dataset({"x": values}).map(alternate)["y"]

    assert run([5, 6]) == [[5, 1], [6, 0]]
    assert run([6, 5]) == [[6, 1], [5, 0]]


class Lazy:
    model = None

    def __init__(self):
        self.memo, self.count = {}, 0

    def by_attribute(self, row):
        self.model = self.model or {"scale": 2}
        return {"y": self.model["scale"] * row["x"]}

    def by_count(self, row):
        self.count += 1
        return {"y": min(self.count, row["x"] * 0)}

    def by_memo(self, row):
        return {"y": self.memo.setdefault(row["x"], 2 * row["x"])}


@pytest.mark.parametrize("method", ["by_attribute", "by_count", "by_memo"])
def test_the_ignore_that_the_warning_offers_restores_reuse_by_row(method):
    with pytest.warns(UserWarning) as caught:
        om.map({"x": [1, 2]}, getattr(Lazy(), method))
    offered = re.search(r'ignore=\["(.*)"\]', str(caught[0].message))[1]
    assert offered.startswith("self.")
    with warnings.catch_warnings(action="error"):
        om.dataset({"x": [1, 2]}).map(getattr(Lazy(), method), ignore=offered)
        assert om.dataset({"x": [2, 3]}).map(getattr(Lazy(), method), ignore=offered).run.rows_reused == 1


def test_a_state_that_is_set_and_cleared_again_is_noticed():
    def run(lines):
        inside = False

        def fenced(row):
            nonlocal inside
            time.sleep(0.3 if row["line"] == "intro" else 0)  # looking at the state may take a share of the time
            inside ^= row["line"] == "```"
            return {"code": inside}

        return om.map({"line": lines}, fenced)["code"]

    with pytest.warns(UserWarning, match="inside"):
        assert run(["intro", "```", "x=1", "```", "end"]) == [False, True, True, False, False]
    assert run(["x=1", "end"]) == [False, False]


def test_a_failing_function_with_state_is_warned_of_and_promised_nothing():
    fresh = deduplicator([])
    with pytest.warns(UserWarning, match="seen"), pytest.raises(om.TransformError) as caught:
        om.dataset({"x": [1, 2, 0]}).filter(lambda row: fresh(row) and 1 / row["x"])
    assert "kept" not in str(caught.value)


def test_the_budget_covers_calls_that_workers_wasted():
    with pytest.warns(UserWarning, match="without workers"), pytest.raises(om.TransformError, match="max_calls is 4"):
        unique([1, 2, 3, 4], workers=2, max_calls=4)


def test_a_refresh_replaces_a_whole_result_for_every_kind_of_worker():
    threads = om.Workers(2, kind="thread")

    def run(stamp, **options):
        seen = set()

        def mark(row):
            seen.add(row["x"])
            return {"y": stamp * min(1, len(seen))}

        with warnings.catch_warnings(action="ignore"):
            return om.map({"x": [1, 2]}, mark, ignore="stamp", **options)["y"]

    assert run(1) == run(2, workers=threads) == [1, 1]
    assert run(3, workers=threads, refresh=1) == run(4, workers=threads) == [3, 3]
    assert run(5, workers=1) == [5, 5]
