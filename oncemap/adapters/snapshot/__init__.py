"""Snapshots. ``passes.py`` is one pass from top to bottom. Items are packed, and files watched, as for ``memo``.

snapshot    what users hold                   settings   how it is stored and read back
sources     generators                        indexed    indexable objects, through the map executor
recording   packed items into one frame       claims     who is writing
replay      a stored frame's items, shards    rows       its items as a Dataset
tensorflow  tf.data in and out                graphs     the key of a tf.data graph
elements    tf.data's elements as arrays, and back
"""
