"""Encoding a table's columns as one float matrix, by rules learned from the training rows.

The rules are plain data: a dict with each column's `names` and `levels` (None if numeric), and
arrays that give its `location`, `scale`, `fences` and the `usual` range of its values.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bnpreg._inputs.columns import (
    LARGEST_VALUE,
    Column,
    Labels,
    Level,
    as_labels,
    as_numbers,
    dates_error,
    spells_number,
)
from bnpreg._inputs.notices import warn
from bnpreg._inputs.scaling import compress, fences, tame_moments
from bnpreg._typing import Bools, Floats, Plain

MAX_LEVELS = 50_000
MAX_DATE_LEVELS = 12  # a few dates, such as the waves of a survey, are a fair category
DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d|\d\d?([-/.])\d\d?\2\d{4}")
FENCE_SPANS = 2.0


class ExtrapolationWarning(UserWarning):
    """A value to predict from lies far outside the range seen in training."""


def select_columns(selection: Any, names: list[str], parameter: str) -> Bools:
    """A mask of the columns given by names, positions or a mask."""
    items = list(selection)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise ValueError(f"{parameter} has {len(items)} flags for {len(names)} columns.")
        return np.array(items)
    mask = np.zeros(len(names), dtype=bool)
    for item in items:
        if isinstance(item, str) and item in names:
            mask[names.index(item)] = True
        elif isinstance(item, int | np.integer) and -len(names) <= item < len(names):
            mask[item] = True
        else:
            raise ValueError(f"{parameter} refers to {item!r}, which is not a column of X.")
    return mask


def learn_table(
    columns: Sequence[Column],
    names: list[str],
    *,
    categorical: Bools,
    from_dtype: bool,
    standardize: bool,
) -> Plain:
    """Learn the rules. Text is always categorical; a category dtype is if `from_dtype`."""
    p = len(columns)
    table: Plain = {
        "names": names,
        "levels": [None] * p,
        "location": np.zeros(p),
        "scale": np.ones(p),
        "fences": np.repeat([[-np.inf], [np.inf]], p, axis=1),
        "usual": np.repeat([[-np.inf], [np.inf]], p, axis=1),
        "constants": {},
    }
    for j, (column, name) in enumerate(zip(columns, names, strict=True)):
        if categorical[j] or _is_categorical(column, name, from_dtype):
            table["levels"][j] = sorted_levels(as_labels(column, name), name) or None
            if table["levels"][j] is None:
                table["constants"][j] = np.nan
        else:
            _learn_numeric(table, j, _finite_numbers(column, name), standardize)
    return table


def encode_table(table: Plain, columns: Sequence[Column]) -> Floats:
    """The (n, p) matrix of scaled numbers and level codes, with NaN where missing."""
    X = np.empty((len(columns[0]), len(columns)))
    for j, (column, name) in enumerate(zip(columns, table["names"], strict=True)):
        if table["levels"][j] is not None:
            X[:, j] = _codes(as_labels(column, name), table["levels"][j])
        elif np.isnan(table["constants"].get(j, 0.0)):
            X[:, j] = np.nan
        else:
            X[:, j] = _finite_numbers(column, name)
    _warn_if_far(table, X)
    low, high = table["fences"]
    rows, wild = np.nonzero((low > X) | (high < X))
    X[rows, wild] = compress(X[rows, wild], low[wild], high[wild])
    for j, constant in table["constants"].items():
        X[~np.isnan(X[:, j]), j] = constant
    X -= table["location"]
    X /= table["scale"]
    return X


def check_columns(table: Plain, named: bool, names: list[str] | None, p: int, owner: str) -> None:
    """Refuse a table whose columns are not those of training, in scikit-learn's words."""
    fitted = table["names"]
    if named and names is not None and names != fitted:
        message = "The feature names should match those that were passed during fit.\n"
        for title, odd in [
            ("unseen at fit time", sorted(set(names) - set(fitted))),
            ("seen at fit time, yet now missing", sorted(set(fitted) - set(names))),
        ]:
            if odd:
                shown = odd if len(odd) <= 5 else [*odd[:5], "..."]
                message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
        if set(names) == set(fitted):
            message += "Feature names must be in the same order as they were in fit.\n"
        elif set(names) < set(fitted):
            message += "To predict without a column, keep it and fill it with NaN.\n"
        raise ValueError(message)
    if p != len(fitted):
        raise ValueError(
            f"X has {p} features, but {owner} is expecting {len(fitted)} features as input."
        )


