"""Memoized steps. ``step.py`` is one call from top to bottom.

arguments  bound to their names, and the files that they name
watching   which files a running step depends on       inputs   what can be learnt of a file, then and now
spies      how a step's use of files is seen           origins  whether a use is the step's own
checks     whether a key still describes a run         account  what the user and the history are told
results    the entries of one key, one for each state of its inputs
packing    a value as bytes and objects, and back      plain, arrays, pandas, tables: each kind of value
"""
