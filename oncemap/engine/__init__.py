"""Running steps. ``step.py`` is the one cycle, and these go through it:

map/        a map or filter, whose calls run in ``workers/``; ``call/`` is one call, anywhere
memoize     one call of a function, and ``snapshot/`` one pass over a source. Both are ``watched``, and store values by
            ``packing/``; ``arguments`` may name files, and ``owners`` says whose a stored call is
conversion  a table that follows from a digest, such as the rows of some files

Maps and watched steps are ``checked``: their results come with inputs, which ``outside/`` watches and looks at again.
The cycle looks for ``drift`` and makes a ``report``, which ``offers`` to keep earlier work. A ``wrapper`` attaches
``options`` to a function, and ``interrupts`` holds Ctrl-C back while work is saved.
"""
