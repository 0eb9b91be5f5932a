"""Images and sounds reach the function decoded, and images can be returned."""

import io

import numpy as np
import pyarrow as pa
import pytest

import oncemap as om
from oncemap.table import images

datasets = pytest.importorskip("datasets")
pd = pytest.importorskip("pandas")
Image = pytest.importorskip("PIL.Image")
soundfile = pytest.importorskip("soundfile")
pytest.importorskip("torchcodec")


def picture(seed, mode="RGB"):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)).convert(mode)


def pixels(image):
    return image and (image.mode, image.size, image.tobytes())


def look(row):
    return {"seen": row["image"] and f"{row['image'].mode} {row['image'].size} {row['image'].getpixel((0, 0))}"}


@pytest.fixture
def photos():
    turned, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    picture(2).save(turned, "JPEG", exif=exif)
    cells = [picture(0), None, picture(1, "L"), {"bytes": turned.getvalue(), "path": "turned.jpg"}]
    return datasets.Dataset.from_dict({"image": cells}, datasets.Features({"image": datasets.Image()}))


@pytest.fixture
def sounds():
    cells = []
    for length in (800, 1600):
        soundfile.write(file := io.BytesIO(), np.sin(np.arange(length) / 5), 8000, format="WAV")
        cells.append({"bytes": file.getvalue(), "path": None})
    return datasets.Dataset.from_dict({"audio": cells}).cast_column("audio", datasets.Audio())


def test_images_are_decoded_as_their_feature_says_which_is_in_the_key(photos):
    for feature in (datasets.Image(), datasets.Image(mode="L"), datasets.Image(mode="RGBA")):
        data = photos.cast_column("image", feature)
        ours, theirs = om.map(data, look), data.map(look)
        assert ours[:]["seen"] == theirs[:]["seen"] and ours.features == theirs.features
    assert "(4, 6)" in ours[3]["seen"]
    kind = lambda row: {"kind": type(row["image"]).__name__}  # noqa: E731
    assert om.map(photos, kind)[0]["kind"] == "PngImageFile"
    assert om.map(photos.cast_column("image", datasets.Image(decode=False)), kind)[0]["kind"] == "dict"


def test_an_image_that_is_a_path_counts_by_the_content_of_its_file():
    for name in "ab":
        picture(0).save(f"{name}.png")
    data = datasets.Dataset.from_dict({"image": ["a.png", "b.png"], "n": [1, 2]}).cast_column("image", datasets.Image())
    handle = om.dataset(data)
    before = handle.map(look)["seen"]
    handle.map(lambda row: {"m": row["n"]})
    picture(1).save("b.png")
    after = handle.map(look)
    assert after.run.rows_computed == 1 and after["seen"] == [look(row)["seen"] for row in data] != before
    assert handle.map(lambda row: {"m": row["n"]}).run.rows_computed == 0


def test_only_a_few_images_are_decoded_ahead_of_the_function(monkeypatch):
    data = om.dataset({"image": [picture(0)] * 200})
    decoded, decode = [], images.decode
    monkeypatch.setattr(images, "decode", lambda *cell: decoded.append(1) or decode(*cell))
    with pytest.raises(om.TransformError, match="ZeroDivisionError"):
        data.map(lambda row: {"n": row["image"].width / 0})
    assert 0 < len(decoded) <= 32


def test_returned_images_equal_those_of_datasets(photos):
    def crops(batch):
        return {
            "image": [image and image.rotate(90) for image in batch["image"]],
            "crops": [[image.crop((0, 0, 2, 2))] * 2 if image else [] for image in batch["image"]],
        }

    ours, theirs = om.map(photos, crops, batched=True), photos.map(crops, batched=True)
    assert ours.features == theirs.features
    for a, b in zip(ours, theirs, strict=True):
        assert list(map(pixels, [a["image"], *a["crops"]])) == list(map(pixels, [b["image"], *b["crops"]]))


def test_an_image_that_is_changed_in_place_is_stored_and_one_left_alone_keeps_its_bytes(photos):
    def mark(row):
        row["image"].putpixel((0, 0), (1, 2, 3))
        return row

    picture(0).save("a.png")
    linked = datasets.Dataset.from_dict({"image": ["a.png"]}).cast_column("image", datasets.Image())
    for data in (photos.select([3]), linked):
        assert om.map(data, mark)[0]["image"].getpixel((0, 0)) == (1, 2, 3)
    assert om.map(photos, lambda row: row).data["image"].equals(photos.data["image"])


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "CMYK", "I", "F"])
def test_a_returned_image_loses_nothing(mode):
    result = om.dataset({"n": [0, 1]}).map(lambda row: {"box": {"n": row["n"], "image": picture(row["n"], mode)}})
    assert [(box["n"], pixels(box["image"])) for box in result["box"]] == [
        (n, pixels(picture(n, mode))) for n in (0, 1)
    ]
    assert result.to_hf().features["box"] == {"n": datasets.Value("int64"), "image": datasets.Image()}


