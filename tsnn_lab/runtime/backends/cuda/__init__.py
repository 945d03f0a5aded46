"""Kernels as CUDA, compiled by NVRTC and launched through the driver."""
