"""Cross-validation of whole predictive distributions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from bnpreg._held_out import comparable, fit_and_predict, log_likelihoods, recorded_values
from bnpreg._inputs import response_intervals
from bnpreg._table import Table
from bnpreg._typing import Floats, Ints, Plain
from bnpreg._unwrap import check_probabilistic
from bnpreg.distribution import Distribution, concatenate
from bnpreg.distribution._base import check_level

__all__ = ["compare", "cross_val_predict_distribution"]


def cross_val_predict_distribution(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: ArrayLike | None = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    params: dict[str, Any] | None = None,
) -> Distribution:
    """Each row's predictive distribution, from a fit that did not see that row.

    Parameters
    ----------
    estimator : estimator
        Anything that :func:`bnpreg.predict_distribution` takes once fitted.
    X : array-like or dataframe of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        May be censored.
    groups : array-like of shape (n_samples,), optional
        For a splitter that needs them; a number of folds keeps each group together.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn, so a number gives consecutive folds. Each row must be tested once.
    n_jobs : int, optional
        Folds fitted at a time.
    params : dict, optional
        Passed to ``fit``.

    Returns
    -------
    Distribution
        In the order of the rows of `X`.
    """
    check_probabilistic(estimator)
    recorded_values(y)
    X, y, splits = _split(X, y, groups, cv)
    tested = np.concatenate([test for _, test in splits])
    if not np.array_equal(np.sort(tested), np.arange(len(y))):
        raise ValueError("cv must test every row exactly once.")
    folds = Parallel(n_jobs)(
        delayed(fit_and_predict)(estimator, X, y, train, test, params) for train, test in splits
    )
    return concatenate(folds)[tested.argsort()]


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    groups: ArrayLike | None = None,
    level: float = 0.9,
    n_jobs: int | None = None,
) -> Table:
    """Score several models on the same folds.

    Parameters
    ----------
    models : dict of estimators, list of estimators, or list of (name, estimator)
        Anything that :func:`bnpreg.predict_distribution` takes once fitted.
    X : array-like or dataframe of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        If any is censored, the table has only log scores and times, and is ordered by log score.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn, so a number gives consecutive folds.
    groups : array-like of shape (n_samples,), optional
        For a splitter that needs them; a number of folds keeps each group together. Standard
        errors then treat groups as the independent units.
    level : float, default=0.9
        Of the central intervals whose coverage is reported.
    n_jobs : int, optional
        Fits at a time.

    Returns
    -------
    Table
        One row per model, ordered by CRPS. The columns are ``model``; ``crps`` (lower is
        better) and ``log_score`` (higher is better), each followed by ``_diff``, its difference
        from the best model's, and ``_se``, the paired standard error of that difference;
        ``coverage``; ``rmse``; and ``time``, the seconds per fold to fit and predict an interval.
    """
    named, level, recorded = _name(models), check_level(level), recorded_values(y)
    for model in named.values():
        check_probabilistic(model)
    X, y, splits = _split(X, y, groups, cv)
    exact = np.array_equal(*response_intervals(y))
    results = Parallel(n_jobs)(
        delayed(_score_fold)(name, model, X, y, split, level, recorded, exact)
        for name, model in named.items()
        for split in splits
    )
    by_model = [results[i : i + len(splits)] for i in range(0, len(results), len(splits))]
    rows = {
        key: np.array([np.hstack([fold[key] for fold in folds]) for folds in by_model])
        for key in results[0]
    }
    tested = np.concatenate([test for _, test in splits])
    units = np.unique(
        tested if groups is None else np.asarray(groups)[tested], return_inverse=True
    )[1]

    table = {"model": np.array(list(named), dtype=object)}
    if exact:
        table |= _paired("crps", rows["crps"], units, sign=-1)
    table |= _paired("log_score", comparable(list(rows["likelihoods"])), units, sign=1)
    if exact:
        table["coverage"] = rows["covered"].mean(axis=1)
        table["rmse"] = np.sqrt(np.mean(rows["error"] ** 2, axis=1))
    table["time"] = rows["time"].mean(axis=1)
    order = np.argsort(table["crps"] if exact else -table["log_score"], kind="stable")
    return Table({key: column[order] for key, column in table.items()})


def _split(X: Any, y: Any, groups: Any, cv: Any) -> tuple[Any, Any, list[tuple[Ints, Ints]]]:
    X, y, groups = indexable(X, y, groups)
    rows = np.arange(len(y))
    if groups is not None and isinstance(cv, Integral):
        cv = GroupKFold(cv)
    splits = [(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y, groups)]
    if not splits:
        raise ValueError("cv gave no folds.")
    return X, y, splits


def _name(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        models = list(models.items())
    if not isinstance(models, list | tuple) or not models:
        raise ValueError("models must be a dict or a list of at least one estimator.")
    named, seen = {}, Counter[str]()
    for item in models:
        last = item[-1] if isinstance(item, Pipeline) else item
        name, model = item if isinstance(item, tuple) else (type(last).__name__, item)
        seen[name := str(name)] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = model
    return named


def _score_fold(
    name: str,
    model: Any,
    X: Any,
    y: Any,
    split: tuple[Ints, Ints],
    level: float,
    recorded: Floats,
    exact: bool,
) -> Plain:
    start = perf_counter()
    try:
        dist = fit_and_predict(model, X, y, *split)
    except Exception as error:
        error.add_note(f"This came from the model named {name!r}.")
        raise
    low, high = dist.interval(level)
    scores: Plain = {"time": perf_counter() - start}
    held_out = _safe_indexing(y, split[1])
    scores["likelihoods"] = log_likelihoods(held_out, dist, recorded)
    if exact:
        values = response_intervals(held_out)[0].ravel()
        scores["crps"], scores["error"] = dist.crps(values), values - dist.mean()
        scores["covered"] = (low <= values) & (values <= high)
    return scores


def _paired(name: str, scores: Floats, units: Ints, sign: int) -> dict[str, Floats]:
    """Means, their differences from the best, and standard errors clustered by unit."""
    means, n_units = scores.mean(axis=1), units.max() + 1
    best = scores[np.argmax(sign * means)]
    with np.errstate(invalid="ignore", divide="ignore"):
        differences = np.where(scores == best, 0.0, scores - best)
        totals = np.array([np.bincount(units, row - row.mean()) for row in differences])
        errors = np.sqrt(np.sum(totals**2, axis=1) * n_units / (n_units - 1)) / len(units)
    return {name: means, f"{name}_diff": differences.mean(axis=1), f"{name}_se": errors}
