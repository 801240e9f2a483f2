"""Diagnostics of predictive quantities, which do not change when labels switch."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from bnpreg._table import Table
from bnpreg._typing import Arrays, Floats, Ints
from bnpreg.distribution import Distribution

MAX_ERROR = 0.2
LEVELS = np.linspace(0.025, 0.975, 13)
MIN_DRAWS = 4  # per chain, for R-hat and ESS


def quantile_error(distribution: Distribution, n_chains: int) -> float:
    """The Monte Carlo error of pooled quantiles, as a fraction of the predictive spread.

    A quantile's standard error is that of F(y) over the density, so its average over levels
    is ∫ se F(y) dy. That form also holds where there are point masses. The spread is the
    standard deviation of a normal with the same central 95% interval.
    """
    n_batches = n_chains if n_chains > 1 else min(2, distribution.n_draws)
    if n_batches < 2:
        return np.inf
    edges = distribution.quantiles(LEVELS)
    widths = np.diff(edges)
    below = distribution.draws._map(lambda law, y: law.cdf(y), edges[:, :-1] + widths / 2)
    batches = below[len(below) % n_batches :].reshape(n_batches, -1, *widths.shape)
    spreads = widths.sum(axis=1) / (2 * ndtri(LEVELS[-1]))
    errors = np.sum(standard_error(batches) * widths, axis=1) / np.ptp(LEVELS)
    return float(np.mean(errors / np.where(spreads > 0, spreads, 1)))


def standard_error(draws: Floats) -> Floats:
    """That of the pooled mean, judged between the chains on axis 0."""
    return draws.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(len(draws))


def predictive_traces(distribution: Distribution, n_chains: int) -> Arrays:
    """Features of each row's distribution, of shape (chain, draw, row)."""
    draws = distribution.draws
    low, median, high = np.moveaxis(draws.quantiles([0.05, 0.5, 0.95]), -1, 0)
    traces = {
        "mean": draws.mean(),
        "5% quantile": low,
        "median": median,
        "95% quantile": high,
        "density at median": draws.pdf(distribution.median()),
    }
    return {name: trace.reshape(n_chains, -1, len(distribution)) for name, trace in traces.items()}


def diagnose(traces: Arrays, chain_models: Ints, notes: Sequence[str]) -> Table:
    """One line for each trace of shape (chain, draw, ...); chains of one model share a number."""
    lines = [_line(np.atleast_3d(trace).astype(float), chain_models) for trace in traces.values()]
    names = ["mean", "sd", "mcse", "ess", "r_hat", "worst r_hat"]
    columns = dict(zip(names, np.reshape(lines, (-1, len(names))).T, strict=True))
    return Table({"quantity": list(traces)} | columns, notes)


def _line(trace: Floats, chain_models: Ints) -> list[float]:
    from arviz_stats.base import array_stats  # takes a second to import

    n_chains, n_draws = trace.shape[:2]
    trace = trace.reshape(n_chains, n_draws, -1)
    mean, sd = trace.mean(), trace.std(axis=(0, 1)).mean()
    mcse = ess = np.nan
    r_hat = []
    if n_chains > 1:
        mcse = np.sqrt(np.mean(standard_error(trace) ** 2))
    moving = trace[..., np.ptp(trace, axis=(0, 1)) > 0].transpose(2, 0, 1)
    if n_draws >= MIN_DRAWS and len(moving):
        groups = [moving[:, chain_models == model] for model in np.unique(chain_models)]
        with np.errstate(divide="ignore", invalid="ignore"):
            ess = np.median(sum(array_stats.ess(group) for group in groups))
            r_hat = [array_stats.rhat(group) for group in groups if group.shape[1] > 1]
        if n_chains == 1:
            mcse = sd / np.sqrt(ess)
    defined = np.ravel(r_hat)[~np.isnan(np.ravel(r_hat))]
    typical, worst = (np.median(defined), defined.max()) if len(defined) else (np.nan, np.nan)
    return [mean, sd, mcse, np.round(ess), typical, worst]
