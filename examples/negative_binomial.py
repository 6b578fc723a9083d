"""Fit a negative-binomial regression by maximum likelihood: how often do people see a doctor?

The data are 20,190 person-years of the RAND Health Insurance Experiment, which are in the public
domain and ship with statsmodels. The likelihood is plain NumPy and SciPy, and lanewise compiles it
together with its gradient. Needs `pip install scipy statsmodels`.
"""

import numpy as np
from scipy import optimize
from scipy.special import gammaln

import lanewise as lw


def negative_log_likelihood(theta, X, y):
    """The mean over rows. The counts have mean mu = exp(X beta) and variance mu + alpha mu^2."""
    beta, log_alpha = theta[:-1], theta[-1]
    log_odds = X @ beta + log_alpha
    r = np.exp(-log_alpha)
    ways = gammaln(y + r) - gammaln(r) - gammaln(y + 1)
    return -np.mean(ways + y * log_odds - (y + r) * np.logaddexp(0, log_odds))


def read_data():
    """The names of the predictors, their values with a constant first, and the counts."""
    from statsmodels.datasets import randhie

    data = randhie.load_pandas()
    X = np.column_stack([np.ones(len(data.exog)), data.exog])
    return ["constant", *data.exog.columns], X, data.endog.to_numpy(float)


def fit(X, y):
    """The coefficients, and alpha."""
    objective = lw.value_and_grad(negative_log_likelihood)
    start = np.zeros(X.shape[1] + 1)
    found = optimize.minimize(objective, start, args=(X, y), jac=True, options={"gtol": 1e-7})
    if not found.success:
        raise RuntimeError(found.message)
    return found.x[:-1], np.exp(found.x[-1])


def main():
    names, X, y = read_data()
    beta, alpha = fit(X, y)
    for name, estimate in zip([*names, "alpha"], [*beta, alpha], strict=True):
        print(f"{name:10}{estimate:9.4f}")


if __name__ == "__main__":
    main()
