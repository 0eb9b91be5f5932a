"""Devices can be hidden from TensorFlow in a worker, though the function captures a tensor."""

import pytest

pytest.importorskip("tensorflow")

PROGRAM = """
    import oncemap as om, tensorflow as tf

    weights = tf.constant([1.0, 2.0])

    def show_one_cpu():
        '''With no GPU to hide, change the list of CPU devices: TensorFlow refuses either once it has started.'''
        import tensorflow as tf
        cpus = tf.config.list_physical_devices("CPU")
        tf.config.set_visible_devices([], "CPU")
        tf.config.set_visible_devices(cpus, "CPU")

    def weigh(row):
        return {"y": float(tf.reduce_sum(weights * row["x"]))}

    def too_late(row):
        show_one_cpu()
        return weigh(row)

    print(om.map({"x": [1.0]}, weigh, workers=om.Workers(1, init=show_one_cpu, env={"CUDA_VISIBLE_DEVICES": ""})))
    try:
        om.map({"x": [1.0]}, too_late, workers=om.Workers(1))
    except om.TransformError as error:
        print(error)
"""


def test_init_runs_before_a_captured_tensor_starts_tensorflow(script):
    right, wrong, *_ = script(PROGRAM).stdout.splitlines()
    assert right == "{'x': [1.0], 'y': [3.0]}"
    assert "Visible devices cannot be modified after being initialized" in wrong
