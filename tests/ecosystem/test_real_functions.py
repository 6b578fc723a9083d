"""Functions that were written with no thought of us: each gives its own result."""

import numpy as np
import pytest
import scipy.constants
import scipy.special
import scipy.stats
import torch
from numpy.polynomial import chebyshev, hermite_e, legendre, polynomial
from torch import distributions, nn

import lanewise as lw

X = np.linspace(0.05, 0.95, 37)
SHAPE = np.linspace(1.5, 2.5, 37)
COEFFICIENTS = [0.5, -1.0, 2.0, 0.25]


def formulas(text, *args):
    """SciPy's distributions keep each formula in a method of its own."""
    for name in text.split():
        distribution, method = name.split(".")
        yield name, getattr(getattr(scipy.stats, distribution), method), args


def on_tensor(function, *args):
    return function, (torch.tensor(X - 0.3), *args)


FUSED = {
    name: (function, args)
    for name, function, args in (
        *formulas("norm._pdf norm._logcdf laplace._cdf logistic._logpdf gumbel_r._sf", X),
        *formulas("hypsecant._cdf arcsine._cdf moyal._pdf rayleigh._ppf halfcauchy._logpdf", X),
        *formulas("semicircular._cdf levy._cdf anglit._ppf", X),
        *formulas("weibull_min._logpdf gompertz._cdf genpareto._cdf", X, SHAPE),
        *formulas("loglaplace._cdf bradford._ppf", X, SHAPE),
    )
} | {
    "softplus": (scipy.special.softplus, (X,)),
    "legval": (legendre.legval, (X, COEFFICIENTS)),
    "chebval": (chebyshev.chebval, (X, COEFFICIENTS)),
    "polyval": (polynomial.polyval, (X, COEFFICIENTS)),
    "softsign": on_tensor(nn.functional.softsign),
    "tanhshrink": on_tensor(nn.functional.tanhshrink),
    "SiLU": on_tensor(nn.SiLU()),
    "GELU": on_tensor(nn.GELU("tanh")),
    "logits_to_probs": on_tensor(distributions.utils.logits_to_probs, True),
    "probs_to_logits": on_tensor(distributions.utils.probs_to_logits, True),
    "Normal": on_tensor(distributions.Normal(0.5, 2.0, validate_args=False).log_prob),
    "Laplace": on_tensor(distributions.Laplace(0.5, 2.0, validate_args=False).cdf),
}
OTHERS = {
    name: (function, args)
    for name, function, args in (
        *formulas("cauchy._logpdf", X),
        *formulas("lognorm._pdf fisk._pdf genextreme._pdf", X, SHAPE),
    )
} | {
    "hermeweight": (hermite_e.hermeweight, (X,)),
    "chebweight": (chebyshev.chebweight, (X,)),
    "softmax": (scipy.special.softmax, (X,)),
    "logsumexp": (lambda x: scipy.special.logsumexp(x), (X,)),
    "convert_temperature": (scipy.constants.convert_temperature, (X, "C", "K")),
    "gamma": (scipy.stats.gamma._logpdf, (X, SHAPE)),
    "Polynomial": (polynomial.Polynomial(COEFFICIENTS), (X,)),
    "unwrap": (np.unwrap, (X,)),
}


@pytest.mark.parametrize("name", FUSED | OTHERS)
def test_the_result_is_the_functions_own(name):
    function, args = (FUSED | OTHERS)[name]
    got, expected = lw.kernel(function, strict=name in FUSED)(*args), function(*args)
    assert type(got) is type(expected)
    np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-15, strict=True)
