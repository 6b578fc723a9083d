"""What users call: kernels, gradients, reports, and the public functions."""
