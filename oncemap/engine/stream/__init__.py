"""A pass over a stream: a chain of cursors, each of which pulls rows from the one before it.

cursor     what they all are
mapping    the one that maps or filters: it holds rows in its ``intake``, and gives them to one ``round`` after another,
           as ``sizes`` says. ``occurrences`` lets it name calls as a whole map would, and the
           ``route`` of an earlier pass spares it that. The rounds hand on their ``progress``, and ``cutting`` settles
           their rows' types.
sources    the first one, over tables; ``rows`` is the same over Python's dicts
choosing   those that only choose rows or columns
plan       the stages of a stream, and where a share goes among them; ``sending`` pickles it
passes     the end of the chain: rows, batches or a stored table, in types that only widen (``widening``)
"""
