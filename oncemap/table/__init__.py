"""Arrow data, with no thought of where it is stored.

types      casts without loss, and the type that holds two others; ``widening`` follows one schema over many tables
values     Python values to Arrow, and ``columns`` named ones to a table; ``formats`` gives it back to users' code
digests    of a column or of each row, by logical value
media      images, sounds and labels, which ``features`` describes
arrays     row numbers, and NumPy's memory as Arrow's
"""
