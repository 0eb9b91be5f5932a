"""A map or filter. ``step.py`` is one from top to bottom, and ``miss.py`` the part that a hit skips.

results    the entry for a whole result; ``files`` digests those that rows name
calls      the digest of each call; ``index`` says which are stored, and ``plan`` why the others are not
compute    the missing calls, in order, with ``state`` looking for drift; ``schedule`` deals them out to lanes
collector  outputs into published shards; ``compact`` merges small ones
assemble   shards into the new ``columns``; ``verify`` compares two such
"""
