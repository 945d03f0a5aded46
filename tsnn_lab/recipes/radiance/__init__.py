"""Internal: RadianceCache."""
