"""Special functions, with SciPy's names and meanings, one family to a file."""

# ruff: noqa: F403

from lanewise.ops.special.bessel import *
from lanewise.ops.special.beta import *
from lanewise.ops.special.box_cox import *
from lanewise.ops.special.entropy import *
from lanewise.ops.special.gamma import *
from lanewise.ops.special.half_turns import *
from lanewise.ops.special.huber import *
from lanewise.ops.special.incomplete import *
from lanewise.ops.special.normal import *
from lanewise.ops.special.polygamma import *
from lanewise.ops.special.representation import *
from lanewise.ops.special.roots import *
