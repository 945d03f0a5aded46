"""Internal: ImportanceSampler."""
