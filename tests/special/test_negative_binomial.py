"""The example's estimates are statsmodels'."""

import numpy as np
import pytest

import lanewise as lw

discrete = pytest.importorskip("statsmodels.discrete.discrete_model")
example = pytest.importorskip("examples.negative_binomial")


def test_estimates_and_likelihood():
    _, X, y = example.read_data()
    theirs = discrete.NegativeBinomial(y, X).fit(method="newton", tol=1e-12, disp=False)
    beta, alpha = example.fit(X, y)
    np.testing.assert_allclose([*beta, alpha], theirs.params, rtol=0, atol=1e-5)
    fused, theta = lw.kernel(example.negative_log_likelihood), np.append(beta, np.log(alpha))
    assert -y.size * fused(theta, X, y) == pytest.approx(theirs.llf, 1e-10)
    assert set(fused.explain(theta, X, y).library_calls) <= {"matmul"}
