"""One call of a map's function, in any process or thread.

job         all that is needed to make it
caller      makes it; ``loop`` awaits an async one, and ``interrupts`` holds Ctrl-C back while work is saved
convert     turns what it returns into ``outputs`` or failures
"""
