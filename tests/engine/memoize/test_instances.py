"""Results that are instances of classes: with no pickle where they have a plain form, and with one on request."""

import collections
import dataclasses
import datetime as dt
import enum
import io
import pathlib
import sys
import types

import numpy as np
import pytest

import oncemap as om
from oncemap.cache import entries

made = []


@dataclasses.dataclass
class Report:
    rows: object
    path: object = None

    def __post_init__(self):
        made.append(1)
        self.twice = [self.rows] * 2


@dataclasses.dataclass(frozen=True, slots=True)
class Span:
    start: int
    stop: int = 9


@dataclasses.dataclass
class Failure(Exception):
    code: int


class Status(enum.IntEnum):
    OK = 1
    FINE = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Fitted:
    def __init__(self, weight):
        self.weight = weight


Pair = collections.namedtuple("Pair", "left right")


def hit(make, **options):
    calls = []

    @om.memoize(**options)
    def step():
        calls.append(1)
        return make()

    first, second = step(), step()
    assert len(calls) == 1
    assert type(second) is type(first)
    return first, second


def stored_names():
    """Whether each entry is where release 0.1.0 looks."""
    return [entry.id == entries.of_key("memo", entry.key) for entry in om.Cache().entries()]


VALUES = {
    "dataclass": lambda: Report({"a": Span(1)}),
    "as keys": lambda: {Span(1): {Status.FINE}, Status.OK: frozenset({Span(2, 3)})},
    "flags": lambda: [Access.READ, Access.READ | Access.WRITE, Access(0)],
    "namespace": lambda: types.SimpleNamespace(b=1, a=types.SimpleNamespace(c=Status.OK)),
    "named tuple": lambda: Pair(Span(1), [2]),
    "in an array": lambda: np.array([Span(1), None]),
}


@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_instances_come_back_and_the_release_is_not_shown_them(make):
    first, second = hit(make)
    assert repr(second) == repr(first)
    assert stored_names() == [False]


def test_a_plain_result_stays_where_the_release_looks():
    hit(lambda: [1, b"x" * 5000], pickle=True)
    assert stored_names() == [True]


def test_a_hit_runs_no_constructor_and_keeps_added_attributes():
    made.clear()
    _, second = hit(lambda: Report(3))
    assert (vars(second), made) == ({"rows": 3, "path": None, "twice": [3, 3]}, [1])


@dataclasses.dataclass(eq=False)
class Node:
    children: list


def test_an_instance_that_is_held_in_several_places_stays_one():
    def graph():
        leaf, options = Node([]), types.SimpleNamespace(depth=1)
        return {"nodes": [Node([leaf, options]), leaf, Node([])], "scores": {leaf: 1}, "options": options}

    _, second = hit(graph)
    root, leaf, other = second["nodes"]
    assert second["scores"][leaf] == 1 and other not in second["scores"]
    assert root.children[0] is leaf and root.children[1] is second["options"]


def test_a_shared_instance_is_stored_once():
    def doubling():
        node = Node([])
        for _ in range(40):
            node = Node([node, node])
        return node

    left, right = hit(doubling)[1].children
    assert left is right


def test_a_class_defined_in_an_enclosing_function_is_found_through_the_key():
    @dataclasses.dataclass
    class Local:
        size: int

    assert hit(lambda: Local(2))[1] == Local(2)


def test_pydantic_models_are_not_validated_again():
    pydantic = pytest.importorskip("pydantic")

    class Part(pydantic.BaseModel, frozen=True):
        when: dt.datetime
        link: pydantic.HttpUrl

    class Order(pydantic.BaseModel, extra="allow"):
        total: int = pydantic.Field(alias="Total")
        parts: list[Part]
        status: Status = Status.OK
        _note: str = "none"

        @pydantic.field_validator("total")
        @classmethod
        def doubled(cls, value):
            return 2 * value

    def make():
        order = Order(Total=2, parts=[{"when": "2020-01-01T00:00:00+02:00", "link": "http://shop.example"}], more=[1])
        order._note = "kept"
        return order

    first, second = hit(make)
    assert second == first
    assert (second.total, second.more, second._note) == (4, [1], "kept")
    assert second.model_dump_json(exclude_unset=True) == first.model_dump_json(exclude_unset=True)


def test_sparse_matrices_keep_their_format_and_types():
    sparse = pytest.importorskip("scipy.sparse")
    dense = np.array([[0, 1.5], [2, 0]], "float32")
    formats = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    names = [f"{format}_{interface}" for format in formats for interface in ("array", "matrix")]
    first, second = hit(lambda: [getattr(sparse, name)(dense) for name in names])
    for matrix, stored in zip(first, second, strict=True):
        assert (type(stored), stored.dtype) == (type(matrix), matrix.dtype)
        assert ((stored @ stored).toarray() == dense @ dense).all()
    second[6][0, 1] = 7


