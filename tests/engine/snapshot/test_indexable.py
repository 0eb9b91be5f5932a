"""Snapshots of objects with __len__ and __getitem__."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import oncemap as om

from ...systems import FORK


class Squares:
    def __init__(self, length, broken=None):
        self.length, self.broken, self.calls = length, broken, []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.calls.append(index)
        if index == self.broken:
            raise KeyError(index)
        return index, np.full(2, index**2)


def squares(snapshot):
    return [int(array[0]) for _, array in snapshot]


def test_it_streams_and_then_replays():
    source = Squares(100)
    snapshot = om.snapshot(source)
    items = iter(snapshot)
    assert next(items)[0] == 0
    assert len(source.calls) < 100
    assert squares(items) == squares(snapshot)[1:] == [n * n for n in range(1, 100)]
    assert source.calls == list(range(100))
    assert [entry.name for entry in om.Cache().entries() if entry.kind in ("snapshot", "map")] == ["Squares"]
    om.Cache().remove("Squares")
    list(snapshot)
    assert len(source.calls) == 200


def test_it_resumes_after_a_break_a_failure_or_growth():
    source = Squares(100, broken=60)
    list(itertools.islice(om.snapshot(source, ignore="broken"), 10))
    with pytest.raises(KeyError):
        list(om.snapshot(source, ignore="broken"))
    source.broken = None
    assert squares(om.snapshot(source, ignore="broken")) == [n * n for n in range(100)]
    source.length = 102
    assert len(squares(om.snapshot(source, ignore="broken"))) == 102
    assert sorted(source.calls) == sorted([*range(102), 60])


def test_it_resumes_after_a_kill(script):
    source = """
        import os, sys, oncemap as om

        class Numbers:
            def __len__(self):
                return 200

            def __getitem__(self, index):
                print(index, flush=True)
                return index

        for number in om.snapshot(Numbers()):
            if number == 20 and sys.argv[1:]:
                os.kill(os.getpid(), 9)
    """
    first, second = script(source, "kill", check=False), script(source)
    assert first.returncode == -9
    assert (first.stdout + second.stdout).split() == list(map(str, range(200)))


@pytest.mark.parametrize("workers", [2, om.Workers(2, kind=FORK), om.Workers(2, kind="thread")], ids=repr)
def test_workers(workers):
    class Texts:
        def __len__(self):
            return 20

        def __getitem__(self, index):
            return Path(f"{index}.txt").read_text(), os.getpid()

    for number in range(20):
        Path(f"{number}.txt").write_text(str(number))
    first = list(om.snapshot(Texts(), workers=workers))
    assert [text for text, _ in first] == list(map(str, range(20)))
    assert (os.getpid() in {pid for _, pid in first}) == ("thread" in repr(workers))
    assert list(om.snapshot(Texts())) == first
    Path("19.txt").write_text("new")
    assert list(om.snapshot(Texts()))[19][0] == "new"


def test_a_file_that_one_item_loads_for_all_counts_for_all():
    class Lazy:
        prefix = None

        def __len__(self):
            return 150

        def __getitem__(self, index):
            self.prefix = self.prefix or Path("".join("prefix")).read_text()
            return self.prefix + Path(f"{index}.txt").read_text()

    for number in range(150):
        Path(f"{number}.txt").write_text("!")
    for prefix in "aba":
        Path("prefix").write_text(prefix)
        next(iter(om.snapshot(Lazy(), ignore="self.prefix")))
        for _ in range(2):
            assert set(om.snapshot(Lazy(), ignore="self.prefix")) == {prefix + "!"}


@pytest.mark.parametrize("workers", [None, om.Workers(2, kind=FORK)], ids=repr)
def test_a_source_with_state_is_read_as_one_loop_would(workers):
    class Counting:
        count = 0

        def __len__(self):
            return 40

        def __getitem__(self, index):
            self.count += 1
            return self.count

    for _ in range(2):
        with pytest.warns(UserWarning, match=r'Counting is not cached(.|\n)*ignore=\["self.count"\]') as caught:
            assert list(om.snapshot(Counting(), workers=workers)) == list(range(1, 41))
        assert len(caught) == 1


def test_plain_sequences():
    for source in ([], [1, "a"], [1, "b"], range(3), np.arange(4).reshape(2, 2), om.dataset({"a": [1, 2]})):
        for _ in range(2):
            assert repr(list(om.snapshot(source))) == repr(list(source))


def test_torch_datasets_and_images():
    torch, image = pytest.importorskip("torch"), pytest.importorskip("PIL.Image")

    class Stream(torch.utils.data.IterableDataset):
        def __len__(self):
            return 1

        def __iter__(self):
            yield image.open("a.png")

    picture = image.effect_noise((4, 3), 50).convert("P")
    picture.save("a.png")
    tensors = torch.utils.data.TensorDataset(torch.rand(3, 2), torch.arange(3))
    for _ in range(2):
        torch.testing.assert_close(list(om.snapshot(tensors)), list(tensors), rtol=0, atol=0)
        (stored,) = om.snapshot(Stream())
        assert (stored.mode, stored.convert("RGB").tobytes()) == ("P", picture.convert("RGB").tobytes())
