"""What is set in a library, and so changes what it does for every caller.

known       the options that libraries offer for this
assigned    the values that the user's code has put in them, which ``statements`` finds in its source
effects     whether a function's own calls may set any
"""