def _is_categorical(column: Column, name: str, from_dtype: bool) -> bool:
    if not isinstance(column, Labels):
        return False
    if column.declared and from_dtype:
        return True
    values = [value for value in column.values if value is not None]
    text = [value for value in values if isinstance(value, str)]
    if not text:
        return False
    if len(text) > MAX_DATE_LEVELS and all(map(DATE.match, text)):
        raise dates_error(name)
    remedy = "or list it in categorical_features if each value is a category"
    numbers = sum(map(spells_number, values))
    if len(text) < len(values) or (numbers > 20 and numbers > 0.8 * len(values)):
        example = next((value for value in text if not spells_number(value)), text[0])
        raise ValueError(
            f"Column {name!r} looks numeric but holds text, such as {example[:40]!r}. Convert it "
            f"to numbers, with NaN where missing, {remedy}."
        )
    n_present = np.array([value is not None for value in column.values])[column.codes].sum()
    if len(values) > max(50, 0.9 * n_present):
        raise ValueError(
            f"Column {name!r} looks like free text or an identifier: {len(values)} of its "
            f"{n_present} values are distinct. Drop it, turn it into numbers, {remedy}."
        )
    return True


def sorted_levels(labels: Labels, name: str) -> list[Level]:
    """The levels in an order that depends on neither the dtype nor the order of the rows."""
    levels = {value for value in labels.values if value is not None}
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels)} levels, and the limit is {MAX_LEVELS}. "
            "Merge its rare levels, or drop it."
        )

    def position(level: Level) -> tuple[float, str]:
        number = float(level) if spells_number(level) else np.nan
        return np.inf if np.isnan(number) else number, str(level)

    return sorted(levels, key=position)


def _codes(labels: Labels, levels: list[Level]) -> Floats:
    """Codes of the levels, NaN if unseen. The level 1 is also written "1", as files give it."""
    known = {str(level): code for code, level in enumerate(levels)}
    codes = np.array([np.nan if v is None else known.get(str(v), np.nan) for v in labels.values])
    unseen = [k for k in np.flatnonzero(np.isnan(codes)) if labels.values[k] is not None]
    if unseen:
        numbers = [_as_number(level) for level in levels]
        counts = Counter(numbers)
        alike = {n: code for code, n in enumerate(numbers) if n is not None and counts[n] == 1}
        codes[unseen] = [alike.get(_as_number(labels.values[k]), np.nan) for k in unseen]
    return codes[labels.codes]


def _as_number(level: Any) -> Any:
    """What "1.0" and 1 have in common, or 0.1 in single and double precision; else None."""
    if not spells_number(level) or not abs(number := float(level)) < 2**53:
        return None
    return number if number.is_integer() else float(np.float32(number))


def _finite_numbers(column: Column, name: str) -> Floats:
    values = as_numbers(column, name)
    if (np.abs(values) > LARGEST_VALUE).any():
        raise ValueError(
            f"Column {name!r} of X contains infinity or a value beyond {LARGEST_VALUE:g}. "
            "Use NaN for a value that is unknown."
        )
    return values


def _learn_numeric(table: Plain, j: int, values: Floats, standardize: bool) -> None:
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) == 0 or ordered[0] == ordered[-1]:
        # Training says nothing about other values of this column, so they change nothing.
        if standardize:
            table["constants"][j] = 0.0 if len(ordered) else np.nan
        return
    margin = FENCE_SPANS * (ordered[-1] - ordered[0])
    usual = ordered[0] - margin, ordered[-1] + margin
    table["usual"][:, j] = usual
    if standardize:
        low, high = fences(ordered, FENCE_SPANS)
        table["fences"][:, j] = max(low, usual[0]), min(high, usual[1])
        table["location"][j], table["scale"][j] = tame_moments(ordered, low, high)


def _warn_if_far(table: Plain, X: Floats) -> None:
    far = (table["usual"][0] > X) | (table["usual"][1] < X)
    for j in np.flatnonzero(far.any(axis=0)):
        values = X[far[:, j], j]
        warn(
            f"Column {table['names'][j]!r} has {len(values)} value(s) far outside its training "
            f"range, such as {values[0]:g}. If that is a code for a missing value, use NaN.",
            ExtrapolationWarning,
        )
