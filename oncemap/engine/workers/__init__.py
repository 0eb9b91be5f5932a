"""Where calls run. A ``lane`` is one worker as the scheduler sees it: it takes a unit of calls and gives a Future.

lanes      which lanes a map gets
local      this thread, or other threads
processes  a ``child`` process, spawned or forked, which starts in ``boot``; if ``forked``, it frees its locks
spares     those that wait for the next map, if their ``tenancy`` shows no trace of the last in their ``memory``
foreign    a slot on the user's own Executor
ray        an actor on a Ray cluster
shipping   what those three send, by ``pickling``, with the ``settings`` of libraries;
           ``worker`` is what they run at the far end
ties       how locks and weak references are pickled; ``importable`` says which code goes by value
"""
