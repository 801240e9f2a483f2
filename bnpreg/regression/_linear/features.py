"""The design matrix of linear atoms: an intercept, numeric columns and indicators of levels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnpreg._inputs import Training
from bnpreg._samplers.missing import Gaps
from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._linear.radial_basis import basis_sources, evaluate_basis, learn_bases
from bnpreg.regression._working_model import fill, fit_working_model, gaps

MAX_FEATURES = 1200  # an atom costs the cube of its length in every sweep
MAX_SMOOTH = 400


@dataclass(frozen=True)
class Features:
    """Rows as linear atoms see them."""

    values: Floats
    """(n, d), the intercept first. Missing cells hold their conditional means."""

    gaps: Gaps | None = None
    """The spread of the missing cells. Columns appended to `values` count as observed."""

    smooth: range = range(0)
    """The columns that are the basis of a Gaussian process."""


def learn_encoding(
    data: Training, columns: Sequence[int] | None = None, atoms: str = "linear"
) -> Plain:
    """Fix how `columns` of X become features: all by default, and none for constant atoms.

    The result's "source" gives the column behind each feature, and -1 for the intercept.
    If `atoms` is "gp", a basis follows the linear features; the source of its functions of all
    columns is the number of columns. Where a cell is missing, so are the functions of it, and
    the working model covers them too.
    """
    chosen = np.arange(data.X.shape[1]) if columns is None else np.array(columns, np.intp)
    widths = np.where(data.n_levels[chosen] > 2, data.n_levels[chosen], 1)
    if widths.sum() > MAX_FEATURES:
        raise ValueError(
            f"Linear atoms take at most {MAX_FEATURES} numeric columns and category levels in "
            f"all, but X has {widths.sum()}. Select columns or merge levels."
        )
    encoding: Plain = {
        "n_levels": data.n_levels,
        "source": np.append(-1, np.repeat(chosen, widths)),
    }
    encoding["working_model"] = fit_working_model(expand(encoding, data.X))
    if atoms == "gp":
        smooth = learn_smooth(encoding, features(encoding, data.X).values)
        owners = basis_sources(smooth["bases"], encoding["source"][1:], len(data.names))
        encoding |= {"smooth": smooth, "source": np.append(encoding["source"], owners)}
        encoding["working_model"] = fit_working_model(expand(encoding, data.X))
    return encoding


def features(encoding: Plain, X: Floats) -> Features:
    """The features of encoded rows."""
    A = expand(encoding, X)
    smooth = range(len(_linear_source(encoding)), A.shape[1])
    if not np.isnan(A).any():
        return Features(A, None, smooth)
    return Features(fill(encoding["working_model"], A), gaps(encoding["working_model"], A), smooth)


def feature_names(encoding: Plain, data: Training) -> list[str]:
    """A name for each feature, such as "age" or "site=north"."""
    names = ["intercept"]
    for j in dict.fromkeys(_linear_source(encoding)[1:].tolist()):
        levels = data.levels[j] if data.n_levels[j] > 1 else None
        shown = levels[len(levels) == 2 :] if levels else ()
        names += [f"{data.names[j]}={level}" for level in shown] or [data.names[j]]
    owners = [*data.names, "all"]
    return names + [f"gp{i}({owners[j]})" for i, j in enumerate(encoding["source"][len(names) :])]


def learn_smooth(encoding: Plain, values: Floats) -> Plain:
    """Fix the basis that makes linear atoms Gaussian processes, given their linear features."""
    location, scale = values[:, 1:].mean(axis=0), values[:, 1:].std(axis=0)
    scale[scale <= 1e-12 * np.abs(location)] = 1
    numeric = encoding["n_levels"][encoding["source"][1 : values.shape[1]]] == 0
    bases = learn_bases("gp", (values[:, 1:] - location) / scale, numeric)
    if values.shape[1] + sum(basis["projection"].shape[1] for basis in bases) > MAX_SMOOTH:
        raise ValueError(
            f"atoms='gp' takes at most {MAX_SMOOTH} terms, six for each continuous column, but "
            "X needs more. Select columns or use atoms='linear'."
        )
    return {"location": location, "scale": scale, "bases": bases}


def add_smooth(smooth: Plain | None, linear: Features) -> Features:
    """Append the basis from `learn_smooth`, if there is one."""
    if smooth is None:
        return linear
    Z = (linear.values[:, 1:] - smooth["location"]) / smooth["scale"]
    values = np.hstack([linear.values, *(evaluate_basis(basis, Z) for basis in smooth["bases"])])
    return replace(linear, values=values, smooth=range(linear.values.shape[1], values.shape[1]))


def expand(encoding: Plain, X: Floats) -> Floats:
    """The features of encoded rows, with NaN where a cell is missing."""
    source, n_levels = _linear_source(encoding), encoding["n_levels"]
    A = np.asarray(X.take(source, axis=1))
    A[:, 0] = 1
    for j in np.intersect1d(source, np.flatnonzero(n_levels > 1)):
        start = np.argmax(source == j)
        if n_levels[j] == 2:
            A[:, start] -= 0.5  # so that neither level is the baseline
        else:
            indicators = X[:, [j]] == np.arange(n_levels[j])
            A[:, start : start + n_levels[j]] = np.where(np.isnan(X[:, [j]]), np.nan, indicators)
    return add_smooth(encoding.get("smooth"), Features(A)).values


def _linear_source(encoding: Plain) -> Ints:
    return encoding["source"][
        : 1 + len(encoding["smooth"]["scale"]) if "smooth" in encoding else None
    ]
