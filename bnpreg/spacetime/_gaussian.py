"""Dense Gaussian algebra, by direct calls to LAPACK since SciPy's checks outlast small solves."""

import math

import numpy as np
from scipy.linalg import lapack

from bnpreg._typing import Floats


def root(matrix: Floats) -> Floats:
    """The lower Cholesky factor; raises `LinAlgError` if there is none."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not math.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")
    return factor


def inverse_root(factor: Floats) -> Floats:
    return lapack.dtrtri(factor, lower=True)[0]


def solve(factor: Floats, columns: Floats) -> Floats:
    """Solve with the matrix whose `root` is `factor`."""
    return lapack.dpotrs(factor, columns, lower=True)[0]


def log_determinant(factor: Floats) -> float:
    return 2 * np.log(factor.diagonal()).sum()


def log_density(vectors: Floats, covariance: Floats) -> float:
    """That of independent centred rows, up to a constant."""
    factor = root(covariance)
    whitened = lapack.dtrtrs(factor, vectors.T, lower=True)[0].ravel("K")
    return -0.5 * (len(vectors) * log_determinant(factor) + float(whitened @ whitened))


def draw_gaussian(precision: Floats, shift: Floats, rng: np.random.Generator) -> Floats:
    """A draw of N(precision⁻¹ shift, precision⁻¹)."""
    factor = root(precision)
    return solve(factor, shift + factor @ rng.normal(size=len(shift)))


def draw_centred(covariance: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Draws along a new last axis; the factorisation pivots, as the covariance may be singular."""
    factor, pivots, rank, _ = lapack.dpstrf(covariance, lower=True)
    return rng.normal(size=(*shape, rank)) @ np.tril(factor)[pivots.argsort(), :rank].T
