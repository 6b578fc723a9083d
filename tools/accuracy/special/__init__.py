"""What the judges need to know of the special functions."""
