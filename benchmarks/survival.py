"""Cross-validated integrated Brier scores, beside a Cox model and a random survival forest.

python benchmarks/survival.py PATH_TO_SHARED [MODEL ...]

Scores are integrated between the 10th and 80th percentiles of observed time, with censoring
weights from all rows. Each row's curve comes from the one of five folds that held it out.
"""

import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import integrated_brier_score
from sksurv.util import Surv

import bnpreg

PEERS = {
    "Cox": make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=1e-4)),
    "forest": RandomSurvivalForest(min_samples_leaf=15, random_state=0),
}
OURS = ["ConditionalDensityRegressor", "LDDPRegressor", "PPMxRegressor", "VDLRegRegressor"]


def survival_curves(name, X, y, train, test, times):
    if name in PEERS:
        X = pd.get_dummies(X, drop_first=True, dtype=float)
        curves = PEERS[name].fit(X.iloc[train], y[train]).predict_survival_function(X.iloc[test])
        return np.array([curve(times) for curve in curves])
    model = getattr(bnpreg, name)(random_state=0).fit(X.iloc[train], y[train])
    return model.predict_distribution(X.iloc[test]).survival(times)


def main(shared: Path, names: list[str]) -> None:
    sys.path.append(str(shared / "data"))
    scores, seconds = {}, {}
    for dataset in ("gbsg", "rotterdam", "veteran"):
        X, duration, event = import_module("protocol").load_survival(dataset)
        y = Surv.from_arrays(event, duration)
        times = np.linspace(*np.percentile(duration, [10, 80]), 100)
        for name in [*PEERS, *names]:
            start, curves = time.process_time(), np.empty((len(y), len(times)))
            for train, test in KFold(5, shuffle=True, random_state=0).split(X):
                curves[test] = survival_curves(name, X, y, train, test, times)
            scores[name, dataset] = integrated_brier_score(y, y, curves, times)
            print(f"{dataset}, {name}: {scores[name, dataset]:.4f}", flush=True)
            seconds[name] = seconds.get(name, 0) + time.process_time() - start
    table = pd.Series(scores).unstack(sort=False)
    table["ratio"] = np.exp(np.log(table / table.loc[list(PEERS)].min()).mean(axis=1))
    print(table.assign(seconds=seconds).round(4).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or OURS)
