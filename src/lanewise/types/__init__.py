"""Element types, their encodings and promotion."""
