"""The model container, and the writer of exported shaders."""
