"""Friedman's function with missing covariates: PPMx and VDLReg against BART and a forest.

    python benchmarks/ppmx_friedman.py [--replicates 10] [--heteroscedastic]

Ten uniform covariates, of which five matter; 300 training and 300 test rows, both incomplete.
A cell's chance of going missing is logistic in a standardised score, as in mice's `ampute`. At
random (MAR), the score is the sum of the row's earlier cells that stayed observed; not at random
(MNAR), it is the cell itself.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.pipeline import make_pipeline

from bnpreg import PPMxRegressor, VDLRegRegressor
from bnpreg.baselines import BARTRegressor

N_ROWS = 300
DESIGNS = [("none", 0.0)] + [(how, rate) for how in ("MAR", "MNAR") for rate in (0.1, 0.25, 0.5)]
LEVELS = np.arange(1, 100) / 100
MODELS = {
    "VDLReg": lambda seed: VDLRegRegressor(random_state=seed),
    "PPMx": lambda seed: PPMxRegressor(random_state=seed),
    "BART": lambda seed: BARTRegressor(random_state=seed),
    "Imputation + forest": lambda seed: make_pipeline(
        IterativeImputer(max_iter=3, random_state=seed),
        RandomForestRegressor(max_features=0.5, random_state=seed),
    ),
}


def friedman_mean(X):
    x = X.T
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def chances(score, rate):
    score = (score - score.mean()) / (score.std() or 1)
    return expit(score + brentq(lambda shift: expit(score + shift).mean() - rate, -20, 20))


def ampute(X, how, rate, rng):
    X, earlier = X.copy(), np.zeros(len(X))
    for j in rng.permutation(X.shape[1]) if rate else ():
        X[rng.random(len(X)) < chances(earlier if how == "MAR" else X[:, j], rate), j] = np.nan
        earlier += np.nan_to_num(X[:, j] - 0.5)
    return X


def scores(model, X, y):
    model.fit(X[:N_ROWS], y[:N_ROWS])
    X, y = X[N_ROWS:], y[N_ROWS:]
    result = {"MSPE": np.mean((model.predict(X) - y) ** 2)}
    if hasattr(model, "predict_quantiles"):
        errors = y[:, None] - model.predict_quantiles(X, LEVELS)
        result["CRPS"] = 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()
        result["90% coverage"] = np.mean((errors[:, 4] >= 0) & (errors[:, 94] <= 0))
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--heteroscedastic", action="store_true", help="noise sd exp(x1), not 1")
    arguments = parser.parse_args()
    lines = []
    for seed in range(arguments.replicates):
        rng = np.random.default_rng(seed)
        X = rng.random((2 * N_ROWS, 10))
        y = rng.normal(friedman_mean(X), np.exp(X[:, 0] * arguments.heteroscedastic))
        for how, rate in DESIGNS:
            masked, design = ampute(X, how, rate, rng), f"{how} {rate:.0%}"
            for name, make in MODELS.items():
                lines.append({"missing": design, "model": name} | scores(make(seed), masked, y))
    groups = pd.DataFrame(lines).groupby(["missing", "model"], sort=False)
    for measure, means in groups.mean().items():
        print(f"\n{measure}\n{means.unstack(sort=False).dropna(axis=1).round(2)}")
    print(f"\nStandard error of MSPE\n{groups.MSPE.sem().unstack(sort=False).round(2)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
