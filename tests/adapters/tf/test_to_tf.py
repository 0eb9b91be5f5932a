import gc
import os

import numpy as np
import psutil
import pytest

import oncemap as om

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")

COLUMNS = {
    "n": list(range(10)),
    "x": [[n / 2, 1.0] for n in range(10)],
    "text": [f"rów {n}" for n in range(10)],
    "label": [n % 2 for n in range(10)],
}


@pytest.fixture
def data():
    return om.dataset(COLUMNS)


def values(batches):
    return [tf.nest.map_structure(lambda tensor: np.asarray(tensor).tolist(), batch) for batch in batches]


def flat(batches):
    return [value for batch in values(batches) for value in batch]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4},
        {"batch_size": 4, "drop_remainder": True},
        {"batch_size": 4, "columns": "x"},
        {"batch_size": 3, "columns": ["x"], "label_cols": "label"},
        {"batch_size": 20, "columns": ["x", "text"], "label_cols": ["label", "n"], "prefetch": False},
        {
            "batch_size": 4,
            "collate_fn": lambda rows, by: {"y": np.stack([row["x"] for row in rows]) * by},
            "collate_fn_args": {"by": 2},
        },
    ],
)
def test_it_equals_to_tf_dataset(data, options):
    ours, theirs = data.to_tf(**options), datasets.Dataset.from_dict(COLUMNS).to_tf_dataset(**options)
    assert ours.element_spec == theirs.element_spec and len(ours) == len(theirs)
    assert values(ours) == values(theirs)


def test_single_rows_and_labels_alone(data):
    rows = om.dataset({"ids": [[1], [2, 3], []], "raw": [b"a\0", b"", b"\xff"]}).to_tf()
    assert rows.element_spec == {"ids": tf.TensorSpec([None], tf.int64), "raw": tf.TensorSpec([], tf.string)}
    assert [(row["ids"].tolist(), row["raw"]) for row in rows.as_numpy_iterator()] == [
        ([1], b"a\0"),
        ([2, 3], b""),
        ([], b"\xff"),
    ]
    inputs, label = data.to_tf(batch_size=2, label_cols="label", exact_dtypes=True).element_spec
    assert list(inputs) == ["n", "x", "text"] and inputs["x"].dtype == tf.float64 and label.dtype == tf.int64


def test_each_epoch_has_a_new_order_that_the_seed_alone_decides():
    data = om.dataset({"n": list(range(700))})

    def epochs(**options):
        batches = data.to_tf(batch_size=9, columns="n", shuffle=True, **options)
        return [flat(batches), flat(batches)]

    first, second = seeded = epochs(seed=1)
    assert first != second and sorted(first) == sorted(second) == list(range(700))
    assert epochs(seed=1, num_workers=2) == seeded != epochs(seed=2)
    assert epochs() != epochs()


def test_a_collator_of_transformers_pads_and_renames_the_label():
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    texts = ["one"] * 400
    texts[123] = "the only long row"
    data = om.dataset({"text": texts, "label": [0, 1] * 200}).map(lambda row: tokenizer(row["text"]))
    pad = transformers.DataCollatorWithPadding(tokenizer, return_tensors="np")
    batches = data.to_tf(batch_size=100, columns=["input_ids", "attention_mask"], label_cols="label", collate_fn=pad)
    assert [(x["input_ids"].shape, y.shape) for x, y in batches] == [((100, n), (100,)) for n in (3, 6, 3, 3)]


def test_returned_images_are_pixels():
    from PIL import Image

    data = om.dataset({"n": [1, 2]}).map(lambda row: {"image": Image.new("RGB", (3, 2), (row["n"], 0, 0))})
    batches = data.to_tf(batch_size=2, columns="image")
    assert batches.element_spec == tf.TensorSpec([None, 2, 3, 3], tf.uint8)
    assert next(iter(batches))[:, 0, 0, 0].numpy().tolist() == [1, 2]


