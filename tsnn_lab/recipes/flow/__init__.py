"""Internal: SplineFlow."""
