"""Values as bytes and objects, and back: the ``packer``, and a file of kinds for each family of libraries.

``definitions`` finds the classes of ``instances`` and ``pickles`` again.
"""
