"""The `tsnn-lab` command. Its flags are public, and these modules are not."""

from tsnn_lab.cli._main import main

__all__ = ["main"]
