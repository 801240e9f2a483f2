"""Reading what a fitted model makes public."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bnpreg._table import Table
from bnpreg._unwrap import predict_distribution
from bnpreg.distribution import Distribution


def fitted_attribute(model: Any, name: str) -> Any:
    """An attribute of a fitted model, with an error that helps if there is none."""
    if hasattr(model, name):
        return getattr(model, name)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    raise ValueError(
        f"This {type(model).__name__} has no {name}. If it wraps a bnpreg model, pass that: "
        "pipeline[-1] or search.best_estimator_."
    )


def sampled_labels(model: Any) -> NDArray[Any]:
    """Labels of shape (draws, rows), one chain after another; -1 where a draw lacks a row."""
    labels = fitted_attribute(model, "label_draws_")
    return labels.reshape(-1, labels.shape[-1])


def column_relevance(model: Any) -> Table | None:
    """The columns by decreasing relevance, if the model measures it."""
    n_columns = fitted_attribute(model, "n_features_in_")
    names = np.array(getattr(model, "feature_names_in_", [f"x{j}" for j in range(n_columns)]))
    for attribute, measure in [
        ("relevance_", "relevance"),
        ("feature_importances_", "importance"),
        ("inclusion_probabilities_", "inclusion probability"),
    ]:
        if (values := np.asarray(getattr(model, attribute, ()))).shape == (n_columns,):
            order = np.argsort(-values, kind="stable")
            return Table({"column": names[order], measure: values[order]})
    return None


def scalar_distribution(model: Any, X: Any) -> Distribution:
    """The predictive distribution of a model of one response."""
    return one_response(predict_distribution(model, X))


def one_response(distribution: Any) -> Distribution:
    if not isinstance(distribution, Distribution):
        raise ValueError("This needs a model of one response, but y had several columns.")
    return distribution
