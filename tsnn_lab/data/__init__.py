"""Internal: arrays, tables and model files."""
