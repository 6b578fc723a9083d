"""Fast, accurate and reproducible element-wise tensor math."""

from typing import TYPE_CHECKING

from lanewise.api.compare import Comparison as Comparison
from lanewise.api.compare import compare as compare
from lanewise.api.from_index import from_index as from_index
from lanewise.api.kernel import Kernel as Kernel
from lanewise.api.kernel import grad as grad
from lanewise.api.kernel import kernel as kernel
from lanewise.api.kernel import value_and_grad as value_and_grad
from lanewise.api.vectorize import vectorize as vectorize
from lanewise.ops import LOG_2PI as LOG_2PI
from lanewise.ops import LOG_ONE as LOG_ONE
from lanewise.ops import LOG_ZERO as LOG_ZERO
from lanewise.ops.definition import FUNCTIONS as _FUNCTIONS
from lanewise.runtime.threads import get_num_threads as get_num_threads
from lanewise.runtime.threads import set_num_threads as set_num_threads
from lanewise.trace.errors import TraceError as TraceError
from lanewise.trace.nans import check_nans as check_nans
from lanewise.types.element import ElementType as ElementType
from lanewise.types.element import element_type as element_type

__version__ = "0.1.0"

if TYPE_CHECKING:
    from lanewise.ops import *  # noqa: F403
else:
    globals().update({name: kernel(function) for name, function in _FUNCTIONS.items()})
