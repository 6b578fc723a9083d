"""The scalar graph of exactly specified primitives, and the notation for building it."""
