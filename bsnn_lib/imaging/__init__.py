"""Plain operations on tensors of images."""
