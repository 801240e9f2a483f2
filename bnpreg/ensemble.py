"""Mixing several models' predictive distributions."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch, _safe_indexing, indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.metaestimators import _BaseComposition
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from bnpreg._held_out import comparable, fit_and_predict, log_likelihoods, recorded_values
from bnpreg._inputs import ExtrapolationWarning
from bnpreg._inputs.weights import read_weights
from bnpreg._predictions import DistributionRegressor
from bnpreg._typing import Floats, Ints, Plain
from bnpreg._unwrap import check_probabilistic, predict_distribution
from bnpreg.distribution import Distribution, Mixture
from bnpreg.regression.conditional import ConditionalDensityRegressor

FEWEST_ROWS = 20  # below this, a hold-out says nothing
MOST_HELD_OUT = 5000
PRIOR_ROWS = 1.0


class StackingDensityRegressor(DistributionRegressor, _BaseComposition):
    """A mixture of several models' predictive distributions, weighted by held-out density.

    The weights maximise the log score of the mixture on rows that the models did not see, plus
    one imaginary row in favour of each model. The models are then fitted to all rows.

    Parameters
    ----------
    estimators : list of (name, estimator), optional
        Anything that :func:`bnpreg.predict_distribution` takes once fitted. The default is two
        settings of :class:`ConditionalDensityRegressor`: one with long chains, for smooth
        signals, and one with many sharply bounded components, for local ones.
    cv : float, int, splitter or iterable of (train, test), default=0.25
        A fraction holds out that share of rows at random, up to 5,000; with fewer than 20 rows
        the weights are equal. Anything else is as in scikit-learn.
    n_jobs : int, optional
        Fits at a time, and workers for large predictions.
    random_state : int, Generator or RandomState, optional
        Seeds the hold-out, and every model whose own `random_state` is None.
    categorical_features, y_bounds
        Passed to the default models; see :class:`ConditionalDensityRegressor`.

    Attributes
    ----------
    estimators_ : list of estimator
    named_estimators_ : Bunch
    weights_ : ndarray of shape (n_estimators,)
    y_grid_ : ndarray
        The default grid of :meth:`predict_density`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimators": [list, None],
        "cv": [Interval(Real, 0, 1, closed="neither"), "cv_object"],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
    }

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        *,
        cv: Any = 0.25,
        n_jobs: int | None = None,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        y_bounds: tuple[float | None, float | None] = (None, None),
    ) -> None:
        self.estimators, self.cv, self.n_jobs = estimators, cv, n_jobs
        self.random_state = random_state
        self.categorical_features, self.y_bounds = categorical_features, y_bounds

    def get_params(self, deep: bool = True) -> Plain:
        """The parameters, including each model's as ``name__parameter``."""
        return self._get_params("estimators", deep=deep)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including each model's as ``name__parameter``."""
        return self._set_params("estimators", **params)

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Find the weights, and fit every model.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            May be censored, if the models allow it.
        sample_weight : array-like of shape (n_samples,), optional
            Passed to each model's ``fit``, and weighs the held-out rows.

        Returns
        -------
        self
        """
        self._validate_params()
        rng = np.random.default_rng(self.random_state)
        members = {name: _seeded(model, rng) for name, model in self._members()}
        recorded = recorded_values(y)
        params = {} if sample_weight is None else {"sample_weight": sample_weight}
        parallel = Parallel(self.n_jobs)
        # The whole table goes first, so that the models' errors about it name the right rows.
        fitted = parallel(delayed(clone(model).fit)(X, y, **params) for model in members.values())

        X, y = indexable(X, y)
        counts = read_weights(sample_weight, len(y))
        params = dict.fromkeys(params, counts)
        splits = self._splits(X, y, counts, rng) if len(members) > 1 else []
        weights = np.full(len(members), 1 / len(members))
        if splits:
            if self.estimators is None:  # half the chains are enough to weigh them
                for model in members.values():
                    model.set_params(n_chains=2)
            parts = parallel(
                delayed(_held_out)(model, X, y, split, params, recorded)
                for model in members.values()
                for split in splits
            )
            by_model = np.split(np.hstack(parts), len(members), axis=1)
            tested = np.concatenate([test for _, test in splits])
            weights = stacking_weights(comparable(by_model), counts[tested])
        self.estimators_, self.weights_ = fitted, weights
        self.named_estimators_ = Bunch(**dict(zip(members, fitted, strict=True)))
        self.y_grid_ = _grid(fitted, recorded)
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """Their names, if they had any."""
        return self.estimators_[0].feature_names_in_

    @property
    def response_name_(self) -> str:
        """The name of y, which plots use."""
        return self.estimators_[0].response_name_

    @property
    def y_range_(self) -> tuple[float, float]:
        """The range of y, without wild values."""
        return self.estimators_[0].y_range_

    def predict_distribution(self, X: Any) -> Distribution:
        """The weighted mixture of the models' predictive distributions for each row."""
        check_is_fitted(self, "weights_")
        members = [predict_distribution(model, X) for model in self.estimators_]
        mixture = Mixture(members, self.weights_)
        mixture.n_jobs = self.n_jobs
        return mixture

    def _members(self) -> list[tuple[str, Any]]:
        shared = {"categorical_features": self.categorical_features, "y_bounds": self.y_bounds}
        if self.estimators is None:
            return _default_members(shared)
        if not self.estimators or not all(
            isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)
            for item in self.estimators
        ):
            raise ValueError("estimators must be a list of at least one (name, estimator) pair.")
        if str(self.categorical_features) != "from_dtype" or tuple(self.y_bounds) != (None, None):
            raise ValueError(
                "categorical_features and y_bounds apply only to the default estimators. "
                "Set them on your own."
            )
        self._validate_names([name for name, _ in self.estimators])
        for _, model in self.estimators:
            check_probabilistic(model)
        return self.estimators

    def _splits(
        self, X: Any, y: Any, counts: Floats, rng: np.random.Generator
    ) -> list[tuple[Ints, Ints]]:
        if isinstance(self.cv, Integral) or not isinstance(self.cv, Real):
            rows = np.arange(len(y))
            return [(rows[train], rows[test]) for train, test in check_cv(self.cv).split(X, y)]
        rows = rng.permutation(np.flatnonzero(counts))
        size = np.clip(round(len(rows) * float(self.cv)), 1, min(MOST_HELD_OUT, len(rows) - 2))
        return [(np.sort(rows[size:]), np.sort(rows[:size]))] if len(rows) >= FEWEST_ROWS else []


