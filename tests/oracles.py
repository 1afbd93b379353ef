"""The papers' equations in naive float64. Nothing here shares code with the package."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal


def distances(x, weights, means, covariances):
    """(4.1), [T, C]."""
    return -np.stack(
        [np.log(w) + multivariate_normal(m, c).logpdf(x) for w, m, c in zip(weights, means, covariances, strict=True)],
        1,
    )


def memberships(d2, m):
    """(3.4)."""
    return softmax(-np.log(d2) / (m - 1), axis=1)


def update(x, shares, full=False):
    """(4.6), (4.10), (4.11)."""
    counts = shares.sum(0)
    means = shares.T @ x / counts[:, None]
    covariances = np.stack([(u * (x - mean).T) @ (x - mean) / u.sum() for u, mean in zip(shares.T, means, strict=True)])
    return counts / counts.sum(), means, covariances if full else covariances.diagonal(axis1=1, axis2=2)


def bounds(x, weights, means, variances, uncertainty, k):
    """[T, 2]. The extremes are searched for among the ends of the parameter's range and the point between."""
    sigma, x = np.sqrt(variances), x[:, None]
    if uncertainty == "mean":
        low, high = means - k * sigma, means + k * sigma
        exponents = [-0.5 * ((x - mean) / sigma) ** 2 for mean in (low, high, np.clip(x, low, high))]
    else:
        exponents = [-0.5 * ((x - means) / spread) ** 2 for spread in (k * sigma, sigma / k)]
    constants = np.log(weights) - 0.5 * np.log(2 * np.pi * variances).sum(1)
    return np.stack([logsumexp(constants + pick(exponents, 0).sum(-1), 1) for pick in (np.min, np.max)], 1)
