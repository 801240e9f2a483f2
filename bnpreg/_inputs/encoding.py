"""From the arguments of `fit` to `Training`, and from new tables to encoded rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from bnpreg._inputs.columns import Column, as_labels, read_columns
from bnpreg._inputs.doubly_censored import log_intervals, read_times
from bnpreg._inputs.intervals import is_survival, response_intervals, response_name
from bnpreg._inputs.many_levels import MAX_PLAIN_LEVELS, level_scores
from bnpreg._inputs.notices import warn
from bnpreg._inputs.response import UNBOUNDED, encode_response, learn_response, read_bounds
from bnpreg._inputs.table import check_columns, encode_table, learn_table, select_columns
from bnpreg._inputs.training import Training
from bnpreg._inputs.vector_response import encode_vectors, learn_vectors
from bnpreg._inputs.weights import read_weights
from bnpreg._typing import Bools, Floats, Ints, Plain


def encode_training(
    X: Any,
    y: Any,
    sample_weight: Any,
    parameters: Plain,
    *,
    groups: Sequence[str | int] = (),
    vectors: bool = False,
    straight: bool = True,
) -> tuple[Plain, Training, Floats]:
    """Learn the encoding; return it, the rows of positive weight encoded, and all weights.

    `groups` are columns that the model needs as categories; `vectors` allows a 2-D `y`;
    `straight` says that its components are linear in X as it is given.
    """
    times = read_times(y)
    if times is not None and not vectors:
        raise ValueError(
            "A doubly censored y needs LDDPRegressor, or ConditionalDensityRegressor with "
            'likelihood="joint".'
        )
    lower, upper = response_intervals(y) if times is None else log_intervals(times)
    columns, given_names = read_columns(X)
    n = len(columns[0])
    if not (vectors and lower.ndim == 2 and lower.shape[1] > 1):
        lower, upper = _one_column(lower), upper.ravel()
    if len(lower) != n:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n} and {len(lower)}.")
    weights = read_weights(sample_weight, n)
    present = np.flatnonzero(weights)
    if len(present) < n:
        columns = [column[present] for column in columns]
        lower, upper = lower[present], upper[present]
    # The rules are learned from repeated rows, so that weights and repeats mean the same.
    counts = np.maximum(weights[present].round(), 1).astype(np.intp)
    rows = np.repeat(np.arange(len(present)), counts) if counts.max() > 1 else None

    names = given_names or [f"x{j}" for j in range(len(columns))]
    listed, standardize = parameters["categorical_features"], parameters["standardize"]
    from_dtype = isinstance(listed, str)
    is_group = select_columns(groups, names, "The model")
    chosen = () if from_dtype or listed is None else listed
    table = learn_table(
        columns if rows is None else [column[rows] for column in columns],
        names,
        categorical=is_group | select_columns(chosen, names, "categorical_features"),
        from_dtype=from_dtype,
        standardize=standardize,
    )
    data = replace(
        encode_covariates(table, columns),
        lower=lower,
        upper=upper,
        y=lower,
        times=None if times is None else times[present],
        censored_share=np.average(np.isinf(upper - lower), axis=0, weights=counts).mean(),
    )
    bounds = read_bounds(parameters["y_bounds"], lower, upper, positive=is_survival(y))
    response, data = _with_response(data, rows, bounds, parameters, straight)
    scored = (data.n_levels > MAX_PLAIN_LEVELS) & ~is_group & standardize & (lower.ndim == 1)
    scores, data = _with_level_scores(data, scored, weights[present])
    encoding = {
        "named": bool(given_names),
        "table": table,
        "scores": scores,
        "response": response,
        "response_name": response_name(y),
    }
    return encoding, data, weights


def encode_covariates(table: Plain, columns: Sequence[Column]) -> Training:
    """The training rows under the rules of `learn_table`, with responses of 0."""
    zeros = np.zeros(len(columns[0]))
    return Training(
        X=encode_table(table, columns),
        n_levels=np.array([len(levels or ()) for levels in table["levels"]], dtype=np.intp),
        names=table["names"],
        lower=zeros,
        upper=zeros,
        y=zeros,
        levels=table["levels"],
        X_location=table["location"],
        X_scale=table["scale"],
    )


def encode_rows(encoding: Plain, X: Any, owner: str, group: int | None = None) -> Floats:
    """Encode a table to predict from; `owner` names the estimator in messages.

    An unseen level counts as missing, but in column `group` it gets the first unused code.
    """
    columns, names = read_columns(X)
    if encoding["named"] and names is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warn(message)
    elif names is not None and not encoding["named"]:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warn(message)
    check_columns(encoding["table"], encoding["named"], names, len(columns), owner)
    encoded = encode_table(encoding["table"], columns)
    if group is not None:
        labels = as_labels(columns[group], encoding["table"]["names"][group])
        given = np.array([value is not None for value in labels.values])[labels.codes]
        encoded[given & np.isnan(encoded[:, group]), group] = len(
            encoding["table"]["levels"][group]
        )
    for j, scores in encoding["scores"].items():
        seen = ~np.isnan(encoded[:, j])
        encoded[seen, j] = scores[encoded[seen, j].astype(np.intp)]
    return encoded


def _one_column(y: Floats) -> Floats:
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def _with_response(
    data: Training,
    rows: Ints | None,
    bounds: tuple[float, float],
    parameters: Plain,
    straight: bool,
) -> tuple[Plain, Training]:
    """Learn the response's rules from these rows, and apply them to all."""
    sample = data if rows is None else data.take(rows)
    resolution, standardize = parameters["resolution"], parameters["standardize"]
    if data.lower.ndim == 2:
        if bounds != UNBOUNDED:
            raise ValueError("y_bounds does not apply when y has several columns.")
        rules = learn_vectors(sample, resolution=resolution, standardize=standardize)
        lower, upper, start = encode_vectors(rules, data.lower, data.upper)
        data = replace(data, y_location=rules["location"], y_scale=rules["scale"])
    else:
        rules = learn_response(
            sample,
            bounds=bounds,
            resolution=resolution,
            transform=parameters["y_transform"] == "auto",
            straight=straight,
            standardize=standardize,
        )
        lower, upper, start = encode_response(rules, data.lower, data.upper)
    return rules, replace(data, lower=lower, upper=upper, y=start)


def _with_level_scores(
    data: Training, scored: Bools, weights: Floats
) -> tuple[dict[int, Floats], Training]:
    """Turn the `scored` categorical columns into numeric ones."""
    scores, levels = {}, list(data.levels)
    for j in np.flatnonzero(scored).tolist():
        scores[j], data.X[:, j] = level_scores(data.X[:, j], data.n_levels[j], data.y, weights)
        levels[j] = None
    return scores, replace(data, n_levels=np.where(scored, 0, data.n_levels), levels=levels)
