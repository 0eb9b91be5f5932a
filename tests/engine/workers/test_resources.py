"""What can be said of Ray workers with no Ray."""

import sys

import pytest

import oncemap as om


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resources": {"num_gpus": 1}}, "use kind='ray'"),
        ({"kind": "ray", "resources": 1}, "must be a dict"),
        ({"kind": "ray", "resources": {"num_gpus": "1"}}, "must give a number"),
        ({"kind": "ray", "resources": {"resources": {"TPU": -1}}}, "must give a number"),
    ],
)
def test_bad_resources(options, message):
    with pytest.raises(om.InputError, match=message):
        om.Workers(1, **options)


def test_without_ray_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(om.InputError, match=r"needs ray.*oncemap\[ray\]"):
        om.map({"x": [1]}, dict, workers=om.Workers(1, kind="ray"))
