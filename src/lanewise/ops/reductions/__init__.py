"""Reductions, scans and log-space arithmetic."""

# ruff: noqa: F403

from lanewise.ops.reductions.closeness import *
from lanewise.ops.reductions.extremes import *
from lanewise.ops.reductions.log_product import *
from lanewise.ops.reductions.log_scans import *
from lanewise.ops.reductions.log_sums import *
from lanewise.ops.reductions.quick_exp import *
from lanewise.ops.reductions.searches import *
from lanewise.ops.reductions.sums import *
