"""Object -> Key. This package knows nothing of caches.

keying     takes a key: it runs a walk, seals the graph and keeps a bounded tree
walk       visits each thing once, by the ``rules/``, and by a stand-in from ``reducers/`` if it has one
code/      what a function's bytecode does with each name; ``lookup`` finds what the names stand for
following  where a value goes: through ``calling`` a helper, for as long as some ``premises`` hold
writes     the uses that learn nothing of a value; ``places`` and ``devices`` those that learn only part of a text
moves      a key as if nothing had moved between devices
slots/     what calls fill once, such as a model that is loaded on first use
columns    the columns that a map reads, by the same analysis
settings/  what is set in the libraries that a function reaches; ``generators`` are those of random numbers
reach      what a walk met, for the watch to start from
constants  whether a key that is made of scalars and plain calls still holds, without a second walk
graph      digests for the walk's nodes, cycles included
tree       Key, with its explanation and differences
"""

from oncemap.fingerprint.columns import columns_read
from oncemap.fingerprint.keying import frozen, key, loose_key, module_values, recipe_key, whole_digest
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers import register_reducer
from oncemap.fingerprint.tree import Change, Key

RULES = 2  # one more with each release that changes any key, so that a miss can say so
