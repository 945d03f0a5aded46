"""Internal: scenes and the path tracer. It knows nothing of the radiance cache."""
