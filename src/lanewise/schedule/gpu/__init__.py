"""Running programs on NVIDIA GPUs."""
