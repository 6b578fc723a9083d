"""Gradients of functions and kernels."""

__all__: list[str] = []
