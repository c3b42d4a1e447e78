"""Models that take tensors and return tensors."""
