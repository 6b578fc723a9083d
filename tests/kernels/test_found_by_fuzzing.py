"""Programs that `python -m tools.fuzz --programs` once reduced a fault to."""

from types import SimpleNamespace

import numpy as np

import lanewise as lw


def test_a_number_that_varies_is_read_again_after_a_store():
    @lw.kernel
    def count_twice(state):
        for _ in range(2):
            state.count = state.count + 1

    state = SimpleNamespace(count=0)
    for call in range(1, 4):
        count_twice(state)
        assert state.count == 2 * call


def test_a_failed_run_undoes_what_compiled_code_wrote_to_an_argument():
    def shuffles(x, rng):
        before = x + 0
        rng.shuffle(x)
        return before if x.max() > 0 else -before

    kernel = lw.kernel(shuffles)
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    for values in (np.zeros(9), np.zeros(9), np.arange(9.0)):
        a, b = values.copy(), values.copy()
        np.testing.assert_array_equal(kernel(a, ours), shuffles(b, theirs))
        np.testing.assert_array_equal(a, b)
