"""Internal: NeuralTexture."""