def test_an_unforeseen_shape_or_type_is_an_error_that_output_signature_cures():
    data = om.dataset({"n": list(range(100))})
    collate = lambda rows: {"y": np.full((1, 2), 0.5) if rows[0]["n"] == 50 else np.ones((1, 1), int)}  # noqa: E731
    for spec in (None, {"y": tf.TensorSpec([1, None], tf.int64)}):
        with pytest.raises(tf.errors.OpError, match=r"'y' is float32 of shape \(1, 2\).*output_signature"):
            list(data.to_tf(batch_size=1, collate_fn=collate, output_signature=spec))
    spec = {"y": tf.TensorSpec([1, None], tf.float32)}
    assert values(data.to_tf(batch_size=1, collate_fn=collate, output_signature=spec))[50] == {"y": [[0.5, 0.5]]}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"ids": [[1], [2, 3]]}, {"batch_size": 2}, "'ids' holds lists of different lengths.*collate_fn"),
        ({"n": [1, None]}, {"batch_size": 2}, "'n' holds None"),
        ({"n": [{"a": 1}]}, {"batch_size": 2}, "'n' holds {'a'"),
        ({"n": [1]}, {"columns": "m"}, "no column 'm'"),
        ({"n": [1]}, {"columns": "m", "collate_fn": dict}, "collate_fn returns no 'm'"),
        ({"n": [1]}, {"batch_size": 1, "collate_fn": list}, "returned a list"),
        ({"n": [1]}, {"batch_size": 0}, "batch_size is 0"),
        ({"n": [1]}, {"num_workers": -1}, "num_workers is -1"),
        ({"n": []}, {}, "no rows"),
    ],
)
def test_mistakes_are_named_at_once(columns, options, message):
    with pytest.raises(om.OncemapError, match=message):
        om.dataset(columns).to_tf(**options)


def test_a_collate_function_that_cannot_be_sent_says_what_it_holds(data):
    with (
        open("log", "w") as log,
        pytest.raises(om.TransformError, match=r"(?s)collate_fn -> closure log.*num_workers=0"),
    ):
        data.to_tf(batch_size=2, collate_fn=lambda rows: {"n": [log.write("x")]}, num_workers=1)


def test_workers_last_across_epochs_survive_errors_and_end_with_the_dataset(tmp_path):
    trouble = tmp_path / "trouble"

    def collate(rows):
        if trouble.exists() and trouble.read_text() == "raise":
            raise KeyError("no such token")
        if trouble.exists():
            os._exit(3)
        return {"pid": [os.getpid()] * len(rows)}

    batches = om.dataset({"n": list(range(3000))}).to_tf(
        batch_size=100, columns="pid", collate_fn=collate, num_workers=2
    )
    pids = {pid for _ in range(3) for pid in flat(batches)}
    trouble.write_text("raise")
    with pytest.raises(tf.errors.OpError, match=r"(?s)failed on rows \[.*in collate.*KeyError: 'no such token'"):
        list(batches)
    trouble.unlink()
    pids |= set(flat(batches))
    assert len(pids) <= 2 and os.getpid() not in pids

    trouble.write_text("die")
    with pytest.raises(tf.errors.OpError, match="a worker died"):
        list(batches)
    trouble.unlink()
    workers = [psutil.Process(pid) for pid in set(flat(batches))]
    del batches
    gc.collect()
    assert not psutil.wait_procs(workers, timeout=60)[1]


def test_keras_layers_in_two_workers_after_tensorflow_has_started(script):
    """A worker must not run the script again, and must have GPUs hidden before its first instruction."""
    source = """
        import os, keras, numpy as np, psutil, tensorflow as tf, oncemap as om

        print("main")
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
        )
        shift = tf.constant(1.0) + 0
        keras.utils.set_random_seed(0)
        prepare = keras.Sequential([keras.layers.Rescaling(1 / 100), keras.layers.Dense(4)])
        parent = os.getpid()

        def collate(rows):
            if os.getpid() != parent:
                assert psutil.Process().environ()["CUDA_VISIBLE_DEVICES"] == "-1"
                assert len(tf.config.list_logical_devices()) == 1
            return {"x": prepare(np.stack([row["x"] for row in rows])) - shift, "y": [row["y"] for row in rows]}

        x = np.random.default_rng(0).uniform(-100, 100, (1024, 2))
        data = om.dataset({"x": x, "y": (x[:, 0] > 0).astype(int)})
        options = dict(batch_size=32, columns="x", label_cols="y", collate_fn=collate)
        batches = data.to_tf(**options, num_workers=2)
        for (ours, _), (plain, _) in zip(batches, data.to_tf(**options), strict=True):
            np.testing.assert_allclose(ours, plain, atol=1e-5)

        model = keras.Sequential([keras.layers.Dense(1, activation="sigmoid")])
        model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
        print(model.fit(batches, epochs=4, verbose=0).history["accuracy"][-1] > 0.9)
        print(os.environ["CUDA_VISIBLE_DEVICES"])
        unfinished = iter(batches)
        next(unfinished)
    """
    done = script(source, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert done.stdout.split() == ["main", "True", "0"]
    assert "Traceback" not in done.stderr
