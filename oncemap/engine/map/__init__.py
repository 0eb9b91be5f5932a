"""A map or filter. ``step.py`` is one from top to bottom, and ``miss.py`` the part that a hit skips.

shared     one whose calls other processes help with: the lead's ``front``, their ``helping``, and the ``ranges``
results    a whole result and its entry; ``files`` digests those that rows name
kept       the calls of rows that a recent result had: its ``placement`` says where they are, and ``matching`` which
calls      the name of each other call, from ``digesting`` its rows
index      which are stored, by each ``listing``; ``carrying`` adds those of other keys
found      where each call's outputs are, which ``stretches`` puts briefly and ``compaction`` keeps tidy
compute    the missing calls, in order; ``schedule`` deals them out to lanes
inputs     what each call used; ``usage`` is what those of one run have in common
collector  outputs into published shards, while it looks for drift
conflicts  the first failure that a loop would meet
assemble   shards into new columns, each a ``column`` with any rows that are ``unchanged``; ``verify`` compares two such
"""
