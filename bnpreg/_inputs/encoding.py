"""From the arguments of `fit` to `Training`, and from new tables to encoded rows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from bnpreg._inputs.columns import read_columns
from bnpreg._inputs.intervals import response_intervals
from bnpreg._inputs.response import encode_response, learn_response
from bnpreg._inputs.table import check_columns, encode_table, learn_table, select_columns
from bnpreg._inputs.training import Training
from bnpreg._inputs.weights import read_weights
from bnpreg._typing import Floats, Plain


def encode_training(
    X: Any, y: Any, sample_weight: Any, parameters: Plain, groups: Sequence[str | int]
) -> tuple[Plain, Training, Floats]:
    """Learn the encoding; return it, the rows of positive weight encoded, and all weights.

    `groups` are columns that the model itself needs as categories.
    """
    lower, upper = response_intervals(y)
    columns, given_names = read_columns(X)
    n, p = len(columns[0]), len(columns)
    lower, upper = column_or_1d(lower, warn=True), upper.ravel()
    if len(lower) != n:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n} and {len(lower)}.")
    weights = read_weights(sample_weight, n)
    present = np.flatnonzero(weights)
    if len(present) < n:
        columns = [column[present] for column in columns]
        lower, upper = lower[present], upper[present]
    # The rules are learned from repeated rows, so that weights and repeats mean the same.
    counts = np.maximum(weights[present].round(), 1).astype(np.intp)
    rows = np.repeat(np.arange(len(present)), counts)

    names = given_names or [f"x{j}" for j in range(p)]
    listed = parameters["categorical_features"]
    from_dtype = isinstance(listed, str)
    categorical = select_columns(groups, names, "The model")
    if not from_dtype and listed is not None:
        categorical |= select_columns(listed, names, "categorical_features")
    table = learn_table(
        columns if len(rows) == len(present) else [column[rows] for column in columns],
        names,
        categorical=categorical,
        from_dtype=from_dtype,
        standardize=parameters["standardize"],
    )
    encoded = encode_table(table, columns)
    response = learn_response(lower[rows], upper[rows], standardize=parameters["standardize"])
    lower, upper, start = encode_response(response, lower, upper)
    data = Training(
        X=encoded,
        n_levels=np.array([len(levels or ()) for levels in table["levels"]], dtype=np.intp),
        names=names,
        lower=lower,
        upper=upper,
        y=start,
        levels=table["levels"],
        X_location=table["location"],
        X_scale=table["scale"],
    )
    return {"named": given_names is not None, "table": table, "response": response}, data, weights


def encode_rows(encoding: Plain, X: Any, owner: str) -> Floats:
    """Encode a table to predict from; `owner` names the estimator in messages."""
    columns, names = read_columns(X)
    check_columns(encoding["table"], encoding["named"], names, len(columns), owner)
    if encoding["named"] and names is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=4)
    elif names is not None and not encoding["named"]:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=4)
    return encode_table(encoding["table"], columns)
