"""The user's own Slang: reading it, calling it, and linking it into the kernels."""
