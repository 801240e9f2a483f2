"""The law of the clusters' mean fields, with their surfaces and the common one integrated out.

With s_k² and n_k the clusters' variances and sizes, the means have covariance

    (diag(s²) + c 11ᵀ) ⊗ A + diag(s² / n) ⊗ Σ.

Diagonalising either the two matrices over sites or the two over clusters makes that tractable.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from bnpreg._typing import Floats
from bnpreg.spacetime._gaussian import log_density


class Axes:
    """Coordinates in which the noise's covariance is I and the surfaces' is diag(spectrum)."""

    def __init__(self, noise: Floats, surface: Floats) -> None:
        spectrum, self.basis, failed = lapack.dsygvd(surface, noise)
        if failed:
            raise np.linalg.LinAlgError("The two covariance matrices have no common axes.")
        self.spectrum, self.noise, self.surface = np.maximum(spectrum, 0), noise, surface

    def forward(self, fields: Floats) -> Floats:
        return (fields.reshape(-1, len(self.basis)) @ self.basis).reshape(fields.shape)

    def back(self, coordinates: Floats) -> Floats:
        return coordinates @ self.basis.T @ self.noise


class ClusterMeans:
    """The occupied clusters and the means of their fields. Log likelihoods omit constants."""

    def __init__(self, fields: Floats, labels: NDArray[np.intc], variance: Floats) -> None:
        counts = np.bincount(labels)
        self.slots = counts.nonzero()[0]
        self.inverse_sizes = 1 / counts[self.slots, None]
        self.variances = variance[self.slots, None]
        self.averaging = (labels == self.slots[:, None]) * self.inverse_sizes
        self.means = self.averaging @ fields

    def precisions(self, axes: Axes) -> Floats:
        """Those of the means about the common surface, of shape (cluster, axis)."""
        return 1 / (self.variances * (axes.spectrum + self.inverse_sizes))

    def log_likelihood(self, axes: Axes, ratio: float) -> float:
        """That of A, through its axes, and of c, the `ratio`."""
        z, precisions = self.means @ axes.basis, self.precisions(axes)
        weighted, prior = precisions * z, ratio * axes.spectrum
        pull, gain = weighted.sum(axis=0), 1 + prior * precisions.sum(axis=0)
        squares = np.vdot(weighted, z) - pull.dot(pull * prior / gain)
        return (np.log(precisions).sum() - np.log(gain).sum() - squares) / 2

    def surface_likelihood(self, noise: Floats, ratio: float) -> Callable[[Floats], float]:
        """The same as a function of A, at a Cholesky factor for each cluster and no axes."""
        variances = self.variances.ravel()
        mixing = Axes(np.diag(variances * self.inverse_sizes.ravel()), np.diag(variances) + ratio)
        parts = list(zip(mixing.spectrum, (mixing.basis.T @ self.means)[:, None], strict=True))
        return lambda surface: sum(log_density(z, gain * surface + noise) for gain, z in parts)
