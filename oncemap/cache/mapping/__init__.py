"""The map executor. ``executor.py`` is one map from top to bottom.

job       the function, its key and the columns that it reads
calls     the digest of each call          index      which of them are stored, and where
compute   the missing calls, in order      schedule   dealt out to lanes (see ``workers``)
caller    calls the function               outputs    what it returned, as Arrow
collector outputs into published shards    compact    small shards into larger ones
assemble  shards into the result           results    the whole result's entry
history   why anything was computed        report     the bar and the summary
"""
