"""From names to configs and weights. Nothing here imports PyTorch."""
