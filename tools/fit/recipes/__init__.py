"""One module of recipes for each file in `lanewise/approx/coefficients`."""
