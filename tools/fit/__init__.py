"""Fits the library's polynomials and tables. Run as `python -m tools.fit`."""
