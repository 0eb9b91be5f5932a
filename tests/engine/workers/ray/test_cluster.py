"""What a map does when the cluster is not there, is too small, or is busy."""

import pytest

import oncemap as om
from oncemap.engine.map import schedule
from oncemap.engine.report import Report


def test_no_connection_is_an_error_but_a_hit_needs_none(ray_environment, script):
    done = script("""
        import sys, oncemap as om
        double = om.transform(lambda row: {"y": 2 * row["x"]})
        double.map({"x": [1]})
        print(double.map({"x": [1]}, workers=om.Workers(2, kind="ray"))["y"], "ray" in sys.modules)
        try:
            double.map({"x": [2]}, workers=om.Workers(2, kind="ray"))
        except om.InputError as error:
            print(error)
    """)
    assert done.stdout.startswith("[2] False\n") and "Call ray.init() first" in done.stdout


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"num_gpus": 3}, r"needs 1 CPU, 3 GPU, but no node(.|\n)*have: 2 CPU, 2 GPU\."),
        ({"resources": {"TPU": 1}}, r"needs 1 CPU, 1 TPU, but no node(.|\n)*have: 2 CPU, 0 TPU\."),
        ({"num_gpus": 1.5}, "Ray refuses a worker that needs 1 CPU, 1.5 GPU"),
    ],
)
def test_resources_that_can_never_be_met(ray, resources, message):
    with pytest.raises(om.InputError, match=message):
        om.map({"x": [1]}, dict, workers=om.Workers(1, kind="ray", resources=resources))


def test_a_busy_cluster_is_waited_for_and_the_run_says_so(ray, monkeypatch):
    taken = ray.util.placement_group([{"CPU": 2}])
    assert taken.wait(120)
    said = []

    def say(report, text):
        said.append(text)
        ray.util.remove_placement_group(taken)

    monkeypatch.setattr(schedule, "_SILENCE", 0.5)
    monkeypatch.setattr(Report, "say", say)
    assert om.map({"x": [1]}, lambda row: {"y": 2}, workers=om.Workers(1, kind="ray"))["y"] == [2]
    assert "for a worker to start" in said[0]
