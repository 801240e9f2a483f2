"""The joint model's components, conditioned on new rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bnpreg._samplers.experts.joint_normal import condition, in_lanes
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._joint.model import split_columns


def joint_predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
    atoms = Conditionals(design, draws)
    return partial(_components if atoms.y_mean.shape[1] == 1 else _vector_components, atoms)


class Conditionals:
    """The components of all draws, conditioned on whatever a row shows of x.

    Components of weight 0 are left out, so results have one axis for those that remain.
    """

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design = design
        size = draws["mean"].shape[2]
        used = draws["weights"][..., :size] > 0
        self.shape, self.used = (used.size // size, size), np.flatnonzero(used)
        self.sizes = used.sum(axis=2).ravel()
        mean, precision = draws["mean"][used], draws["precision"][used]
        self.y_mean = mean[:, len(design["numeric"]) :]
        self.mean, self.precision = in_lanes(mean), in_lanes(precision)
        self.log_peak = np.log(draws["weights"][..., :size][used])
        self.log_peak += np.linalg.slogdet(precision)[1] / 2
        self.log_peak -= precision.diagonal(axis1=1, axis2=2) @ design["atoms"]["nugget"] / 2
        # The last line is for missing cells.
        self.levels = np.pad(draws["level_log_probability"][used].T, [(0, 1), (0, 0)])

    def __call__(self, X: Floats) -> tuple[Floats, Floats]:
        """The log weights before y is integrated out, and the exponents that `condition` gives."""
        numeric, slots = split_columns(self.design, X)
        log_weights = sum((self.levels[column] for column in slots.T), start=self.log_peak)
        return log_weights, condition(numeric, self.mean, self.precision)[..., : len(self.used)]

    def spread(self, values: Floats, padding: float | Floats) -> Floats:
        """From (rows, used components, ...) to (rows, draws, components, ...)."""
        n, _, *rest = values.shape
        result = np.full((n, np.prod(self.shape), *rest), padding)
        result[:, self.used] = values
        return result.reshape(n, *self.shape, *rest)

    def weights(self, log_weights: Floats) -> Floats:
        """Weights that sum to 1 in each draw."""
        starts, sizes = self.sizes.cumsum() - self.sizes, self.sizes
        weights = np.exp(log_weights - np.maximum.reduceat(log_weights, starts, 1).repeat(sizes, 1))
        weights /= np.add.reduceat(weights, starts, 1).repeat(sizes, 1)
        return self.spread(weights, 0.0)


def _components(atoms: Conditionals, X: Floats) -> Components:
    log_weights, ((precision, _), (slope, constant)) = atoms(X)
    variance = 1 / precision
    shift = slope * variance
    log_weights = log_weights + (np.log(variance) + slope * shift - constant) / 2
    means, sds = atoms.y_mean[:, 0] - shift, np.sqrt(variance)
    return atoms.weights(log_weights), atoms.spread(means, 0.0), atoms.spread(sds, 1.0)


def _vector_components(atoms: Conditionals, X: Floats) -> Components:
    log_weights, exponents = atoms(X)
    exponents = np.moveaxis(exponents, (0, 1), (2, 3))
    slope, constant = exponents[..., -1, :-1], exponents[..., -1, -1]
    # Only missing cells make the precision of y differ between rows.
    precision = exponents[: len(X) if np.isnan(X).any() else 1, :, :-1, :-1]
    factor = np.linalg.cholesky(precision)
    root = np.linalg.inv(factor)
    covariance = root.mT @ root
    shift = np.einsum("nkij,nkj->nki", covariance, slope)
    log_weights = log_weights + (np.sum(slope * shift, axis=2) - constant) / 2
    log_weights -= np.log(factor.diagonal(axis1=2, axis2=3)).sum(axis=2)
    return (
        atoms.weights(log_weights),
        atoms.spread(atoms.y_mean - shift, 0.0),
        atoms.spread(covariance, np.eye(shift.shape[2])),
    )
