"""Fast, accurate and reproducible element-wise tensor math."""

# ruff: noqa: F403

from lanewise.calls.from_index import from_index as from_index
from lanewise.calls.kernel import Kernel as Kernel
from lanewise.calls.kernel import kernel as kernel
from lanewise.calls.nans import check_nans as check_nans
from lanewise.ops.arithmetic import *
from lanewise.ops.bitwise import *
from lanewise.ops.cast import *
from lanewise.ops.comparison import *
from lanewise.ops.division import *
from lanewise.ops.elementary import *
from lanewise.ops.gradients import *
from lanewise.ops.quantization import *
from lanewise.ops.reductions import *
from lanewise.ops.rounding import *
from lanewise.ops.selection import *
from lanewise.ops.special import *
from lanewise.runtime.threads import get_num_threads as get_num_threads
from lanewise.runtime.threads import set_num_threads as set_num_threads
from lanewise.trace.errors import TraceError as TraceError
from lanewise.types.element import ElementType as ElementType
from lanewise.types.element import element_type as element_type

__version__ = "0.1.0"
