"""``python -m oncemap``."""

from oncemap.cli import main

if __name__ == "__main__":
    main()
