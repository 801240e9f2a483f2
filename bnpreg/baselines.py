"""Other packages' models, as scikit-learn estimators that predict a `Distribution`."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from bnpreg._inputs.columns import read_columns
from bnpreg._inputs.intervals import response_intervals, response_name
from bnpreg._inputs.table import check_columns, encode_table, learn_table
from bnpreg._predictions import DistributionRegressor
from bnpreg._typing import Floats, Plain
from bnpreg.distribution import Distribution

__all__ = ["BARTRegressor"]


@dataclass(kw_only=True, repr=False, eq=False)
class BARTRegressor(DistributionRegressor):
    """Bayesian additive regression trees, by stochtree (``pip install "bnpreg[bench]"``).

    stochtree cannot take missing cells. A missing number is replaced by its training median and
    flagged in an extra column, and a missing or unseen category is a level of its own.

    Parameters
    ----------
    n_trees : int, default=200
    n_variance_trees : int, default=0
        Trees for the noise variance; with 0 it is constant.
    n_warmup : int, default=0
        Sweeps discarded after stochtree's own grow-from-root warm start.
    n_draws : int, default=500
    n_jobs : int, optional
        Threads; one by default, and −1 for all.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    model_ : stochtree.BARTModel
        Fitted to standardised y.
    """

    n_trees: int = 200
    n_variance_trees: int = 0
    n_warmup: int = 0
    n_draws: int = 500
    n_jobs: int | None = None
    random_state: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_trees": [Interval(Integral, 1, None, closed="left")],
        "n_variance_trees": [Interval(Integral, 0, None, closed="left")],
        "n_warmup": [Interval(Integral, 0, None, closed="left")],
        "n_draws": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
    }

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior. X may hold NaN, strings and categories; y may not be censored."""
        self._validate_params()
        model = _new_model()
        values, upper = response_intervals(y)
        if not np.array_equal(values, upper):
            raise ValueError("BARTRegressor cannot take censored responses.")
        columns, names = read_columns(X)
        if values.shape not in [(len(columns[0]),), (len(columns[0]), 1)]:
            raise ValueError(f"X has {len(columns[0])} rows, but y has shape {values.shape}.")
        if np.ptp(values) == 0:
            raise ValueError("BARTRegressor needs y to vary.")
        table = learn_table(
            columns,
            names or [f"x{j}" for j in range(len(columns))],
            categorical=np.zeros(len(columns), dtype=bool),
            from_dtype=True,
            standardize=False,
        )
        encoded = encode_table(table, columns)
        missing = np.isnan(encoded)
        encoding = {
            "table": table,
            "named": names is not None,
            "medians": np.nanmedian(np.where(missing.all(axis=0), 0, encoded), axis=0),
            "flagged": missing.any(axis=0),
            "location": values.mean(),
            "scale": values.std(),
        }
        model.sample(
            _complete(encoding, encoded),
            (values.ravel() - encoding["location"]) / encoding["scale"],
            num_burnin=self.n_warmup,
            num_mcmc=self.n_draws,
            general_params={
                "random_seed": int(np.random.default_rng(self.random_state).integers(2**31)),
                "num_threads": effective_n_jobs(self.n_jobs or 1),
                "sample_sigma2_global": self.n_variance_trees == 0,
            },
            mean_forest_params={"num_trees": self.n_trees},
            variance_forest_params={"num_trees": self.n_variance_trees},
        )
        self.model_, self._encoding, self.n_features_in_ = model, encoding, len(columns)
        self.response_name_ = response_name(y)
        self.y_grid_ = np.linspace(values.min() - values.std(), values.max() + values.std(), 200)
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def predict_distribution(self, X: Any) -> Distribution:
        """The average over posterior draws of each row's normal distribution."""
        check_is_fitted(self, "model_")
        encoding, model = self._encoding, self.model_
        columns, names = read_columns(X)
        check_columns(encoding["table"], encoding["named"], names, len(columns), "BARTRegressor")
        frame = _complete(encoding, encode_table(encoding["table"], columns))
        if model.include_variance_forest:
            both = model.predict(frame, terms=["y_hat", "variance_forest"])
            mean, variance = both["y_hat"], both["variance_forest_predictions"]
        else:
            mean, variance = model.predict(frame, terms="y_hat"), model.global_var_samples
        return Distribution.from_normal_draws(
            encoding["location"] + encoding["scale"] * mean.reshape(len(frame), -1),
            encoding["scale"] * np.sqrt(variance),
        )

    def __getstate__(self) -> Plain:
        state = super().__getstate__()
        if "model_" in state:  # it holds C++ objects
            state["model_"] = self.model_.to_json()
        return state

    def __setstate__(self, state: Plain) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self.model_ = _new_model()
            self.model_.from_json(state["model_"])


def _new_model() -> Any:
    try:
        from stochtree import BARTModel
    except ImportError as error:
        raise ImportError('BARTRegressor needs stochtree: pip install "bnpreg[bench]"') from error
    return BARTModel()


def _complete(encoding: Plain, encoded: Floats) -> Any:
    """A dataframe with no missing cell."""
    import pandas as pd

    columns = {}
    for j, levels in enumerate(encoding["table"]["levels"]):
        values, missing = encoded[:, j], np.isnan(encoded[:, j])
        if levels is not None:
            codes = np.where(missing, len(levels), values).astype(int)
            columns[f"x{j}"] = pd.Categorical(codes, categories=range(len(levels) + 1))
            continue
        columns[f"x{j}"] = np.where(missing, encoding["medians"][j], values)
        if encoding["flagged"][j]:
            columns[f"missing{j}"] = missing.astype(float)
    if len(columns) == 1:  # stochtree cannot save such a model, and a copy changes no tree's odds
        columns["copy"] = columns["x0"]
    return pd.DataFrame(columns)
