"""A slot is a variable, attribute or entry that is empty until a call fills it, as `_model` is here:

    if _model is None:          # a guard
        _model = load(PATH)     # cold code, which runs only while the slot is empty
    return _model               # warm code

That is not state if every call sees the same value, whichever comes first. It is proved once a slot is seen filled.

tables      where slots are, and how a walk sees them as they were
finding     which slots a symbol may stand for
routines    one function's guards and cold code; ``program`` is all the functions that a proof looks at
proof       the conditions, which ``cold``, ``leaks``, ``reads`` and ``mutation`` check
remembered  the fills of earlier steps, so that a key is the same before and after
"""
