"""PyTorch's libraries under the decorator."""
