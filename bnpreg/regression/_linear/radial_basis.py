"""Finite bases for smooth functions: natural cubic splines and Gaussian processes.

A basis is plain data. It reads some `columns` of standardised coordinates and gives
`kernel(distance to each knot) @ projection`. With independent N(0, 1) coefficients, its
functions have a variance of about 1 over the training rows.
"""

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from bnpreg._typing import Bools, Floats, Ints, Plain

MAX_ROWS = 4000  # that place the knots
MIN_DISTINCT = 4  # values that a column needs for a curve of its own
CURVE_SIZE, SURFACE_SIZE, SURFACE_KNOTS = 4, 12, 40
MAX_CURVED_COLUMNS = 200


def learn_bases(kind: str, Z: Floats, numeric: Bools, *, interactions: bool = True) -> list[Plain]:
    """Bases that add to the linear terms in Z: none for "linear", else a curve per column.

    Only `numeric` columns are curved, since an indicator has many values too once its gaps are
    filled. With `interactions`, "gp" ends with a surface over all columns.
    """
    if kind == "linear":
        return []
    if len(Z) > MAX_ROWS:
        Z = Z[np.random.default_rng(0).choice(len(Z), MAX_ROWS, replace=False)]
    curved = [
        j for j in np.flatnonzero(numeric).tolist() if len(np.unique(Z[:, j])) >= MIN_DISTINCT
    ]
    if len(curved) > MAX_CURVED_COLUMNS:
        raise ValueError(
            f"{kind!r} takes at most {MAX_CURVED_COLUMNS} continuous columns, but X has "
            f"{len(curved)}. Select columns or use 'linear'."
        )
    if kind == "spline":
        return [_spline(Z, j) for j in curved]
    bases = [_process(Z, np.array([j]), _quantiles(Z[:, j], 12), CURVE_SIZE) for j in curved]
    if interactions and curved and Z.shape[1] > 1:
        knots = kmeans_plusplus(Z, min(SURFACE_KNOTS, len(Z)), random_state=0)[0]
        bases.append(_process(Z, np.arange(Z.shape[1]), knots, SURFACE_SIZE))
    return bases


def evaluate_basis(basis: Plain, Z: Floats) -> Floats:
    """The basis functions at coordinates of shape (rows, columns)."""
    Z = Z[:, basis["columns"]]
    if basis["kernel"] == "cubic":
        # Beyond the knots the cubes cancel exactly, which far away they would not in floats.
        inside = Z.clip(basis["knots"][0], basis["knots"][-1])
        gaps = inside - basis["knots"].T
        kernel = np.abs(gaps) * gaps * (gaps + 3 * (Z - inside))
        return kernel @ basis["projection"] - basis["line"][0] - Z * basis["line"][1]
    return _bell(Z, basis["knots"]) @ basis["projection"]


def basis_sources(bases: list[Plain], source: Ints, joint: int) -> Ints:
    """The `source` of the coordinate behind each function, or `joint` if it has several."""
    owners = [
        source[basis["columns"][0]] if len(basis["columns"]) == 1 else joint for basis in bases
    ]
    return np.repeat(np.array(owners, np.intp), [basis["projection"].shape[1] for basis in bases])


def _quantiles(values: Floats, count: int) -> Floats:
    return np.quantile(np.unique(values), np.linspace(0, 1, count))[:, None]


def _bell(Z: Floats, knots: Floats) -> Floats:
    """The squared exponential, whose length scale is the root of the number of columns."""
    return np.exp(cdist(Z, knots, "sqeuclidean") / (-2 * Z.shape[1]))


def _spline(Z: Floats, j: int) -> Plain:
    """What natural cubic splines add to a line, smoothest first."""
    knots = _quantiles(Z[:, j], min(CURVE_SIZE + 2, len(np.unique(Z[:, j]))))
    natural = null_space(np.c_[np.ones(len(knots)), knots].T)
    roughness, axes = np.linalg.eigh(natural.T @ np.abs(knots - knots.T) ** 3 @ natural)
    projection = natural @ axes / np.sqrt(roughness.clip(1e-10 * roughness.max()))
    basis: Plain = {"kernel": "cubic", "columns": np.array([j]), "knots": knots}
    values = evaluate_basis(basis | {"projection": projection, "line": np.zeros(2)}, Z)
    straight = np.c_[np.ones(len(Z)), Z[:, j]]
    line = np.linalg.lstsq(straight, values)[0]
    _, sizes, axes = np.linalg.svd(values - straight @ line, full_matrices=False)
    # The usual penalty leaves little but the first bend; its square root lets the others in.
    rotation = axes.T * np.sqrt(len(Z) / (sizes.clip(1e-8 * sizes[0]) * sizes.sum()))
    return basis | {"projection": projection @ rotation, "line": line @ rotation}


def _process(Z: Floats, columns: Ints, knots: Floats, size: int) -> Plain:
    """The leading principal components of the process given its values at the knots."""
    variances, axes = np.linalg.eigh(_bell(knots, knots))
    kept = variances > 1e-8
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    rotation = np.linalg.svd(_bell(Z[:, columns], knots) @ whitening, full_matrices=False)[2]
    # The first is nearly constant, so it does not count.
    projection = whitening @ rotation[: size + 1].T
    return {"kernel": "bell", "columns": columns, "knots": knots, "projection": projection}
