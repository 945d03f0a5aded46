"""Temporary."""

from tsnn_lab.custom._function import Slang

__all__ = ["Slang"]
