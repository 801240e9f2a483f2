"""The regressors for related groups on mathachieve, with 160 schools.

    python benchmarks/grouped.py PATH_TO_SHARED [--splits 5]

Each split trains on ten random pupils of every school and scores all the others. The covariates
are the pupil's minority status, sex and socio-economic status. Full pooling is one LDDPRegressor
that ignores the school, and separate fits are one for each school. Then all 7,185 rows are fitted
once, for the CPU time.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnpreg import LDDPRegressor, grouped
from bnpreg.baselines import BARTRegressor

MODELS = {
    "hierarchical DP": grouped.HierarchicalDPRegressor(group="School"),
    "hierarchical mixture": grouped.HierarchicalMixtureRegressor(group="School"),
    "nested DP": grouped.NestedDPRegressor(group="School"),
    "semi-hierarchical DP": grouped.NestedDPRegressor(group="School", share_atoms=True),
    "normalised measures": grouped.NormalizedMeasureRegressor(group="School"),
}


def log_scores(model, X, y, train, seed):
    fitted = clone(model).set_params(random_state=seed).fit(X[train], y[train])
    return fitted.predict_distribution(X[~train]).logpdf(y[~train])


def one_split(X, y, seed):
    train = X.index.isin(X.groupby("School").sample(10, random_state=seed).index)
    pupils = X.drop(columns="School")
    separate = [
        log_scores(LDDPRegressor(), pupils.iloc[rows], y[rows], train[rows], seed)
        for rows in X.groupby("School").indices.values()
    ]
    return {
        "full pooling": log_scores(LDDPRegressor(), pupils, y, train, seed).mean(),
        "separate fits": np.concatenate(separate).mean(),
    } | {name: log_scores(model, X, y, train, seed).mean() for name, model in MODELS.items()}


def fit_seconds(model, X, y):
    began = time.process_time()
    clone(model).set_params(random_state=0).fit(X, y)
    return time.process_time() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table = pd.read_csv(arguments.shared / "data/mathachieve.csv")
    X, y = table[["School", "Minority", "Sex", "SES"]], table["MathAch"].to_numpy()

    scores = pd.DataFrame([one_split(X, y, seed) for seed in range(arguments.splits)])
    gains = scores.sub(scores["full pooling"], axis=0)
    report = {"log score": scores.mean(), "gain": gains.mean(), "its error": gains.sem()}
    print(pd.DataFrame(report | {"least gain": gains.min()}).round(4), flush=True)
    for name, model in (MODELS | {"BART": BARTRegressor()}).items():
        print(f"{name}: {fit_seconds(model, X, y):.1f} CPU s", flush=True)
