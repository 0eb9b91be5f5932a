"""The ``map`` and ``filter`` of ``datasets``, with the function's calls cached.

The meaning stays that of ``datasets`` because its own method still makes every result. oncemap only records what each
call of the function did, and then gives that method a stand-in which plays the records back:

    rows --handing--> function --recording--> outcomes in the cache --replaying--> the method of datasets --> result

eager       a Dataset; ``batches`` says where its batches begin
lazy        an IterableDataset; ``lookahead`` reads its rows before ``datasets`` does
pickling    the function's input as bytes, to name a streamed call and to see what a call changed
request     the arguments of one map or filter, and the error by which it is left to ``datasets``
handing     the function's arguments, as ``datasets`` would make them
recording   the transform that the engine maps
outcomes    what one call did, and how to do that again; ``encoding`` and ``kinds`` make bytes of it
replaying   the stand-ins for the function
"""
