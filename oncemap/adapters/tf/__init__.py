"""TensorFlow: a ``dataset`` of ``batches`` from ``workers``, and a ``snapshot`` of the ``elements`` of ``graphs``."""
