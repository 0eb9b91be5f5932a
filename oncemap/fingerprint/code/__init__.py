"""The one analysis of bytecode, in ``uses``, which every narrowing rests on. It looks at no value."""
