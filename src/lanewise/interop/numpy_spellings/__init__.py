"""NumPy's and SciPy's ufuncs, functions and methods on traced arrays."""

from lanewise.interop.numpy_spellings import arrays, elementwise, reductions, special
from lanewise.interop.numpy_spellings.methods import attribute
from lanewise.interop.numpy_spellings.table import function
from lanewise.interop.numpy_spellings.ufuncs import ufunc

__all__ = ["arrays", "attribute", "elementwise", "function", "reductions", "special", "ufunc"]
