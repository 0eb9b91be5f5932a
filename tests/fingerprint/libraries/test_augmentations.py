"""Albumentations."""

import pickle

import pytest

from oncemap.engine.workers.pickling import dumps

from .lifetimes import suite

PREAMBLE = """import random, albumentations as A, numpy
image = numpy.arange(192, dtype="uint8").reshape(8, 8, 3)
def f(text):
    return prepare(image=image)["image"].tolist()
"""

observed, test_case = suite(
    """
=== same: fixed steps with a seed
steps = [A.LongestMaxSize(6), A.PadIfNeeded(7, 7), A.Resize(4, 4), A.Normalize(), A.HorizontalFlip(p=1)]
prepare = A.Compose(steps, seed=0)
<<|f("")>>
=== same: random steps with no seed
prepare = A.Compose([A.OneOf([A.HorizontalFlip(), A.GaussNoise()]), A.RandomCrop(4, 4)])
def f(text):
    return prepare(image=image)["image"].shape
=== same: boxes with labels
prepare = A.Compose([A.Resize(4, 4)], bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"]))
def f(text):
    return prepare(image=image, bboxes=[[0, 0, 4, 4]], labels=[text])["labels"]
=== same: a transform of one's own, with no seed
class Shift(A.ImageOnlyTransform):
    def apply(self, img, **params):
        return img + self.py_random.randrange(5)
prepare = A.Compose([Shift()])
def f(text):
    return prepare(image=image)["image"].shape
=== differ: a size
prepare = A.Compose([A.Resize(4, <<4|5>>)])
=== differ: a probability
prepare = A.Compose([A.HorizontalFlip(p=<<0|1>>)])
=== differ, drifts: a seed
prepare = A.Compose([A.RandomCrop(2, 2)], seed=<<1|2>>)
=== differ, drifts: how far a seeded pipeline has been drawn from
prepare = A.Compose([A.RandomCrop(2, 2)], seed=1)
<<|f("")>>
=== differ, drifts: a seed that settles only whether a step applies
prepare = A.Compose([A.HorizontalFlip(p=0.5)], seed=<<0|1>>)
=== differ, drifts: generators that are handed over
prepare = A.Compose([A.RandomCrop(2, 2)])
prepare.set_random_state(numpy.random.default_rng(<<1|2>>), random.Random(<<1|2>>))
""",
    needs=["albumentations"],
    preamble=PREAMBLE,
)


def test_workers_draw_different_samples_when_there_is_no_seed(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    albumentations = pytest.importorskip("albumentations")
    sent = dumps(albumentations.Compose([albumentations.GaussNoise()]))
    assert len({pickle.loads(sent).transforms[0].py_random.random() for _ in range(2)}) == 2
