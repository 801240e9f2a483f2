"""The default model on simulated tables whose true distribution is known.

    python benchmarks/simulations.py

"CRPS" is relative to that of the true distribution given complete rows.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import stats

import bnpreg
from bnpreg.metrics import coverage, pinball_loss

LEVELS = np.arange(1, 100) / 100
N_TEST, N_SEEDS = 1000, 5
NORMAL = stats.norm(0, 0.5)


def line(X):
    return 2 * X[:, 0] - X[:, 1] + X[:, 2] / 2


def curve(X):
    return 2 * np.sin(X[:, 0]) + X[:, 1] ** 2 + X[:, 2]


CASES = {  # rows, columns, mean and noise
    "clean": (400, 3, line, NORMAL),
    "3 of 60 columns, linear": (200, 60, line, NORMAL),
    "3 of 60 columns, curved": (200, 60, curve, NORMAL),
    "pure noise": (300, 20, lambda X: 0 * X[:, 0], NORMAL),
    "one wild y": (400, 3, line, NORMAL),
    "three times the range": (400, 3, line, NORMAL),
    "unseen gaps": (400, 3, line, NORMAL),
    "Cauchy": (1000, 3, line, stats.cauchy()),
    "lognormal": (1000, 3, line, stats.lognorm(1)),
    "lognormal, more rows": (4000, 3, line, stats.lognorm(1)),
    "lognormal, milder": (1000, 3, line, stats.lognorm(0.5)),
}


def score(case, rng):
    n, p, function, noise = CASES[case]
    X = rng.normal(size=(n + N_TEST, p))
    if case == "three times the range":
        X[n:] *= 3
    mean = function(X)
    y = mean + noise.rvs(len(X), random_state=rng)
    if case == "one wild y":
        y[0] = 1e6
    if case == "unseen gaps":
        X[n:][rng.random((N_TEST, p)) < 0.4] = np.nan
    model = bnpreg.ConditionalDensityRegressor(random_state=0).fit(X[:n], y[:n])
    dist, y = model.predict_distribution(X[n:]), y[n:]
    truth = bnpreg.Distribution.from_samples(mean[n:, None] + noise.ppf(LEVELS))
    low, high = dist.interval(0.98)
    return {
        "CRPS": pinball_loss(y, dist, LEVELS) / pinball_loss(y, truth, LEVELS),
        "90% interval": coverage(y, dist, 0.9),
        "below 1%": np.mean(y < low),
        "above 99%": np.mean(y > high),
    }


def main():
    seeds = np.random.default_rng(0).spawn(N_SEEDS)
    rows = {case: pd.DataFrame([score(case, rng) for rng in seeds]).mean() for case in CASES}
    print(pd.DataFrame(rows).T.round(4).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnpreg.ExtrapolationWarning)
    main()
