"""One call of a map's function, in any process or thread.

job         all that is needed to make it
caller      makes it, and ``loop`` awaits an async one
convert     turns what it returns into ``outputs`` or failures
"""
