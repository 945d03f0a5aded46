"""All that is particular to a target: its device, its compiler and how its kernels are tuned."""
