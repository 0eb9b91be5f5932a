"""A skipped call's error keeps its traceback but not its variables. One that is raised keeps both."""

import traceback
import weakref

import numpy as np
import pytest

import oncemap as om

ROWS = 60
alive = weakref.WeakValueDictionary()
most_alive = [0]
OPTIONS = {"on_error": "skip", "ignore": ["alive", "most_alive"]}


@pytest.fixture
def data():
    alive.clear()
    most_alive[0] = 0
    return om.dataset({"id": list(range(ROWS))})


def tracked():
    array = np.ones(3)
    alive[id(array)] = array
    most_alive[0] = max(most_alive[0], len(alive))
    return array


def decode(row):
    image = tracked()
    raise ValueError(f"bad shape {image.shape}")


def caught(row):
    try:
        decode(row)
    except ValueError as error:
        return error


def with_cause(row):
    raise KeyError("outer") from caught(row)


def with_context(row):
    try:
        decode(row)
    except ValueError:
        return 1 / 0


def in_group(row):
    raise ExceptionGroup("outer", [ExceptionGroup("inner", [caught(row)])])


def as_argument(row):
    raise RuntimeError(caught(row))


async def awaited(row):
    decode(row)


def variables(error):
    return {name for frame, _ in traceback.walk_tb(error.__traceback__) for name in frame.f_locals}


@pytest.mark.parametrize(
    ("function", "kind", "options"),
    [
        (decode, ValueError, {}),
        (with_cause, KeyError, {}),
        (with_context, ZeroDivisionError, {}),
        (in_group, ExceptionGroup, {}),
        (as_argument, RuntimeError, {}),
        (awaited, ValueError, {"workers": 2}),
        (decode, ValueError, {"workers": om.Workers(2, kind="thread")}),
        (decode, ValueError, {"batched": True, "batch_size": 1}),
        (decode, ValueError, {"batched": True, "batch_size": 8, "reuse": "row"}),
        (decode, ValueError, {"retries": 1}),
        (decode, ValueError, {"max_errors": 1000}),
    ],
)
def test_skipped_calls_do_not_keep_their_variables(data, function, kind, options, monkeypatch):
    monkeypatch.setattr("oncemap.engine.call.caller._FIRST_PAUSE", 0)
    with pytest.warns(Warning, match="every call"):
        errors = data.map(function, **OPTIONS, **options).run.errors
    assert [type(failure.error) for failure in errors] == [kind] * ROWS
    assert most_alive[0] < 10 and len(alive) < 3
    text = "".join(traceback.format_exception(errors[-1].error))
    assert f"in {function.__name__}\n" in text
    assert text.count('raise ValueError(f"bad shape {image.shape}")') == (function is not as_argument)


def test_a_skipped_call_does_not_keep_the_outputs_of_its_neighbours(data):
    result = data.map(lambda row: {"image": tracked(), "y": 1 / (row["id"] % 5)}, **OPTIONS)
    assert len(result.run.errors) == ROWS // 5
    assert not alive


@pytest.mark.parametrize("options", [{"on_error": "raise"}, {"max_errors": 3}, {"max_errors": 3, "batched": True}])
def test_an_error_that_is_raised_keeps_its_variables(data, options):
    with pytest.raises(om.TransformError) as raised:
        data.map(decode, **OPTIONS | options | ({"batch_size": 2} if "batched" in options else {}))
    assert "image" in variables(raised.value.__cause__)


def test_the_error_being_handled_around_a_map_keeps_its_variables(data):
    try:
        decode({})
    except ValueError as outer:
        errors = data.map(lambda row: {"y": 1 / row["id"]}, on_error="skip").run.errors
        assert errors[0].error.__context__ is outer
        assert "image" in variables(outer)


def test_a_generator_that_caught_the_error_goes_on(data):
    def failures():
        while True:
            try:
                decode({})
            except ValueError as error:
                yield error

    source = failures()

    def fail(row):
        if row["id"] % 2:
            raise next(source)
        return {}

    errors = data.map(fail, on_error="skip", ignore="source").run.errors
    assert [type(failure.error) for failure in errors] == [ValueError] * (ROWS // 2)
