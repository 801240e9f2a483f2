"""Reaching a predictive distribution through scikit-learn's wrappers."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bnpreg.distribution import Distribution
from bnpreg.distribution._target import undo_transformer


def predict_distribution(model: Any, X: Any) -> Distribution:
    """The predictive distributions of a fitted model, through any nesting of wrappers.

    Parameters
    ----------
    model : estimator
        A regressor that has ``predict_distribution``, or whose ``predict`` takes ``return_std``
        (read as a normal distribution). It may be inside pipelines, parameter searches, ``RFE``,
        ``FrozenEstimator`` and ``TransformedTargetRegressor``. A target transform must be
        monotone, and may be decreasing.
    X : array-like or dataframe of shape (n_samples, n_features)

    Returns
    -------
    Distribution
        On the scale of the y given to `model`.
    """
    if isinstance(model, FrozenEstimator):
        return predict_distribution(model.estimator, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
                X = step.transform(X)
        return predict_distribution(model.steps[-1][1], X)
    if isinstance(model, BaseSearchCV):
        if not model.refit:
            raise ValueError("A search with refit=False keeps no model to predict with.")
        check_is_fitted(model)
        return predict_distribution(model.best_estimator_, X)
    if isinstance(model, RFE):
        selected = model.transform(X)
        return predict_distribution(model.estimator_, selected)
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        return undo_transformer(predict_distribution(model.regressor_, X), model.transformer_)
    check_probabilistic(model)
    if hasattr(model, "predict_distribution"):
        return model.predict_distribution(X)
    mean, sd = (np.asarray(part, dtype=float) for part in model.predict(X, return_std=True))
    if mean.size != len(mean):
        raise ValueError(f"{type(model).__name__} predicts several responses, but one is needed.")
    # A Gaussian process without noise reports exactly 0 at its training rows.
    return Distribution.from_normal_draws(mean.ravel(), np.maximum(sd.ravel(), 1e-290))


def check_probabilistic(model: Any) -> None:
    """Refuse a model that can only give point predictions, before any time is spent on it."""
    if isinstance(model, Pipeline):
        check_probabilistic(model.steps[-1][1])
    elif isinstance(model, FrozenEstimator | RFE):
        check_probabilistic(model.estimator)
    elif isinstance(model, TransformedTargetRegressor):
        check_probabilistic(model.regressor)
    elif not (
        isinstance(model, BaseSearchCV)  # its grid may replace the model
        or hasattr(model, "predict_distribution")
        or (hasattr(model, "predict") and "return_std" in signature(model.predict).parameters)
    ):
        raise TypeError(
            f"{type(model).__name__} has neither predict_distribution nor "
            "predict(X, return_std=True). Give it a predict_distribution method that returns "
            "Distribution.from_samples(...) or Distribution.from_normal_draws(...)."
        )