def test_images_keep_their_pixels_palette_and_format():
    Image = pytest.importorskip("PIL.Image")
    gradient = Image.linear_gradient("L").resize((8, 6))
    gradient.convert("RGB").save("photo.jpg", dpi=(72, 72))
    gradient.save(encoded := io.BytesIO(), "PNG")
    data = encoded.getvalue()

    def make():
        drawn = [Image.linear_gradient("L").convert(mode) for mode in ("1", "P", "RGBA", "F", "I")]
        return [*drawn, Image.open("photo.jpg"), Image.open("photo.jpg").rotate(5), Image.open(io.BytesIO(data))]

    def seen(image):
        return type(image), image.format, image.mode, image.size, image.tobytes(), image.getpalette(), image.info

    first, second = hit(make)
    assert list(map(seen, second)) == list(map(seen, first))


def test_an_opened_image_that_was_drawn_on_is_not_taken_for_its_file():
    Image = pytest.importorskip("PIL.Image")
    Image.new("RGB", (8, 8)).save("black.png")

    def thumbnail():
        image = Image.open("black.png")
        image.thumbnail((4, 4))
        image.putpixel((0, 0), (9, 9, 9))
        return image

    with pytest.warns(UserWarning, match=r"\.copy\(\)"):
        om.memoize(thumbnail)()
    assert hit(lambda: thumbnail().copy())[1].getpixel((0, 0)) == (9, 9, 9)


def test_a_file_that_an_instance_names_counts():
    pathlib.Path("model.bin").write_text("one")
    step = om.memoize(lambda: Report(1, "".join(["model", ".bin"])))
    step(), step()
    pathlib.Path("model.bin").write_text("other")
    step()
    assert om.Cache().stats().hits == 1


def defines_its_class():
    @dataclasses.dataclass
    class Inner:
        size: int

    return Inner(1)


@pytest.mark.parametrize(
    ("make", "why"),
    [(defines_its_class, "cannot be found"), (lambda: Failure(1), "built-in base"), (lambda: Fitted(1), "pickle=True")],
)
def test_what_has_no_plain_form_is_refused(make, why):
    with pytest.warns(UserWarning, match=why):
        om.memoize(make)()
    assert om.Cache().entries() == []


@pytest.fixture
def shapes(monkeypatch, tmp_path):
    """Load a module of the user's afresh. A function that is given it by name alone has none of it in its key."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(factor):
        source = f"import dataclasses\n@dataclasses.dataclass\nclass Box:\n side: int\n def area(self): return {factor}"
        (tmp_path / "shapes.py").write_text(source)
        sys.modules.pop("shapes", None)
        return __import__("shapes")

    yield load
    sys.modules.pop("shapes", None)


@pytest.mark.parametrize("ignore", [(), "box"])
def test_a_class_counts_whether_or_not_the_key_has_it(shapes, ignore):
    step = om.memoize(lambda box: box, ignore=ignore)
    assert [step(shapes(factor).Box(1)).area() for factor in (1, 1, 22)] == [1, 1, 22]
    assert om.Cache().stats().hits == 1


def test_reading_imports_nothing_that_the_cache_names(shapes, capsys):
    step = om.memoize(lambda box: box, ignore="box")
    step(shapes(1).Box(1))
    del sys.modules["shapes"]
    assert step(None) is None
    assert "shapes" not in sys.modules
    assert "needs shapes.Box, which is not loaded" in capsys.readouterr().err


class Loud:
    def __reduce__(self):
        return print, ("unpickled",)


def test_a_pickle_is_loaded_only_by_a_caller_who_asks(capsys):
    def step():
        return [Loud()]

    om.memoize(step, pickle=True)()
    assert stored_names() == [False]
    with pytest.warns(UserWarning, match="not cached"):
        assert type(om.memoize(step)()[0]) is Loud
    said = capsys.readouterr()
    assert "only pickle=True loads" in said.err and not said.out
    assert om.memoize(step, pickle=True)() == [None]
    assert capsys.readouterr().out == "unpickled\n"


def test_a_pickle_may_hold_keyed_lambdas_cycles_and_datasets():
    less, more = (lambda x: x - 1), (lambda x: x + 1)

    def make():
        model = Fitted([less, more, om.dataset({"a": [1]})])
        model.itself = model
        return model

    _, second = hit(make, pickle=True)
    assert second.itself is second and second.weight[:2] == [less, more] and second.weight[2]["a"] == [1]


def test_what_no_pickle_holds_is_returned_uncached():
    with pytest.warns(UserWarning, match="cannot pickle 'generator'"):
        assert list(om.memoize(lambda: (row for row in [1]), pickle=True)()) == [1]


def test_a_new_process_hits_until_a_class_is_edited(script):
    source = """
        import dataclasses, enum, oncemap as om
        class Kind(enum.Enum):
            A = {}
        @dataclasses.dataclass
        class Row:
            kind: Kind
        class Model:
            pass
        @om.memoize
        def plain():
            return Row(Kind.A)
        @om.memoize(pickle=True)
        def pickled():
            return Model(), Kind.A
        print(plain().kind.value, pickled()[1].value)
    """
    runs = [script(source.format(value)) for value in (1, 1, 2)]
    assert [(run.stdout, run.stderr.count(": computed")) for run in runs] == [("1 1\n", 2), ("1 1\n", 0), ("2 2\n", 2)]
