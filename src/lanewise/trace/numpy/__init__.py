"""NumPy's arrays, and NumPy's and SciPy's functions and methods in terms."""

# The modules are imported for the spellings that they declare.
from lanewise.trace.numpy import bits, elementwise, joining, products, shapes  # noqa: F401
from lanewise.trace.numpy.host import NUMPY, is_plain, stand_in

__all__ = ["NUMPY", "is_plain", "stand_in"]
