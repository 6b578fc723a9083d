"""PyTorch's functions and methods on traced arrays."""
