"""Ways to run a model faster. Each is applied explicitly, and leaves the state dict as it is."""
