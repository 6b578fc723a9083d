"""The library's functions: each one's lowering, derivative, bound and doc together."""

# ruff: noqa: F403

from lanewise.ops.arithmetic import *
from lanewise.ops.bitwise import *
from lanewise.ops.cast import *
from lanewise.ops.comparison import *
from lanewise.ops.division import *
from lanewise.ops.elementary import *
from lanewise.ops.gradients import *
from lanewise.ops.quantization import *
from lanewise.ops.random import *
from lanewise.ops.reductions import *
from lanewise.ops.rounding import *
from lanewise.ops.selection import *
from lanewise.ops.special import *
