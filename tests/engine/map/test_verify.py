"""``verify=N``, the net for what nothing can see."""

import pytest

import oncemap as om


class Service:
    """Something that no key or watch sees."""

    def __init__(self):
        self.offset, self.asked = 0, []

    def __oncemap_key__(self):
        return "service"

    def __call__(self, row):
        self.asked.append(row["x"])
        return {"y": row["x"] + self.offset}


def test_it_makes_that_many_reused_calls_again_at_random():
    service, data = Service(), om.dataset({"x": list(range(200))})
    assert data.map(service, verify=5).run.calls == 200
    samples = []
    for _ in range(2):
        service.asked.clear()
        run = data.map(service, verify=5, max_calls=0).run
        assert (run.rows_reused, run.calls, len(set(service.asked))) == (200, 5, 5)
        samples.append(list(service.asked))
    assert samples[0] != samples[1]
    assert data.map(service, verify=1000).run.calls == 200


@pytest.mark.parametrize("options", [{}, {"reuse": "dataset"}, {"workers": 2}, {"on_error": "skip"}])
def test_a_difference_raises_before_any_new_call_and_replaces_nothing(options):
    service = Service()
    om.map({"x": [1, 2, 3]}, service, **options)
    service.offset, more = 1, [] if "reuse" in options else [4]
    with pytest.raises(om.CacheError, match=r"no longer gives its stored result for row \d: column 'y' differs"):
        om.map({"x": [1, 2, 3, *more]}, service, verify=2, **options)
    assert 4 not in service.asked
    assert om.map({"x": [1, 2, 3]}, service, **options)["y"] == [1, 2, 3]


def test_filters_and_batches():
    limit = [2]
    data = om.dataset({"x": [1, 2, 3]})

    def small(**options):
        test = lambda batch: [x < limit[0] for x in batch["x"]]  # noqa: E731  (both runs need the one key)
        return data.filter(test, batched=True, batch_size=2, ignore="limit", **options)["x"]

    assert small() == small(verify=2) == [1]
    limit[0] = 3
    with pytest.raises(om.CacheError, match="rows 0 to 1"):
        small(verify=2)


def test_a_seeded_map_verifies_and_leaves_its_generator_as_the_loop_would(script):
    source = """
        import random, sys, oncemap as om
        random.seed(0)
        print(om.map({"x": [0] * 5}, lambda row: {"y": random.random()}, verify=int(sys.argv[1])), random.random())
    """
    assert script(source, 0).stdout == script(source, 2).stdout
