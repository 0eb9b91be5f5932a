"""The map executor. ``executor.py`` is one map from top to bottom, and ``miss.py`` the part that a hit skips.

job        the function, its key and the columns that it reads; ``paths`` digests the files that they name
results    the entry for a whole result
calls      the digest of each call; ``index`` says which are stored, and ``plan`` why the others are not
compute    the missing calls, in order, with ``state`` watching the key; ``schedule`` deals them out to lanes
caller     calls the function; ``convert`` turns what it returns into ``outputs``, or else ``failures``
collector  outputs into published shards, unless they are ``conflicts``; ``compact`` merges small ones
assemble   shards into the columns that the map ``made``; ``verify`` compares two such
report     the bar and the summary; ``interrupts`` holds Ctrl-C back while work is saved
"""
