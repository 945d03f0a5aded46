"""List the devices that work, and why the others do not."""

import argparse

from tsnn_lab.runtime._selection import devices

EXAMPLES = ()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(options: argparse.Namespace) -> int:
    found = devices()
    print(found)
    return 0 if any(info.available for info in found) else 1
