"""Reading the coordinates, readings and covariates of replicated fields."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series

from bnpreg._inputs.columns import as_numbers, read_columns, read_numbers
from bnpreg._inputs.encoding import encode_covariates, encode_rows
from bnpreg._inputs.response import WILD_SPANS
from bnpreg._inputs.scaling import compress, fences, tame_moments
from bnpreg._inputs.table import LARGEST_VALUE, learn_table
from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._linear.features import feature_names, features, learn_encoding
from bnpreg.spacetime._times import read_times

MAX_SITES = 2_000
MAX_AXES = 10
MAX_TERMS = 200
MAX_FEATURE_CELLS = 100_000_000


def read_coordinates(coordinates: Any) -> tuple[Floats, Plain]:
    """Points of shape (n, axes), and the "names" and "kinds" of the axes."""
    names = None
    if is_into_dataframe(coordinates):
        frame = nw.from_native(coordinates, eager_only=True)
        names = frame.columns if all(isinstance(name, str) for name in frame.columns) else None
        columns = [column.to_native() for column in frame.iter_columns()]
    elif is_into_series(coordinates) or np.ndim(coordinates) == 1:
        columns = [coordinates]
    else:
        array = np.asarray(coordinates, dtype=None if hasattr(coordinates, "dtype") else object)
        columns = list(array.T) if array.ndim == 2 else []
    if not 0 < len(columns) <= MAX_AXES or len(columns[0]) == 0:
        raise ValueError(
            f"coordinates must have a row for each point, and 1 to {MAX_AXES} columns."
        )
    axes, kinds = zip(*(read_times(column, "coordinates") for column in columns), strict=True)
    points = np.column_stack(axes)
    if not (np.abs(points) < LARGEST_VALUE).all():
        raise ValueError("coordinates has a missing or infinite value.")
    return points, {"names": names, "kinds": list(kinds)}


def check_axes(fitted: Plain, given: Plain) -> None:
    if len(given["kinds"]) != len(fitted["kinds"]):
        raise ValueError(
            f"coordinates must have {len(fitted['kinds'])} column(s), as in fit, but has "
            f"{len(given['kinds'])}. One point is a table of one row."
        )
    for key in "names", "kinds":
        if fitted[key] and given[key] and fitted[key] != given[key]:
            raise ValueError(f"coordinates had columns {fitted[key]} in fit, not {given[key]}.")


def read_fields(fields: Any, n_sites: int) -> Floats:
    """Readings of shape (replicates, sites), NaN where missing."""
    if n_sites > MAX_SITES:
        raise ValueError(f"There are {n_sites} sites, and the limit is {MAX_SITES}. Merge some.")
    if is_into_dataframe(fields):
        values = np.column_stack([as_numbers(c, "fields") for c in read_columns(fields)[0]])
    else:
        values = np.atleast_2d(read_numbers(fields, "fields"))
    if values.ndim != 2 or values.shape[1] != n_sites:
        raise ValueError(
            f"fields must have a row for each replicate and a column for each of the {n_sites} "
            f"sites, but has shape {values.shape}."
        )
    if (np.abs(values) > LARGEST_VALUE).any():
        raise ValueError("fields contains infinity. Use NaN for a reading that is missing.")
    if np.isnan(values).all():
        raise ValueError("fields has no readings.")
    return np.ascontiguousarray(values)


def standardized(values: Floats) -> tuple[Floats, float, float]:
    """The readings with wild ones pulled in, and the location and scale taken out of them."""
    ordered = np.sort(values[~np.isnan(values)])
    tame = np.array(fences(ordered, WILD_SPANS))
    location, scale = tame_moments(ordered, *tame)
    scale = scale or 1e-6 * (abs(location) or 1.0)
    if np.isfinite(tame).all():
        values = compress(values, *tame)
    return (values - location) / scale, location, scale


def read_replicates(replicate: Any, n_rows: int, n_replicates: int) -> Ints:
    """A training replicate for each row, or -1 for a new one."""
    if replicate is None:
        return np.full(n_rows, -1)
    values = read_numbers(replicate, "replicate")
    if values.shape not in [(), (n_rows,)]:
        raise ValueError(f"replicate must be one position, or one for each of {n_rows} points.")
    given = values[~np.isnan(values)]
    if ((given < -n_replicates) | (given >= n_replicates) | (given != given.round())).any():
        raise ValueError(f"replicate must hold positions among the {n_replicates} replicates.")
    positions = np.where(np.isnan(values), -1, values % n_replicates)
    return np.broadcast_to(positions, n_rows).astype(np.intp)


def learn_covariates(X: Any, shape: tuple[int, ...], standardize: bool) -> tuple[Plain, Floats]:
    """The rules for covariates, and features that broadcast to (replicates, sites, terms)."""
    if X is None:
        return {"table": None, "term_names": ["intercept"]}, np.ones((1, 1, 1))
    if is_into_dataframe(X) or np.ndim(X) != 3:
        columns, given = read_columns(X)
        layout = _layout(len(columns[0]), *shape)
    else:
        array = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
        layout = array.shape[:2]
        if layout[0] not in (1, shape[0]) or layout[1] not in (1, shape[1]):
            raise ValueError(f"X has shape {array.shape}, which does not match fields, {shape}.")
        columns, given = read_columns(array.reshape(-1, array.shape[2]))
    names = given or [f"x{j}" for j in range(len(columns))]
    table = learn_table(
        columns,
        names,
        categorical=np.zeros(len(names), bool),
        from_dtype=True,
        standardize=standardize,
    )
    data = encode_covariates(table, columns)
    encoding = learn_encoding(data)
    size = (*shape, len(encoding["source"]))
    if size[2] > MAX_TERMS or np.prod(size) > MAX_FEATURE_CELLS:
        raise ValueError(
            f"X may give at most {MAX_TERMS} terms, and replicates × sites × terms may be at "
            f"most {MAX_FEATURE_CELLS:,}; they are {size}."
        )
    rules = {"table": table, "named": bool(given), "scores": {}, "encoding": encoding}
    terms = features(encoding, data.X).values
    return rules | {"term_names": feature_names(encoding, data)}, terms.reshape(*layout, -1)


def read_terms(rules: Plain, X: Any, n_rows: int) -> Floats:
    """The features of each row to predict; a single row of X serves them all."""
    if (X is None) != (rules["table"] is None):
        raise ValueError("X must be given exactly if it was in fit. Use NaN for unknown values.")
    if X is None:
        return np.ones((n_rows, 1))
    encoded = encode_rows(rules, X, "SpatialDDP")
    if len(encoded) not in (1, n_rows):
        raise ValueError(f"X must have one row, or one for each of the {n_rows} points.")
    terms = features(rules["encoding"], encoded).values
    return np.broadcast_to(terms, (n_rows, terms.shape[1]))


def _layout(n_rows: int, n_replicates: int, n_sites: int) -> tuple[int, int]:
    layouts = {(n_replicates, n_sites), (n_replicates, 1), (1, n_sites)}
    fitting = [layout for layout in layouts if layout[0] * layout[1] == n_rows]
    if not fitting:
        raise ValueError(
            f"X must have a row for each replicate ({n_replicates}), site ({n_sites}) or reading "
            f"({n_replicates * n_sites}), but has {n_rows}."
        )
    if len(fitting) > 1:
        raise ValueError(
            "There are as many replicates as sites, so the rows of X could be either. Give a row "
            "for each reading, or an array of shape (replicates, 1, p) or (1, sites, p)."
        )
    return fitting[0]
