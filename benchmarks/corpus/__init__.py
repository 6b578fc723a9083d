"""Other people's functions, under the decorator."""
