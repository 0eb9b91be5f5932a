"""One call of a map's function, in any process or thread.

job         all that is needed to make it
caller      makes it, and ``loop`` awaits an async one; ``pace`` says when
tracebacks  of the failures that a run goes on after, without their variables
convert     turns what it returns into ``outputs`` or failures, each column by ``cells``
own         the types and order that each row would have had alone; ``exact`` gives its values back
"""
