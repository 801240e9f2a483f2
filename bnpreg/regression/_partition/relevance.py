"""The columns that a learned similarity sees, and where their relevances start."""

import numpy as np
from scipy.special import ndtri

from bnpreg._typing import Floats, Ints, Plain

MAX_KNOTS = 200
MAX_VALUE = 1e4  # standard deviations; keeps squares within single precision
MAX_FAVOURED = 24  # with more features than this, only those that pass a screen start relevant
MAX_FEATURES = 48  # more than clusters can be alike in, and each adds noise to the partition
MAX_RESOLVED = 10
LOGITS = np.linspace(-2, 8, 101)  # the starts considered
SCREEN_ROWS = 5000
SCREEN_BINS = 8
IGNORED = -4.0  # the logit at which the rest start


def learn_features(X: Floats, n_levels: Ints, columns: Ints, y: Floats, *, screened: bool) -> Plain:
    """One standardised feature per numeric or binary column, and one per level of any other.

    If `screened` and many, they come in order of promise and the least promising are dropped.
    Each also has a normal-score version.
    """
    pairs = [
        (j, level)
        for j in columns
        for level in (range(n_levels[j]) if n_levels[j] > 2 else [n_levels[j] - 1])
    ]
    source, levels = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    rules: Plain = {"source": source, "levels": levels, "location": 0.0, "scale": 1.0}
    raw = _raw(rules, X)
    order, n_favoured = np.arange(len(source)), len(source)
    if screened and len(source) > MAX_FAVOURED:
        order, n_favoured = _screen(raw, y)
        order = order[:MAX_FEATURES]
    seen = [column[~np.isnan(column)] for column in raw.T[order]]
    location = np.array([values.mean() if len(values) else 0.0 for values in seen])
    scale = np.array([(values.std() if len(values) else 0.0) or np.inf for values in seen])
    return {
        "source": source[order],
        "levels": levels[order],
        "location": location,
        "scale": scale,
        "knots": [_knots((v - m) / s) for v, m, s in zip(seen, location, scale, strict=True)],
        "favoured": (np.arange(len(order)) < n_favoured) & np.isfinite(scale),
    }


def features(rules: Plain, X: Floats) -> Floats:
    """The standardised features of encoded rows, NaN where missing."""
    standard = (_raw(rules, X) - rules["location"]) / rules["scale"]
    return np.ascontiguousarray(standard.clip(-MAX_VALUE, MAX_VALUE))


def normal_scores(rules: Plain, features: Floats) -> Floats:
    """Features with each numeric one mapped through its ranks to a standard normal."""
    scores = features.copy()
    for j, knots in enumerate(rules["knots"]):
        if knots.shape[1] > 2:
            scores[:, j] = np.interp(features[:, j], *knots)
    return scores


def typical_logit(rules: Plain, X: Floats, relevance: float) -> float:
    """The start at which clusters resolve x as finely as `relevance` does on unrelated features.

    The number of clusters grows as exp of the information that they carry about x. Correlated
    features carry less, and so start higher. Those of more than `MAX_RESOLVED` columns start
    lower, since otherwise every row would be a cluster.
    """
    x = np.nan_to_num(features(rules, X[:: -(-len(X) // SCREEN_ROWS)])[:, rules["favoured"]])
    x /= np.maximum(np.sqrt(np.sum(x**2, axis=0)), 1e-300)
    variances = np.linalg.eigvalsh(x.T @ x).clip(0)
    information = np.log1p(np.exp(LOGITS)[:, None] * variances).sum(axis=1)
    n_columns = len(np.unique(rules["source"][rules["favoured"]]))
    target = -np.log1p(-relevance) * len(variances) * MAX_RESOLVED / max(n_columns, MAX_RESOLVED)
    return float(np.interp(target, information, LOGITS))


def starting_logits(rules: Plain, typical: float, rng: np.random.Generator) -> Floats:
    """Scattered starts, so that chains settle on different views of the columns."""
    return np.where(rules["favoured"], typical + rng.normal(size=len(rules["source"])), IGNORED)


def _raw(rules: Plain, X: Floats) -> Floats:
    values = X[:, rules["source"]]
    return np.where((rules["levels"] < 0) | np.isnan(values), values, values == rules["levels"])


def _knots(values: Floats) -> Floats:
    """Some of the distinct values, above the standardised normal scores of their mid-ranks."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return np.zeros((2, 0))
    scores = ndtri((counts.cumsum() - counts / 2) / len(values))
    scores -= np.average(scores, weights=counts)
    scores /= np.sqrt(np.average(scores**2, weights=counts))
    kept = np.unique(scores.searchsorted(np.linspace(scores[0], scores[-1], MAX_KNOTS)))
    return np.stack([distinct[kept], scores[kept]])


def _screen(raw: Floats, y: Floats) -> tuple[Ints, int]:
    """Order the features by forward selection of step functions; count those that stand out.

    A feature may explain the mean of the response or the size of its residuals.
    """
    stride = -(-len(y) // SCREEN_ROWS)
    raw, residuals = raw[::stride], y[::stride] - y[::stride].mean()
    n, p = raw.shape
    bins = np.empty((p, n), np.intp)
    for j, column in enumerate(raw.T):
        ranks = np.sort(column).searchsorted(column)
        bins[j] = np.where(np.isnan(column), SCREEN_BINS, SCREEN_BINS * ranks // n)
    bins += (SCREEN_BINS + 1) * np.arange(p)[:, None]
    counts = np.bincount(bins.ravel(), minlength=p * (SCREEN_BINS + 1))
    df = np.maximum(np.count_nonzero(counts.reshape(p, -1), axis=1) - 1, 1)

    def evidence(target: Floats) -> tuple[Floats, Floats]:
        """Each feature's chi-square as a normal deviate (Wilson-Hilferty), and the bins' means."""
        target = target - target.mean()
        means = np.bincount(bins.ravel(), np.tile(target, p), len(counts)) / np.maximum(counts, 1)
        statistic = (counts * means**2).reshape(p, -1).sum(axis=1) / (target.var() or 1)
        return (np.cbrt(statistic / df) - 1 + 2 / (9 * df)) / np.sqrt(2 / (9 * df)), means

    chosen: list[int] = []
    while True:
        in_mean, means = evidence(residuals)
        scores = np.maximum(in_mean, evidence(np.abs(residuals))[0])
        scores[chosen] = np.inf
        order = np.argsort(-scores, kind="stable")
        best = int(order[len(chosen)])
        if len(chosen) == MAX_FAVOURED or scores[best] < np.sqrt(2 * np.log(p)):
            return order, max(len(chosen), 1)
        chosen.append(best)
        residuals = residuals - means[bins[best]]
