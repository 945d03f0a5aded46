"""`python -m tsnn_lab` is the `tsnn-lab` command."""

import sys

from tsnn_lab.cli import main

if __name__ == "__main__":
    sys.exit(main())
