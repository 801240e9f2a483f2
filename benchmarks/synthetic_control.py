"""Bias and coverage of SyntheticControl over simulated confounded trials.

    python benchmarks/synthetic_control.py [--trials 200] [--design linear]

A trial has 100 patients and its history 400. Five covariates, two of them categorical, drive
both enrolment and log survival time; 20% of their cells are missing at random, and 30% of the
times are censored. The peers fit a log-normal model of time on the arm alone, either unweighted
or with inverse-propensity weights from a logistic regression on iteratively imputed covariates.
Their intervals use the sandwich variance, with the weights taken as known.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_ndtr
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression

from bnpreg.causal import SyntheticControl

N_TRIAL, N_HISTORY, MISSING, CENSORED = 100, 400, 0.2, 0.3


def population(rng, n, design):
    """Covariates, who enrols, and each patient's mean log time and effect."""
    a, b, c = (0.84 * rng.normal(size=(n, 3)) + 0.55 * rng.normal(size=(n, 1))).T
    flag, stage = rng.random(n) < expit(a), rng.choice(3, n, p=[0.4, 0.35, 0.25])
    enrolment = 0.5 * a + 0.4 * b + 0.5 * flag - 0.4 * stage - 1.4
    mean, effect = 0.4 * a + 0.3 * b + 0.2 * c + 0.4 * flag - 0.3 * stage, np.full(n, 0.4)
    if design == "nonlinear":
        enrolment += 0.4 * (np.abs(c) - 0.8)
        mean += 0.5 * np.abs(c) + 0.4 * flag * np.tanh(b)
        effect += 0.3 * np.tanh(a) - 0.2 * flag
        b = np.exp(b / 2)
    X = pd.DataFrame({"a": a, "b": b, "c": c, "flag": flag * 1.0})
    X["stage"] = np.array(["I", "II", "III"])[stage]
    return X, rng.random(n) < expit(enrolment), mean, effect


def simulate(rng, design):
    X, enrolled, mean, effect = population(rng, 3000, design)
    rows = np.r_[np.flatnonzero(enrolled)[:N_TRIAL], np.flatnonzero(~enrolled)[:N_HISTORY]]
    X, treated = X.iloc[rows], enrolled[rows]
    log_time = mean[rows] + treated * effect[rows] + 0.6 * rng.normal(size=len(rows))
    stop = rng.normal(size=len(rows))
    stop += brentq(lambda shift: np.mean(log_time > stop + shift) - CENSORED, -9, 9)
    y = np.rec.fromarrays(
        [log_time <= stop, np.exp(np.minimum(log_time, stop))], names="event,time"
    )
    return X.mask(rng.random(X.shape) < MISSING), y, treated


def lognormal_mean(y, weights):
    """The weighted estimate of the mean log time, and its sandwich variance."""

    def terms(theta):
        z = (np.log(y["time"]) - theta[0]) / np.exp(theta[1])
        return weights * np.where(y["event"], -z * z / 2 - theta[1], log_ndtr(-z))

    def scores(theta):
        return np.array([(terms(theta + h) - terms(theta - h)) / 2e-4 for h in 1e-4 * np.eye(2)])

    best = minimize(lambda theta: -terms(theta).sum(), np.zeros(2)).x
    bread = np.linalg.inv(
        [(scores(best + h) - scores(best - h)).sum(axis=1) / 2e-3 for h in 1e-3 * np.eye(2)]
    )
    return best[0], np.sum((bread @ scores(best))[0] ** 2)


def compare_arms(y, treated, weights):
    (trial, v1), (history, v0) = (lognormal_mean(y[r], weights[r]) for r in (treated, ~treated))
    return trial - history + np.array([0, -1.96, 1.96]) * np.sqrt(v0 + v1)


def unadjusted(X, y, treated):
    return compare_arms(y, treated, np.ones(len(y)))


def inverse_propensity(X, y, treated):
    stages = pd.get_dummies(X["stage"], drop_first=True, dtype=float).mask(
        X["stage"].isna(), axis=0
    )
    filled = IterativeImputer().fit_transform(pd.concat([X.drop(columns="stage"), stages], axis=1))
    odds = np.exp(LogisticRegression(C=100).fit(filled, treated).decision_function(filled))
    return compare_arms(y, treated, np.where(treated, 1, odds))


def common_atoms(X, y, treated, **parameters):
    effect = SyntheticControl(random_state=0, **parameters).fit(X, y, treated).effect_
    return effect.mean(), *np.quantile(effect, [0.025, 0.975])


METHODS = {
    "unadjusted": unadjusted,
    "inverse propensity": inverse_propensity,
    "SyntheticControl": common_atoms,
}


def study(design, n_trials, methods, seed=1):
    rng = np.random.default_rng(seed)
    _, enrolled, _, effects = population(rng, 1_000_000, design)
    truth = effects[enrolled].mean()
    trials, rows = [simulate(rng, design) for _ in range(n_trials)], {}
    for name, method in methods.items():
        began = time.process_time()
        estimate, low, high = np.array([method(*trial) for trial in trials]).T
        rows[name] = {
            "bias": estimate.mean() - truth,
            "its error": estimate.std() / np.sqrt(n_trials),
            "rmse": np.sqrt(np.mean((estimate - truth) ** 2)),
            "coverage": np.mean((low <= truth) & (truth <= high)),
            "width": np.mean(high - low),
            "cpu s": (time.process_time() - began) / n_trials,
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", nargs="?", help="not needed, since the data are simulated")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--design", choices=["nonlinear", "linear"], default="nonlinear")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(study(arguments.design, arguments.trials, METHODS).round(3))