def stacking_weights(log_scores: Floats, counts: Floats) -> Floats:
    """Maximise Σ_i counts_i log Σ_m w_m exp(log_scores[m, i]) + PRIOR_ROWS Σ_m log w_m, by EM."""
    informative = np.isfinite(log_scores.max(axis=0))
    log_scores, counts = log_scores[:, informative], counts[informative]
    densities = np.exp(log_scores - log_scores.max(axis=0))
    weights = np.full(len(densities), 1 / len(densities))
    for _ in range(10_000):
        claimed = PRIOR_ROWS + weights * (densities @ (counts / (weights @ densities)))
        previous, weights = weights, claimed / claimed.sum()
        if np.abs(weights - previous).max() < 1e-9:
            break
    return weights


def _default_members(shared: Plain) -> list[tuple[str, Any]]:
    """Long chains suit smooth signals; many sharply bounded components suit local ones."""
    smooth = ConditionalDensityRegressor(n_warmup=600, n_draws=50, thin=5, **shared)
    local = ConditionalDensityRegressor(
        n_warmup=200,
        n_draws=50,
        max_components=48,
        concentration=100.0,
        gate_scale=40.0,
        deviation_scale=1.0,
        **shared,
    )
    return [("smooth", smooth), ("local", local)]


def _seeded(model: Any, rng: np.random.Generator) -> Any:
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return clone(model).set_params(**{name: int(rng.integers(2**31)) for name in unseeded})


def _held_out(
    model: Any, X: Any, y: Any, split: tuple[Ints, Ints], params: Plain, recorded: Floats
) -> Floats:
    with warnings.catch_warnings():  # these would be about a fit that the user never sees
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", ExtrapolationWarning)
        dist = fit_and_predict(model, X, y, *split, params)
    return log_likelihoods(_safe_indexing(y, split[1]), dist, recorded)


def _grid(fitted: list[Any], recorded: Floats) -> Floats:
    for model in fitted:
        if hasattr(model, "y_grid_"):
            return model.y_grid_
    low, high = recorded[[0, -1]] if len(recorded) else (0.0, 1.0)
    return np.linspace(1.3 * low - 0.3 * high, 1.3 * high - 0.3 * low, 200)
