"""Density regression of a series on its own past."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bnpreg._saving import VersionedEstimator
from bnpreg._table import Table
from bnpreg._typing import Ints
from bnpreg._unwrap import check_probabilistic
from bnpreg.distribution import Distribution
from bnpreg.spacetime._joint import Joint
from bnpreg.spacetime._paths import Future
from bnpreg.spacetime._series import Steps, read_covariates, read_series, with_lags

MAX_LAGS = 1_000
MAX_PATH_CELLS = 250_000_000


class AutoregressiveDDP(VersionedEstimator):
    """A regressor fitted to a series and its lagged values, and run forwards.

    With `LDDPRegressor` this is the mixture of autoregressions of Di Lucca et al. (2012). With
    a regressor whose weights depend on x, the spread and shape of the next value follow the
    recent past too.

    Parameters
    ----------
    estimator : regressor
        Anything that :func:`bnpreg.predict_distribution` takes, such as a stack or a pipeline.
        It sees the columns of X, if any, and then one for each lag, named "lag_1" and so on.
    lags : int or sequence of int, default=1
        A count p stands for lags 1 to p.

    Attributes
    ----------
    estimator_ : regressor
        The fitted clone.
    lags_ : ndarray of int
        The lags, in increasing order.
    n_covariates_ : int
    history_ : ndarray of shape (longest lag,)
        The end of the series, from which forecasts start by default.

    Examples
    --------
    >>> import numpy as np
    >>> from bnpreg import LDDPRegressor
    >>> series = np.tile([0.0, 10.0], 50) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> model = AutoregressiveDDP(LDDPRegressor(random_state=0)).fit(series)
    >>> abs(model.forecast(3).median().round())
    array([ 0., 10.,  0.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods("fit")],
        "lags": [Interval(Integral, 1, MAX_LAGS, closed="both"), "array-like"],
    }

    def __init__(self, estimator: Any, lags: Any = 1) -> None:
        self.estimator = estimator
        self.lags = lags

    def fit(self, series: Any, X: Any = None, *, times: Any = None) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        series : array-like of shape (n_values,)
            NaN is a gap, which is a missing lag for the values after it.
        X : array-like or dataframe of shape (n_values, n_features), optional
            Row i holds what is known when value i is to be forecast.
        times : array-like of shape (n_values,), optional
            Numbers or dates, in any order, evenly spaced apart from gaps. The default is a
            pandas index of dates if the series has one, and otherwise a step for each value.

        Returns
        -------
        self
        """
        steps = read_series(series, times, "series")
        return self._fit(steps, read_covariates(X, steps.rows.max() + 1, "values of the series"))

    def _fit(self, steps: Steps, covariates: Any) -> Self:
        self._validate_params()
        check_probabilistic(self.estimator)
        lags, n_steps = _read_lags(self.lags), len(steps.values)
        targets = lags[-1] + np.flatnonzero(~np.isnan(steps.values[lags[-1] :]))
        if len(targets) < 2:
            raise ValueError(
                f"With lags up to {lags[-1]}, the series needs at least 2 values after its first "
                f"{lags[-1]} steps, but has {len(targets)}."
            )
        table = with_lags(covariates, steps.rows[targets], steps.before(targets, lags), lags)
        estimator = clone(self.estimator)
        if getattr(estimator, "warm_start", False) and hasattr(self, "estimator_"):
            estimator.__dict__ = vars(vars(self)["estimator_"]) | estimator.get_params(deep=False)
        self.estimator_ = estimator.fit(table, steps.values[targets])
        self.lags_, self.n_covariates_ = lags, covariates.shape[1]
        self.history_ = steps.values[n_steps - lags[-1] :].copy()
        return self

    def forecast(
        self, horizon: int = 1, X: Any = None, *, history: Any = None, n_paths: int = 2000
    ) -> Distribution:
        """The distribution of each coming step.

        Its ``rvs(size)`` gives whole sample paths, each under one posterior draw.

        Parameters
        ----------
        horizon : int, default=1
            The number of steps.
        X : array-like or dataframe of shape (horizon, n_features), optional
            The covariates of the coming steps, if the model has any. Cells may be missing.
        history : array-like, optional
            Values to continue from, the latest last, in place of the training series. Lags
            that it does not reach are missing.
        n_paths : int, default=2000
            The first step is exact. Later ones average exact densities over at least this
            many simulated pasts, which are the same in every call. For a stack or a wrapped
            model, later steps are the simulated values themselves.

        Returns
        -------
        Distribution
            With one row for each step.
        """
        check_is_fitted(self)
        check_scalar(horizon, "horizon", Integral, min_val=1)
        n_covariates = self.n_covariates_
        check_paths(n_covariates + len(self.lags_), horizon, n_paths)
        covariates = read_covariates(X, horizon, "coming steps")
        if covariates.shape[1] != n_covariates:
            raise ValueError(
                f"The model was fitted with {n_covariates} covariate(s), but X has "
                f"{covariates.shape[1]} for the coming steps. Use NaN for any that are unknown."
            )
        recent = self.history_[None]
        if history is not None:
            steps = read_series(history, None, "history")
            recent = steps.before(np.array([len(steps.values)]), np.arange(self.lags_[-1], 0, -1))
        future = Future(self.estimator_, self.lags_, recent, covariates, np.arange(horizon)[None])
        return Joint(future.marginals(n_paths, np.random.default_rng(0)), future.simulate)

    @available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), "summary"))
    def summary(self) -> Table:
        """The ``summary`` of the fitted regressor, if it has one."""
        check_is_fitted(self)
        return self.estimator_.summary()


def check_paths(n_features: int, horizon: int, n_paths: int) -> None:
    check_scalar(n_paths, "n_paths", Integral, min_val=1)
    if int(horizon) * int(n_paths) * (1 + n_features) > MAX_PATH_CELLS:
        raise ValueError(
            f"horizon × n_paths × (1 + lags and covariates) may be at most {MAX_PATH_CELLS:,}. "
            "Lower horizon or n_paths."
        )


def _read_lags(lags: Any) -> Ints:
    if isinstance(lags, Integral):
        return np.arange(1, int(lags) + 1)
    array = np.asarray(lags)
    if array.ndim != 1 or array.dtype.kind not in "iu" or not 0 < len(array) <= MAX_LAGS:
        raise ValueError(f"lags must be a count, or 1 to {MAX_LAGS} whole numbers; got {lags!r}.")
    if array.min() < 1:
        raise ValueError(f"Every one of lags must be at least 1; got {lags!r}.")
    return np.unique(array).astype(np.intp)
