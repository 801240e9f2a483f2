"""Reading what a fitted model makes public."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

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


def scalar_distribution(model: Any, X: Any) -> Distribution:
    """The predictive distribution of a model of one response."""
    distribution = model.predict_distribution(X)
    if not isinstance(distribution, Distribution):
        raise ValueError("This needs a model of one response, but y had several columns.")
    return distribution
