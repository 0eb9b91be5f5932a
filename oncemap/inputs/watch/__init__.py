"""Seeing what a running step uses.

    events, spies, urls     a file, URL or variable is used --+
    tracing -> sites        code runs, or hands a path on ----+--> listeners --> watch --> trail of one call
                                                                  (whose use?)   (for all calls)

session    puts the first row in place while any watch is open
origins    what the stack says of a use: whether it is the step's, and what may keep its content for other calls
loaders    what such keepers hold, for later steps in this process
handing    the paths among the arguments of native code and of subprocesses; ``commands`` splits the latter's
writes     what a call made itself; ``folders`` says where paths start from
uses       tells the listeners of one use; ``shortcut`` spares the commonest kind most of that
winpaths   the spies that only Windows needs
children   what forked processes use; ``replacing`` puts the spies in place
"""
