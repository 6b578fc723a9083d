"""PyTorch's functions and tensor methods on traced arrays."""

from lanewise.interop.torch_spellings import elementwise, functional, losses, reductions, tensors
from lanewise.interop.torch_spellings.table import attribute, function

__all__ = ["attribute", "elementwise", "function", "functional", "losses", "reductions", "tensors"]
