"""Running steps. ``step.py`` is the one cycle, and these go through it:

map/        a map or filter, whose calls run in ``workers/``; ``call/`` is one call, anywhere
memoize     one call of a function, and ``snapshot/`` one pass over a source. Both are ``watched``, and store values by
            ``packing/``; ``arguments`` may name files
conversion  a table that follows from a digest, such as the rows of some files

The cycle follows the ``modes``, looks for ``drift`` and makes a ``report``. ``options`` declares what a user may give,
a ``wrapper`` attaches that to a function, and a ``run`` is what came of a map.
"""
