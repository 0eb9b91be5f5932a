"""``python -m oncemap``."""

import os
import sys

if __name__ == "__main__":
    if sys.path[0] == os.getcwd():  # a tokenize.py or select.py here must not stand in for the standard library's
        sys.path.append(sys.path.pop(0))

    from oncemap.cli import main

    main()
