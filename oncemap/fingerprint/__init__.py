"""Object -> Key. This package knows nothing of caches.

keying     takes a key: it runs a walk, seals the graph and keeps a bounded tree
walk       visits each thing once, by the rules in
    functions, classes, modules    code: the user's by bytecode, a library's by name and version
    narrowing                      a value as far as code uses it, with paths and environment
    values, reducers/              a value in whole
uses       the one analysis of bytecode that every narrowing rests on, columns included
graph      digests for the walk's nodes, cycles included
tree       Key, with its explanation and differences
"""

from oncemap.fingerprint.columns import columns_read
from oncemap.fingerprint.keying import key, module_values, recipe_key
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers import register_reducer
from oncemap.fingerprint.tree import Change, Key
