"""Internal: the one training loop."""
