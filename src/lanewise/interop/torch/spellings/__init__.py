"""PyTorch's functions and tensor methods in terms."""

# The modules are imported for the spellings that they declare.
from lanewise.interop.torch.spellings import (  # noqa: F401
    activations,
    bits,
    elementwise,
    joining,
    losses,
    norms,
    products,
    reductions,
    special,
    tensors,
    views,
)
from lanewise.interop.torch.spellings.table import SPELLINGS

__all__ = ["SPELLINGS"]
