"""Internal: devices, compiling, the kernel cache, buffers and launches."""
