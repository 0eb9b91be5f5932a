"""TensorFlow and Keras values in keys."""

from ...fingerprint.laws import suite

observed, test_case = suite(
    r"""
=== same: tensors and variables, whatever their names
import tensorflow as tf
<<|tf.Variable(0)>>
HELD = [tf.constant(["a"]), tf.ragged.constant([[1], []]), tf.sparse.from_dense([0, 1]), tf.float16, tf.TensorSpec([2])]
scale = tf.Variable(2.0)
def f(n):
    return float(scale * n), len(HELD)
=== differ: a variable's value
import tensorflow as tf
scale = tf.Variable(2.0)
scale.assign(<<2|3>>)
def f(n):
    return float(scale * n)
=== differ: a tensor
import tensorflow as tf
WORDS = tf.constant([<<"a"|"b">>])
def f(n):
    return WORDS.numpy()
=== same, stays: a traced function and a module's traced method, after calls
import tensorflow as tf
class Scale(tf.Module):
    def __init__(self):
        self.weights = [tf.Variable(2)]
    @tf.function
    def __call__(self, x):
        return x * self.weights[0]
scale, shift = Scale(), tf.function(lambda x: x + 1)
def f(n):
    return int(shift(scale(tf.constant(n))))
<<|f(1)>>
=== differ, stays: the variable behind a traced method
import tensorflow as tf
class Scale(tf.Module):
    def __init__(self, k):
        self.k = tf.Variable(k)
    @tf.function
    def run(self, x):
        return x * self.k
scale = Scale(<<2|3>>)
run = scale.run
def f(n):
    return int(run(n))
=== differ, stays: a traced function's code
import tensorflow as tf
@tf.function
def shift(x):
    return x + <<1|2>>
def f(n):
    return int(shift(n))
=== differ, stays: a lookup table
import tensorflow as tf
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, <<2|3>>]), -1)
def f(n):
    return int(table[tf.constant("b")])
=== refused: a dataset's iterator
import tensorflow as tf
rows = iter(tf.data.Dataset.range(3))
def f(n):
    return next(rows)
=== same: a Keras model after predicting, with other numbers in its names
import keras, numpy as np
<<|keras.layers.Dense(1)>>
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2, "relu"), keras.layers.Dropout(0.5)])
def f(n):
    return model.predict(np.ones((1, 1)), verbose=0).tolist()
<<|f(1)>>
=== differ: a Keras model's weights
import keras, numpy as np
keras.utils.set_random_seed(<<0|1>>)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
def f(n):
    return model(np.ones((1, 1))).numpy()
=== differ: how a Keras model is wired
import keras, numpy as np
a, b = keras.Input((1,)), keras.Input((1,))
model = keras.Model([a, b], keras.layers.Subtract()(<<[a, b]|[b, a]>>))
def f(n):
    return model([np.ones((1, 1)), np.zeros((1, 1))]).numpy()
=== same: a functional Keras model after a call
import keras, numpy as np
<<|keras.Input((1,)) * 2>>
a = keras.Input((1,))
model = keras.Model(a, keras.layers.Rescaling(2)(a) + a)
def f(n):
    return model(np.ones((1, 1))).numpy()
<<|f(1)>>
=== differ, stays: a layer's code
import keras, numpy as np
class Shift(keras.Layer):
    def call(self, x):
        return x + <<1|2>>
layer = Shift()
def f(n):
    return layer(np.ones(1)).numpy()
=== same, stays: a text layer after a call
import keras
layer = keras.layers.TextVectorization(vocabulary=["red", "fox"])
def f(n):
    return layer(["fox"]).numpy()
<<|f(1)>>
=== differ, stays: a vocabulary that a layer has learnt
import keras
layer = keras.layers.TextVectorization()
layer.adapt([<<"red red fox"|"red fox fox">>])
def f(n):
    return layer(["fox"]).numpy()
""",
    needs=["tensorflow", "keras"],
)
