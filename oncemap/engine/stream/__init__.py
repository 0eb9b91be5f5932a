"""A pass over a stream: a chain of cursors, each of which pulls rows from the one before it.

cursor     what they all are
mapping    the one that maps or filters: it holds rows in its ``intake``, and gives them to one ``round`` after another,
           as ``sizes`` says. ``occurrences`` lets it name calls as a whole map would.
"""
