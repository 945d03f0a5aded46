"""Internal: NeuralField."""
