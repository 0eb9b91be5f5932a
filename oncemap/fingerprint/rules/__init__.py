"""How a walk visits each kind of thing.

functions, classes, modules    code: the user's by bytecode, a library's by name and version
narrowing                      a value as far as code uses it, with ``paths`` and ``environment``
values                         a value in whole, and by its ``pickled`` parts if it has no reducer
"""
