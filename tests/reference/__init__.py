"""Float64 NumPy versions of the kernels."""
