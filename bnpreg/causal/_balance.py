"""How alike the trial and the weighted history are."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils import check_random_state

from bnpreg._inputs import Training
from bnpreg._table import Table
from bnpreg._typing import Bools, Floats, Plain

N_FOLDS, N_TREES = 5, 100
EQUIVALENT_AUC = 0.6
TILT_PENALTY = 0.02


def expand(data: Training) -> tuple[list[str], Floats]:
    """Numeric columns in the user's units and indicators of levels, NaN where missing."""
    names, columns = [], []
    for j, (name, values) in enumerate(zip(data.names, data.X.T, strict=True)):
        levels = list(enumerate(data.levels[j] or ()))
        for code, level in levels[len(levels) == 2 :]:
            names.append(f"{name}={level}")
            columns.append(np.where(np.isnan(values), np.nan, values == code))
        if not levels:
            names.append(name)
            columns.append(data.X_location[j] + data.X_scale[j] * values)
    return names, np.column_stack(columns)


def calibrated(data: Training, trial: Bools, history: Bools, weights: Floats) -> Floats:
    """The weights tilted exponentially towards the trial's means (Hainmueller, 2012).

    The penalty keeps the tilt finite where no weights could match those means.
    """
    values = np.ma.masked_invalid(expand(data)[1])
    gaps = (values[history] - values[trial].mean(axis=0)) / values[trial | history].std(axis=0)
    gaps, held = gaps.filled(0), weights > 0
    gaps, log_weights = gaps[held], np.log(weights[held])

    def objective(tilt: Floats) -> tuple[float, Floats]:
        logs = log_weights + gaps @ tilt
        value = logsumexp(logs) + TILT_PENALTY * tilt @ tilt / 2
        return value, softmax(logs) @ gaps + TILT_PENALTY * tilt

    tilt = minimize(objective, np.zeros(gaps.shape[1]), jac=True, method="L-BFGS-B").x
    result = np.zeros(len(weights))
    result[held] = softmax(log_weights + gaps @ tilt)
    return result


def balance_columns(data: Training, trial: Bools, history: Bools, weights: Floats) -> Plain:
    """Means over observed cells, and their differences in pooled standard deviations."""
    names, values = expand(data)
    in_trial, in_history = (np.ma.masked_invalid(values[rows]) for rows in (trial, history))
    means = {
        "trial": in_trial.mean(axis=0),
        "history": in_history.mean(axis=0),
        "weighted history": np.ma.average(in_history, axis=0, weights=weights),
    }
    spread = np.ma.sqrt((in_trial.var(axis=0) + in_history.var(axis=0)) / 2)
    spread[in_trial.ptp(axis=0) + in_history.ptp(axis=0) == 0] = np.ma.masked
    means |= {
        "difference": (means["trial"] - means["history"]) / spread,
        "weighted difference": (means["trial"] - means["weighted history"]) / spread,
    }
    return {"covariate": names} | {name: mean.filled(np.nan) for name, mean in means.items()}


def equivalence_table(
    data: Training, trial: Bools, history: Bools, weights: Floats, classifier: Any, seed: int
) -> Table:
    """How well a classifier tells the arms apart on held-out patients, before and after."""
    rng = np.random.default_rng(seed)
    values = expand(data)[1][np.r_[np.flatnonzero(trial), np.flatnonzero(history)]]
    # Gaps get values from either arm, or the classifier would learn which arm records what.
    for column in values.T:
        missing = np.isnan(column)
        column[missing] = 0 if missing.all() else rng.choice(column[~missing], missing.sum())
    n_trial = trial.sum()
    arms = np.arange(len(values)) < n_trial
    folds = list(StratifiedKFold(N_FOLDS, shuffle=True, random_state=seed).split(values, arms))

    def auc(shares: Floats) -> float:
        both, scores = np.r_[np.ones(n_trial), n_trial * shares], np.empty(len(values))
        for train, test in folds:
            known = values[train], arms[train]
            if classifier is None:
                scores[test] = _forest_scores(*known, both[train], values[test], seed)
            else:
                fitted = clone(classifier).fit(*known, sample_weight=both[train])
                scores[test] = fitted.predict_proba(values[test])[:, 1]
        return roc_auc_score(arms, scores, sample_weight=both)

    areas = np.array([auc(np.full(len(weights), 1 / len(weights))), auc(weights)])
    return Table(
        {
            "controls": ["history", "weighted history"],
            "auc": areas,
            "equivalent": areas < EQUIVALENT_AUC,
        },
        [f"Chance is 0.5, and below {EQUIVALENT_AUC} counts as equivalent."],
    )


def _forest_scores(X: Floats, arms: Bools, weights: Floats, new: Floats, seed: int) -> Floats:
    """Extremely randomised trees, without the checks that outlast growing a small one."""
    # Single precision would merge the values of a column that lies far from 0.
    centre, spread = X.mean(axis=0), np.ptp(X, axis=0).clip(1e-300)
    known, asked = (((rows - centre) / spread).clip(-2, 2).astype(np.float32) for rows in (X, new))
    tree = ExtraTreeRegressor(
        max_features="sqrt", min_weight_fraction_leaf=0.02, random_state=check_random_state(seed)
    )
    total = np.zeros(len(new))
    with config_context(skip_parameter_validation=True):
        for _ in range(N_TREES):
            tree.fit(known, arms, weights, check_input=False)
            total += tree.predict(asked, check_input=False)
    return total / N_TREES
