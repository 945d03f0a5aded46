"""Kernels as C++, compiled for this processor and run on every core."""
