"""Product partition models written naively, from their definitions."""

from itertools import combinations

import numpy as np
from scipy import stats
from scipy.special import gammaln


def normal_marginal(x, mean, variance, spread):
    covariance = variance * np.eye(len(x)) + spread
    return stats.multivariate_normal.logpdf(x, np.full(len(x), mean), covariance)


def student_marginal(x, mean, variance, kappa, df):
    shape = variance * (np.eye(len(x)) + 1 / kappa)
    return stats.multivariate_t.logpdf(x, np.full(len(x), mean), shape, df)


def dirichlet_marginal(x, n_levels, weight):
    counts = np.bincount(x.astype(int), minlength=n_levels)
    total = gammaln(n_levels * weight) - gammaln(n_levels * weight + len(x))
    return total + np.sum(gammaln(counts + weight) - gammaln(weight))


def log_similarity(model, X, n_levels, j, x):
    """log g for the values `x` of column j of `X`, from the parameters of an estimator."""

    def setting(name, default):
        value = getattr(model, f"similarity_{name}")
        return default if value == "auto" else value

    def auxiliary(x):
        if n_levels[j]:
            return dirichlet_marginal(x, n_levels[j], setting("weight", 0.1))
        prior = setting("mean", 0), setting("variance", 0.1)
        if model.similarity_df is None:
            return normal_marginal(x, *prior, setting("spread", 1))
        return student_marginal(x, *prior, setting("kappa", 1), model.similarity_df)

    x = x[~np.isnan(x)]
    kind = model.similarity
    kind = kind.get(j, "learned") if isinstance(kind, dict) else kind
    shares = np.unique(x, return_counts=True)[1] / max(len(x), 1)
    if len(x) == 0:
        score = 0
    elif callable(kind):
        score = kind(x)
    elif kind == "learned":
        rho = np.broadcast_to(model.relevance, X.shape[1])[j]
        standard = (x - np.nanmean(X[:, j])) / np.nanstd(X[:, j])
        score = normal_marginal(standard, 0, 1 - rho, rho)
    elif kind == "auxiliary":
        score = auxiliary(x)
    elif kind == "double_dipper":
        score = auxiliary(np.tile(x, 2)) - auxiliary(x)
    elif kind == "variance":
        score = -setting("rate", 1) * (-shares @ np.log2(shares) if n_levels[j] else x.var())
    elif kind == "gower":
        span = np.nanmax(X[:, j]) - np.nanmin(X[:, j])
        gaps = [a != b if n_levels[j] else abs(a - b) / span for a, b in combinations(x, 2)]
        score = -setting("rate", 1) * np.mean(gaps or 0) / X.shape[1]
    else:
        score = np.log(shares.max())
    return score / X.shape[1] if model.coarsening else score


def log_cluster_prior(model, X, n_levels, rows):
    """log of cohesion × similarity for a cluster with these rows of covariates."""
    if len(rows) == 0:
        return 0.0
    cohesion = np.log(model.concentration) + (model.cohesion == "dp") * gammaln(len(rows))
    return cohesion + sum(log_similarity(model, X, n_levels, j, x) for j, x in enumerate(rows.T))


def plugin_moments(x, rows, guess, spread, mean, variance, slopes):
    """Means and variances of `rows` in a cluster with covariates `x`; parameters may be stacked."""
    count = np.sum(~np.isnan(x), axis=0)
    average = np.nansum(x, axis=0) / np.maximum(count, 1)
    scatter = np.nansum((x - average) ** 2, axis=0) + count * (average - guess) ** 2 / (count + 1)
    z = (rows - (guess + count * average) / (count + 1)) / np.sqrt((spread + scatter) / (count + 1))
    return mean + slopes @ np.nan_to_num(z).T, variance + slopes**2 @ np.isnan(z).T


def dirichlet_laplace(rng, variance, shrinkage, shape):
    """Slopes, ψ and δ, with δ built as the paper does from a global scale and a simplex."""
    psi = rng.exponential(2, shape)
    simplex = rng.dirichlet(np.full(shape[-1], 1 / shape[-1]), shape[:-1])
    delta = rng.exponential(2, (*shape[:-1], 1)) * simplex
    return shrinkage * np.sqrt(variance * psi) * delta * rng.normal(size=shape), psi, delta
