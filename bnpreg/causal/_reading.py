"""Reading the covariates, the arms and the outcomes of a trial and its history."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnpreg._inputs import Training, response_intervals, select_columns
from bnpreg._inputs.columns import Column, Labels, read_columns, read_numbers
from bnpreg._inputs.encoding import encode_covariates
from bnpreg._inputs.intervals import is_survival
from bnpreg._inputs.table import learn_table
from bnpreg._typing import Bools, Floats, Plain

MIN_ARM, MAX_ROWS = 5, 200_000
N_GRID, MIN_VALUES = 100, 6


@dataclass(frozen=True)
class Log:
    """The map from times to the scale of the mixture."""

    def forward(self, y: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0))

    def inverse(self, z: Floats) -> Floats:
        return np.exp(z)

    def log_derivative(self, y: Floats) -> Floats:
        return np.where(y > 0, -self.forward(y), -np.inf)


def read_covariates(X: Any, categorical_features: Any) -> tuple[Plain, Training]:
    """The rules of the table, and the encoded rows with responses of 0."""
    columns, given_names = read_columns(X)
    if (n := len(columns[0])) > MAX_ROWS:
        raise ValueError(f"X has {n} rows, and the limit is {MAX_ROWS}. Sample the history.")
    names = given_names or [f"x{j}" for j in range(len(columns))]
    from_dtype = isinstance(categorical_features, str)
    listed = () if from_dtype or categorical_features is None else categorical_features
    # A normal kernel does not suit a flag, however it is coded.
    flags = [_n_values(column) == 2 for column in columns]
    categorical = select_columns(listed, names, "categorical_features") | flags
    table = learn_table(
        columns, names, categorical=categorical, from_dtype=from_dtype, standardize=True
    )
    return table | {"named": bool(given_names)}, encode_covariates(table, columns)


def _n_values(column: Column) -> int:
    if isinstance(column, Labels):
        return len(set(column.values) - {None})
    return len(np.unique(column[~np.isnan(column)]))


def fingerprint(data: Training) -> int:
    return zlib.crc32(np.nan_to_num(data.X, nan=np.inf).data)


def read_arms(treated: Any, n: int) -> Bools:
    if treated is None:
        raise ValueError("treated is required: fit(X, y, treated), or fit(X, treated=treated).")
    meaning = "treated must be True or 1 for a trial patient, and False or 0 for a historical one"
    try:
        values = read_numbers(treated, "treated")
    except ValueError:
        raise ValueError(f"{meaning}, but it holds text.") from None
    if values.shape not in [(n,), (n, 1)]:
        raise ValueError(f"treated has shape {values.shape}, but X has {n} rows.")
    if (odd := values[(values != 0) & (values != 1)]).size:
        raise ValueError(f"{meaning}, but it holds {odd[0]:g}.")
    n_trial = int(values.sum())
    if min(n_trial, n - n_trial) < MIN_ARM:
        raise ValueError(
            f"treated marks {n_trial} trial and {n - n_trial} historical patients, but each arm "
            f"needs at least {MIN_ARM}."
        )
    return values.ravel() == 1


def with_outcomes(data: Training, y: Any, transform: str | None) -> tuple[Plain, Training]:
    """The rules of the response, and the data with it standardised."""
    lower, upper = response_intervals(y)
    if lower.shape not in [(len(data.X),), (len(data.X), 1)]:
        raise ValueError(f"y has shape {lower.shape}, but X has {len(data.X)} rows.")
    lower, upper = lower.ravel(), upper.ravel()
    log = transform == "log" or (transform == "auto" and is_survival(y))
    if log:
        ends = np.r_[lower, upper]
        positive = ends[np.isfinite(ends) & (ends > 0)]
        if (upper < 0).any() or not positive.size:
            raise ValueError("y must be positive to be modelled on the log scale.")
        # An event at time 0 came before the first time that was recorded.
        upper = np.where(upper == 0, positive.min(), upper)
        lower, upper = Log().forward(lower), Log().forward(upper)
    start = np.where(np.isfinite(lower), lower, upper)
    known = np.isfinite(start)
    if not known.any() or np.ptp(start[known]) == 0:
        raise ValueError("y is the same for every patient, so there is no effect to estimate.")
    if (lower == upper).all() and len(np.unique(lower)) < MIN_VALUES:
        raise ValueError(
            f"y takes fewer than {MIN_VALUES} values, which normal outcome models do not suit. Use "
            "fit(X, treated=treated), and compare the trial with the history under weights_."
        )
    observed = Log().inverse(start[known]) if log else start[known]
    grid = np.linspace(observed.min(), np.quantile(observed, 0.99), N_GRID)
    location, scale = start[known].mean(), start[known].std()
    lower, upper, start = (np.array([lower, upper, start]) - location) / scale
    rules = {"log": log, "location": location, "scale": scale, "grid": grid}
    return rules, replace(data, lower=lower, upper=upper, y=np.where(known, start, 0))


def check_events(data: Training, treated: Bools) -> None:
    """Refuse an arm whose level only the prior would bound."""
    for arm, rows in [("trial", treated), ("historical", ~treated)]:
        if np.isinf(data.upper[rows]).all() or np.isinf(data.lower[rows]).all():
            raise ValueError(
                f"Every {arm} outcome in y is censored on the same side, so the data cannot "
                "bound the effect."
            )
