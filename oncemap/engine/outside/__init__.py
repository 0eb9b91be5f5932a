"""What a step depends on beside its key.

checker    whether stored inputs still hold
watcher    a watch that knows what the key covers, and the inputs that come of it
draws      generators of random numbers
slots      what calls fill once, and so share
caches     what an ``lru_cache`` held before any watch
"""
