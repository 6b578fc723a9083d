"""The cores that functions share: polynomials, double words, range reduction, coefficients."""
