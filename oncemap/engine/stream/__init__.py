"""A pass over a stream: a chain of cursors, each of which pulls rows from the one before it.

cursor     what they all are
"""
