"""The outside world: one way to name, find, stamp and digest a file, and to see what a step uses.

names        paths and URLs as text, and fit to print; ``windows`` has that system's spellings and native tests
place        a file or folder: ``local`` or ``remote``; ``databases`` have a log and locks to mind
finding      the place for a name, and the data files there
stamps       digests that are known without reading, in this process and the next
packages     whether code is the user's, or which distribution it is from
variables    which environment variables count
input        what a step can learn of any of these, then and now; ``project`` moves that to another checkout
watch/       the inputs of a running step
"""
