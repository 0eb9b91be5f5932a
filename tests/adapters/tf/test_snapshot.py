"""A tf.data.Dataset as the source of a snapshot."""

from pathlib import Path

import numpy as np
import pytest

import oncemap as om

tf = pytest.importorskip("tensorflow")
Dataset = tf.data.Dataset


def listed(dataset):
    return [np.asarray(element.numpy()).tolist() for element in dataset]


def stamped(dataset):
    """Each run gives other numbers, so equal ones were replayed."""
    return dataset.map(lambda _: tf.random.uniform([], dtype=tf.float64))


def test_elements_come_back_with_their_spec():
    source = Dataset.from_tensor_slices(
        (
            {"text": ["a\0", ""], "words": [["a\0", "b"], ["c", ""]], "half": tf.ones([2, 3], tf.bfloat16)},
            tf.ragged.constant([[[1], [2, 3]], []]),
            tf.sparse.from_dense([[0, 1.5], [0, 0]]),
            tf.ragged.constant([[1], []]),
            [True, False],
        )
    )
    for dataset in (source, source.batch(2)):
        snapshot = om.snapshot(dataset)
        assert snapshot.element_spec == dataset.element_spec
        assert len(snapshot) == len(dataset)
        assert repr(list(snapshot)) == repr(list(snapshot)) == repr(list(dataset))


def test_shapes_may_vary_and_an_error_comes_in_its_place():
    source = Dataset.range(40).map(lambda x: tf.fill(tf.fill([x % 3], x % 4), tf.strings.as_string(x)))
    assert listed(om.snapshot(source)) == listed(om.snapshot(source)) == listed(source)
    seen = []
    with pytest.raises(tf.errors.OpError, match="five"):
        for element in om.snapshot(Dataset.range(9).map(lambda x: tf.debugging.check_numerics(1 / (x - 5), "five"))):
            seen.append(element)
    assert len(seen) == 5


def test_an_equal_graph_replays_and_any_other_does_not():
    def pipeline(count=4, scale=2):
        return Dataset.range(count).shuffle(4).cache().map(lambda x: x * scale, num_parallel_calls=2).prefetch(1)

    first = listed(om.snapshot(stamped(pipeline())))
    assert listed(om.snapshot(stamped(pipeline()))) == first
    assert listed(om.snapshot(stamped(pipeline(scale=3)))) != first
    assert sorted(listed(om.snapshot(pipeline(3, 3)))) == [0, 3, 6]


def test_a_new_process_replays(script):
    source = """
        import sys, tensorflow as tf, oncemap as om
        for _ in sys.argv:  # moves TensorFlow's numbering of names on
            tf.data.Dataset.range(1).map(lambda x: x)
        words = [str(number) for number in range(100)]
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, range(100)), -1)
        source = tf.data.Dataset.from_tensor_slices(words[:3]).shuffle(3).map(table.lookup)
        print(list(om.snapshot(source.map(lambda x: (x, tf.random.uniform([])))).as_numpy_iterator()))
    """
    assert script(source).stdout == script(source, "more").stdout != ""


def test_variables_and_tables_count_by_value():
    offset = tf.Variable(1, dtype=tf.int64)
    snapshot = om.snapshot(Dataset.range(2).map(lambda x: x + offset))
    assert listed(snapshot) == [1, 2]
    offset.assign(5)
    assert listed(snapshot) == [5, 6]
    for value in (1, 2):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [value]), -1)
        assert listed(om.snapshot(Dataset.from_tensor_slices(["a"]).map(table.lookup))) == [value]


@pytest.mark.parametrize(
    "read",
    [
        lambda: tf.data.TextLineDataset("a.txt"),
        lambda: Dataset.list_files("*.txt").interleave(tf.data.TextLineDataset).map(tf.strings.strip),
        lambda: Dataset.from_tensor_slices(["a.txt"]).map(lambda path: tf.strings.strip(tf.io.read_file(path))),
    ],
)
def test_files_count_by_content(read):
    for content in ("one", "two"):
        Path("a.txt").write_text(content)
        assert listed(om.snapshot(read())) == [content.encode()]
    assert listed(om.snapshot(stamped(read()))) == listed(om.snapshot(stamped(read())))


@pytest.mark.parametrize(
    ("build", "why"),
    [
        (lambda: Dataset.range(2).map(lambda x: tf.py_function(abs, [x], tf.int64)), "calls Python"),
        (lambda: Dataset.range(2).map(lambda x: tf.io.read_file(tf.strings.as_string(x))), "names are computed"),
        (lambda: tf.data.TextLineDataset("list").map(tf.io.read_file), "names are computed"),
        (lambda: tf.data.TextLineDataset("ram://a.txt"), "at URLs"),
        (lambda: Dataset.range(2).cache("file"), "cache"),
        (lambda: Dataset.range(2).map(lambda _: tf.timestamp()), "Timestamp depends on state"),
    ],
)
def test_a_graph_that_cannot_be_keyed_needs_a_version(build, why):
    with pytest.raises(om.UnhashableError, match=rf"{why}(.|\n)*version="):
        om.snapshot(build())


def test_with_a_version_the_python_that_it_calls_counts_too():
    calls = []

    def pipeline(count, scale, version=1):
        def numbers():
            calls.append(1)
            yield from range(count)

        source = Dataset.from_generator(numbers, output_signature=tf.TensorSpec([], tf.int64))
        source = source.map(lambda x: tf.py_function(lambda y: y * scale, [x], tf.int64))
        return listed(om.snapshot(source, version=version))

    assert [pipeline(2, 2), pipeline(2, 2), pipeline(3, 2), pipeline(2, 3)] == [[0, 2], [0, 2], [0, 2, 4], [0, 3]]
    assert (pipeline(2, 2, version=2), len(calls)) == ([0, 2], 4)


def test_an_abandoned_pass_is_not_a_whole_one():
    snapshot = om.snapshot(Dataset.range(50).filter(lambda x: x >= 0))
    assert listed(snapshot.take(2)) == [0, 1]
    assert listed(snapshot) == list(range(50))


def test_shard_and_reader_functions_are_those_of_tf_data():
    snapshot = om.snapshot(
        Dataset.range(10, 16).enumerate(),
        shard_func=lambda index, _: index // 2,
        reader_func=lambda shards: shards.interleave(lambda shard: shard, cycle_length=3, num_parallel_calls=3),
        compression="GZIP",
    ).map(lambda _, value: value)
    assert listed(snapshot) == [10, 11, 12, 13, 14, 15]
    assert listed(snapshot) == listed(snapshot) == [10, 12, 14, 11, 13, 15]


def test_refusals():
    with pytest.raises(om.InputError, match="never ends"):
        om.snapshot(Dataset.range(2).repeat())
    with pytest.raises(om.InputError, match="DatasetSpec"):
        om.snapshot(Dataset.range(4).window(2))


def test_a_model_trains_from_it():
    x = np.linspace(-1, 1, 32, dtype=np.float32)[:, None]
    snapshot = om.snapshot(Dataset.from_tensor_slices((x, 3 * x)).map(lambda a, b: (a, b), num_parallel_calls=2))
    model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1)])
    model.compile(tf.keras.optimizers.SGD(0.3), "mse")
    assert model.fit(snapshot.batch(8), epochs=8, verbose=0, shuffle=False).history["loss"][-1] < 0.01
    assert om.Cache().stats().hits >= 6


def test_a_generator_may_yield_tensors():
    snapshot = om.snapshot(lambda: [tf.constant(["a", "b"]), tf.constant(1.5)])
    assert listed(snapshot) == listed(snapshot) == [[b"a", b"b"], 1.5]
