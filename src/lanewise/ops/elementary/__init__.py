"""Transcendental functions, one family to a file."""

# ruff: noqa: F403

from lanewise.ops.elementary.activation import *
from lanewise.ops.elementary.error_function import *
from lanewise.ops.elementary.exponential import *
from lanewise.ops.elementary.hyperbolic import *
from lanewise.ops.elementary.hypotenuse import *
from lanewise.ops.elementary.inverse_trigonometric import *
from lanewise.ops.elementary.log_space import *
from lanewise.ops.elementary.logarithm import *
from lanewise.ops.elementary.power import *
from lanewise.ops.elementary.trigonometric import *
