"""scikit-learn's kernels as covariance matrices whose parameters are sampled."""

from copy import deepcopy
from functools import reduce
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import (
    ConstantKernel,
    Kernel,
    Matern,
    Product,
    Sum,
    WhiteKernel,
)

from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._base.priors import is_auto
from bnpreg.spacetime._gaussian import root

JITTER = 1e-8  # of the variance, which keeps smooth kernels positive definite
LOG_PARAMETER_SD = 1.5


def default_kernels(sites: Floats) -> dict[str, Kernel]:
    """What "auto" means for each kernel, and the "white" noise that is always added."""
    # An axis along which the sites do not differ has nothing to set its own scale.
    spreads = np.where(np.ptp(sites, axis=0) > 0, sites.std(axis=0), 0)
    lengths = np.where(spreads > 0, spreads, spreads.max() or 1.0)
    length_bounds, bounds = np.outer(lengths, [1e-4, 1e3]), (1e-8, 1e4)
    smooth = ConstantKernel(0.3, bounds) * Matern(lengths, length_bounds, nu=1.5)
    smooth += ConstantKernel(0.05, bounds)
    return {
        "surface": smooth + WhiteKernel(0.01, bounds),
        "noise": smooth,
        "white": WhiteKernel(0.1, bounds),
        "choice": Matern(lengths, length_bounds, nu=0.5),
    }


def choose_kernels(given: Plain, sites: Floats) -> dict[str, Kernel]:
    """Copies of the user's kernels or else the defaults, checked on these sites."""
    auto = default_kernels(sites)
    kernels = {name: auto[name] if is_auto(kernel) else kernel for name, kernel in given.items()}
    noise = kernels["noise"]
    kernels["noise"] = auto["white"] if noise is None else noise + auto["white"]
    for name, kernel in kernels.items():
        try:
            kernel(sites[:1])  # scikit-learn checks its lengths against the axes
            root(Covariance(kernel, sites, surface=name != "noise").matrix(kernel.theta))
        except ValueError as error:
            parameter = "kernel" if name == "surface" else f"{name}_kernel"
            raise ValueError(f"{parameter} does not suit these sites: {error}") from None
    return {name: clone(kernel) for name, kernel in kernels.items()}


def evaluate(kernel: Any, points: Floats, others: Floats | None = None) -> Any:
    """`kernel(points, others)`, or a number that broadcasts to it.

    The parts of the default kernels are written out, since on a few dozen sites scikit-learn
    spends far longer checking its arguments than computing.
    """
    kind = type(kernel)
    if kind is Sum or kind is Product:
        first, second = evaluate(kernel.k1, points, others), evaluate(kernel.k2, points, others)
        return first + second if kind is Sum else first * second
    if kind is ConstantKernel:
        return kernel.constant_value
    if kind is WhiteKernel:
        return kernel.noise_level * np.eye(len(points)) if others is None else 0.0
    if kind is Matern and kernel.nu in (0.5, 1.5):
        rates = (2 * kernel.nu) ** 0.5 / np.asarray(kernel.length_scale)
        scaled = points * rates
        distances = cdist(scaled, scaled if others is None else others * rates)
        decay = np.exp(-distances)
        return decay if kernel.nu == 0.5 else decay * (1 + distances)
    return kernel(points, others)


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
        departure = theta - self.centre
        return departure.dot(departure) / (-2 * LOG_PARAMETER_SD**2)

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
        cross = np.empty((len(points), len(self.sites)))
        cross[:] = evaluate(self.kernel, points, self.sites)
        if self.surface:
            cross[twins >= 0] = self.matrix(theta)[twins[twins >= 0]]
        return cross, self.kernel.diag(points) * (1 + JITTER)

    def _places(self, points: Floats) -> tuple[Floats, Ints | None]:
        if self.surface and len((places := distinct_rows(points))[0]) < len(points):
            return places
        return points, None

    def _among(self, theta: Floats, points: Floats, inverse: Ints | None) -> Floats:
        self._set(theta)
        matrix = np.empty((len(points), len(points)))
        matrix[:] = evaluate(self.kernel, points)
        if inverse is not None:
            matrix = matrix[np.ix_(inverse, inverse)]
        matrix.ravel()[:: len(matrix) + 1] *= 1 + JITTER
        return matrix

    def _set(self, theta: Floats) -> None:
        values = np.exp(theta)
        for owner, name, part in self.slots:
            setattr(owner, name, values[part])
