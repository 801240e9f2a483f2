"""Reading prior parameters that may be "auto", a number or an array."""

from dataclasses import fields
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from bnpreg._typing import Floats

AUTO = StrOptions({"auto"})
POSITIVE = Interval(Real, 0, None, closed="neither")


def mass_constraints(*names: str) -> dict[str, Any]:
    """The constraints of masses that are either given or learned, and of their priors."""
    priors = {f"{name}_prior": [AUTO, "array-like"] for name in names}
    return {name: [POSITIVE, None] for name in names} | priors


CONCENTRATION_CONSTRAINTS = mass_constraints("concentration")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def is_changed(model: Any, name: str) -> bool:
    """Whether a parameter, which may be an array, differs from its default."""
    value, default = (np.array(getattr(owner, name), object) for owner in (model, type(model)))
    return bool(value.tolist() != default.tolist())


def refuse_changed(model: Any, priors: Any, condition: str) -> None:
    """Raise if `model` sets a field of the dataclass `priors`, which it would ignore."""
    for prior in fields(priors):
        if is_changed(model, prior.name):
            raise ValueError(f"{prior.name} applies only with {condition}.")


def prior_vector(model: Any, name: str, auto: Floats, *, positive: bool = True) -> Floats:
    """A parameter that is "auto", one number for all entries of `auto`, or one for each."""
    value = getattr(model, name)
    if is_auto(value):
        return auto
    try:
        vector = np.broadcast_to(np.asarray(value, np.float64), auto.shape).copy()
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold {len(auto)} numbers; got {value!r}.") from None
    if not np.isfinite(vector).all() or (positive and vector.min() <= 0):
        raise ValueError(f"{name} must be finite{' and positive' * positive}; got {value!r}.")
    return vector


def prior_matrix(model: Any, name: str, auto: Floats) -> Floats:
    """A positive definite matrix, given whole or as `prior_vector` reads its diagonal."""
    value = getattr(model, name)
    if np.ndim(np.asarray(value, dtype=object)) < 2:
        return np.diag(prior_vector(model, name, auto))
    matrix = np.array(value, np.float64)
    if not (
        matrix.shape == (len(auto), len(auto))
        and np.isfinite(matrix).all()
        and np.allclose(matrix, matrix.T, atol=0)
        and np.linalg.eigvalsh(matrix)[0] > 0
    ):
        raise ValueError(f"{name} must be a positive definite matrix with {len(auto)} rows.")
    return matrix


def fixed_or_gamma(
    model: Any, name: str, auto: tuple[float, float]
) -> tuple[float | None, tuple[float, float]]:
    """A parameter that is learned if None, and the shape and rate that `<name>_prior` gives."""
    value, prior = getattr(model, name), f"{name}_prior"
    if value is not None and not is_auto(getattr(model, prior)):
        raise ValueError(f"{prior} does not apply when {name} is given.")
    shape, rate = prior_vector(model, prior, np.array(auto, np.float64)).tolist()
    return value, (shape, rate)


def read_masses(model: Any, **auto: tuple[float, float]) -> dict[str, Any]:
    """`fixed_or_gamma` for several parameters, under the names of each and of its prior."""
    masses: dict[str, Any] = {}
    for name, prior in auto.items():
        masses[name], masses[f"{name}_prior"] = fixed_or_gamma(model, name, prior)
    return masses


def wishart_df(model: Any, name: str, d: int) -> float | None:
    """Degrees of freedom for a d × d matrix; "auto" is the fewest whole ones with a mean."""
    df = d + 2.0 if is_auto(getattr(model, name)) else getattr(model, name)
    if df is not None and df < d:
        raise ValueError(f"{name} must be at least {d}, the size of its matrix; got {df!r}.")
    return df