@pytest.mark.parametrize("make", [dict, pd.DataFrame, om.dataset, datasets.Dataset.from_dict])
def test_images_go_in_and_out_of_any_kind_of_data(make):
    drawn = om.map(make({"n": [0, 1, 2]}), lambda row: {"image": picture(row["n"]) if row["n"] else None})
    expected = [None, picture(1), picture(2)]
    assert list(map(pixels, drawn["image"])) == list(map(pixels, expected))
    seen = [None if pd.isna(one) else one for one in om.map(drawn, look)["seen"]]
    assert seen == [look({"image": image})["seen"] for image in expected]


def test_images_need_only_pillow_and_other_columns_not_even_that(script):
    done = script("""
        import sys, oncemap as om
        om.dataset({"n": [1]}).map(lambda row: {"m": [row["n"]]})[0]
        print("PIL" in sys.modules)
        from PIL import Image
        drawn = om.dataset({"n": [1, 2]}).map(lambda row: {"image": Image.new("L", (row["n"], 1))}, workers=2)
        print(drawn.map(lambda row: {"w": row["image"].width})["w"], "datasets" in sys.modules)
    """)
    assert done.stdout == "False\n[1, 2] False\n"


def test_a_declared_image_column_takes_arrays_and_paths():
    picture(1).save("a.png")
    cells = [np.array(picture(0)), "a.png"]
    result = om.map({"n": [0, 1]}, lambda row: {"image": cells[row["n"]]}, features={"image": datasets.Image()})
    assert list(map(pixels, result["image"])) == [pixels(picture(0)), pixels(picture(1))]


def test_bad_images_are_errors_that_say_where():
    broken = datasets.Dataset.from_dict({"image": [{"bytes": b"junk", "path": "x.png"}]})
    with pytest.raises(om.TransformError, match=r"row 0.*'image'.*x\.png.*decode=False"):
        om.map(broken.cast_column("image", datasets.Image()), look)
    assert len(om.map(broken.cast_column("image", datasets.Image()), look, on_error="skip")) == 0
    with pytest.raises(om.TransformError, match=r"(?s)row 1.*'image'"):
        om.map({"n": [0, 1]}, lambda row: {"image": 5 if row["n"] else picture(0)})


def test_images_in_a_set_format_and_as_tensors(photos):
    data = photos.select([0, 2]).with_format("torch")
    shape = lambda row: row | {"shape": str(row["image"].shape)}  # noqa: E731
    ours = om.map(data, shape)
    assert ours[:]["shape"] == data.map(lambda row: {"shape": str(row["image"].shape)})[:]["shape"]
    assert ours.features["image"] == datasets.Image()
    assert all(om.dataset(data).to_torch()[at]["image"].equal(data[at]["image"]) for at in (0, 1))


def test_sounds_are_decoded_at_the_rate_of_their_feature(sounds):
    def measure(row):
        row["samples"], row["peak"] = len(row["audio"]["array"]), float(row["audio"]["array"].max())
        return row

    for rate, samples in ((None, [800, 1600]), (16000, [1600, 3200])):
        data = sounds.cast_column("audio", datasets.Audio(sampling_rate=rate))
        ours = om.map(data, measure)
        assert ours[:]["samples"] == samples and ours[:]["peak"] == [measure(row)["peak"] for row in data]
        assert ours.features["audio"] == data.features["audio"] and ours.data["audio"].equals(data.data["audio"])
        om.map(data, measure, max_calls=0)


def test_a_declared_audio_column_takes_samples(sounds):
    half = lambda row: {"audio": {"array": row["audio"]["array"][:400], "sampling_rate": 8000}}  # noqa: E731
    result = om.map(sounds, half, features=sounds.features)
    assert np.allclose(result[1]["audio"]["array"], sounds[1]["audio"]["array"][:400], atol=1e-4)


def test_token_columns_are_narrow_only_where_nothing_is_lost():
    def tokens(row):
        return {"input_ids": [row["n"]], "attention_mask": [1], "token_type_ids": np.zeros(1, np.int64), "other": [1]}

    small = om.dataset({"n": [1]}).map(tokens)
    assert [field.type.value_type for field in list(small.schema)[1:]] == [pa.int32(), pa.int8(), *[pa.int64()] * 2]
    assert om.dataset({"n": [1, 2**40]}).map(tokens)["input_ids"] == [[1], [2**40]]
