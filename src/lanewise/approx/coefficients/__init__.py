"""Generated coefficients and tables, keyed by element type. `tools/fit` holds their recipes."""


def floats(text: str) -> tuple[float, ...]:
    """The hexadecimal floats in `text`."""
    return tuple(map(float.fromhex, text.split()))
