"""The data sets that are computed rather than stored."""
