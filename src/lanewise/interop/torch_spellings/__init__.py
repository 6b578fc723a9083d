"""PyTorch's functions and tensor methods on traced arrays."""

from lanewise.interop.torch_spellings import elementwise, functional, reductions, tensors
from lanewise.interop.torch_spellings.table import attribute, function

__all__ = ["attribute", "elementwise", "function", "functional", "reductions", "tensors"]
