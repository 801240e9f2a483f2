"""scikit-learn's kernels as covariance matrices whose parameters are sampled."""

from copy import deepcopy
from functools import reduce

import numpy as np
from scipy.linalg import cho_solve, lapack
from sklearn.gaussian_process.kernels import Kernel

from bnpreg._typing import Floats, Ints

JITTER = 1e-8  # of the variance, which keeps smooth kernels positive definite
LOG_PARAMETER_SD = 1.5


def root(matrix: Floats) -> Floats:
    """The lower Cholesky factor; raises `LinAlgError` if there is none."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")
    return factor


def inverse_root(factor: Floats) -> Floats:
    return lapack.dtrtri(factor, lower=True)[0]


def log_determinant(factor: Floats) -> float:
    return 2 * np.log(factor.diagonal()).sum()


def draw_gaussian(precision: Floats, shift: Floats, rng: np.random.Generator) -> Floats:
    """A draw of N(precision⁻¹ shift, precision⁻¹)."""
    factor = root(precision)
    noisy = shift + factor @ rng.normal(size=len(shift))
    return cho_solve((factor, True), noisy, check_finite=False)


def distinct_rows(points: Floats) -> tuple[Floats, Ints]:
    distinct, inverse = np.unique(points, axis=0, return_inverse=True)
    return distinct, inverse.ravel()


class Covariance:
    """A kernel on fixed sites, as a function of the logarithms of its free parameters.

    Those are normal about the kernel's own values, within its bounds. A white-noise term of a
    `surface` belongs to a place, so readings there share it; otherwise it belongs to a reading.
    """

    def __init__(self, kernel: Kernel, sites: Floats, *, surface: bool) -> None:
        self.kernel, self.sites, self.surface = deepcopy(kernel), sites, surface
        self.centre, self.bounds = kernel.theta, kernel.bounds.reshape(-1, 2)
        self.places = self._places(sites)
        # Assigning to `theta` inspects signatures, which takes longer than a sweep.
        self.slots, start = [], 0
        for parameter in kernel.hyperparameters:
            if not parameter.fixed:
                *path, name = parameter.name.split("__")
                size = parameter.n_elements
                part = start if size == 1 else slice(start, start + size)
                self.slots.append((reduce(getattr, path, self.kernel), name, part))
                start += size
        self.recent: dict[bytes, Floats] = {}

    def log_prior(self, theta: Floats) -> float:
        """Up to a constant, within the bounds."""
        return -0.5 * np.sum(np.square((theta - self.centre) / LOG_PARAMETER_SD))

    def allows(self, theta: Floats) -> bool:
        return bool(((self.bounds[:, 0] <= theta) & (theta <= self.bounds[:, 1])).all())

    def matrix(self, theta: Floats) -> Floats:
        """Among the sites."""
        key = theta.tobytes()
        matrix = self.recent.pop(key) if key in self.recent else self._among(theta, *self.places)
        self.recent = dict([*self.recent.items()][-2:]) | {key: matrix}
        return matrix

    def among(self, theta: Floats, points: Floats) -> Floats:
        return self._among(theta, *self._places(points))

    def towards(self, theta: Floats, points: Floats, twins: Ints) -> tuple[Floats, Floats]:
        """The covariances of points with the sites, and their variances.

        `twins` gives the site at each point, or -1.
        """
        self._set(theta)
        cross, variances = self.kernel(points, self.sites), self.kernel.diag(points) * (1 + JITTER)
        if self.surface:
            cross[twins >= 0] = self.matrix(theta)[twins[twins >= 0]]
        return cross, variances

    def _places(self, points: Floats) -> tuple[Floats, Ints | None]:
        if self.surface and len((places := distinct_rows(points))[0]) < len(points):
            return places
        return points, None

    def _among(self, theta: Floats, points: Floats, inverse: Ints | None) -> Floats:
        self._set(theta)
        matrix = self.kernel(points)
        if inverse is not None:
            matrix = matrix[np.ix_(inverse, inverse)]
        matrix.flat[:: len(matrix) + 1] *= 1 + JITTER
        return np.ascontiguousarray(matrix, dtype=float)

    def _set(self, theta: Floats) -> None:
        values = np.exp(theta)
        for owner, name, part in self.slots:
            setattr(owner, name, values[part])
