"""A short run of the fuzzer."""

import pytest

from tools.fuzz.expression import Expression
from tools.fuzz.fold import Fold
from tools.fuzz.program import Program
from tools.fuzz.worlds import KINDS


@pytest.mark.parametrize("seed", [*range(60), 1903, 5911])
def test_fused_equals_unfused_equals_reference(seed):
    Expression(seed).check()


@pytest.mark.parametrize("seed", range(60))
def test_a_fused_fold_equals_the_reference(seed):
    Fold(seed).check()


@pytest.mark.parametrize("kind", KINDS)
def test_a_program_equals_the_undecorated_function(kind):
    for seed in range({"numpy": 24, "dask": 2}.get(kind, 5)):
        program = Program(seed, [kind])
        program.check()
        assert not program.refusal
