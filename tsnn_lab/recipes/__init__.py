"""Internal: the recipes. Their classes are exported by `tsnn_lab`."""
