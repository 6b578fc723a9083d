"""A short run of the fuzzer."""

import pytest

from tools.fuzz.expression import Expression


@pytest.mark.parametrize("seed", range(60))
def test_fused_equals_unfused_equals_reference(seed):
    Expression(seed).check()
