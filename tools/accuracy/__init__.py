"""Measures lanewise's errors against MPFR. Nothing here uses lanewise's own arithmetic."""
