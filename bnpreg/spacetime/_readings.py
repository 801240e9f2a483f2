"""Gaussian algebra for replicates that each have readings at only some of the sites."""

from functools import cached_property

import numpy as np

from bnpreg._samplers.submatrices import Submatrices
from bnpreg._typing import Bools, Floats, Ints
from bnpreg.spacetime._gaussian import inverse_root, log_density, log_determinant, root

BATCH_CELLS = 2**20


class Readings:
    """Which cells of (replicates, sites) were observed."""

    def __init__(self, observed: Bools) -> None:
        self.observed, self.complete = np.ascontiguousarray(observed), bool(observed.all())
        masks, patterns = np.unique(observed, axis=0, return_inverse=True)
        self.masks, self.patterns = np.ascontiguousarray(masks), patterns.ravel()
        self.sparse = bool(observed.mean() < 0.5)


class Noise:
    """N(0, Σ) at each replicate's observed sites o.

    Where most are observed, only the small block of Σ⁻¹ at the missing ones is factorised.
    """

    def __init__(self, readings: Readings, covariance: Floats) -> None:
        self.readings, self.covariance = readings, covariance

    @cached_property
    def root(self) -> Floats:
        return root(self.covariance)

    @cached_property
    def whitener(self) -> Floats:
        return inverse_root(self.root)

    @cached_property
    def precision(self) -> Floats:
        return np.ascontiguousarray(self.whitener.T @ self.whitener)

    def solve(self, replicates: Ints, vectors: Floats) -> tuple[Floats, Floats]:
        """Σ_oo⁻¹ v_o, with 0 at other sites, for (n, J, sites) vectors; and each log |Σ_oo|."""
        readings = self.readings
        if readings.sparse:
            return self._solve_blocks(self.covariance, readings.masks, replicates, vectors)
        if readings.complete:
            return self._pull(vectors), np.full(len(replicates), log_determinant(self.root))
        observed = readings.observed[replicates, None]
        pulled = self._pull(vectors * observed)
        fill, blocks = self._solve_blocks(self.precision, ~readings.masks, replicates, pulled)
        return (pulled - self._pull(fill)) * observed, blocks + log_determinant(self.root)

    def log_likelihood(self, residuals: Floats) -> float:
        """That of the observed cells of all replicates, up to a constant."""
        if self.readings.complete:
            return log_density(residuals, self.covariance)
        solved, determinants = self.solve(np.arange(len(residuals)), residuals[:, None])
        return -0.5 * (determinants.sum() + np.vdot(solved, residuals))

    def distances(self, fields: Floats, surfaces: Floats) -> Floats:
        """The quadratic form in Σ_oo⁻¹ of each field less each surface."""
        size, parts = max(1, BATCH_CELLS // surfaces.size), []
        for replicates in np.split(np.arange(len(fields)), np.arange(size, len(fields), size)):
            errors = fields[replicates, None] - surfaces
            parts.append(np.einsum("rks,rks->rk", self.solve(replicates, errors)[0], errors))
        return np.concatenate(parts)

    def information(self, replicates: Ints) -> Floats:
        """The sum of these replicates' Σ_oo⁻¹, as a matrix over all sites."""
        patterns, counts = np.unique(self.readings.patterns[replicates], return_counts=True)
        blocks = Submatrices(self.covariance, self.readings.masks)
        return blocks.sum_inverses(patterns, counts.astype(float))

    def complete(self, residuals: Floats, sds: Floats | float, rng: np.random.Generator) -> Floats:
        """Draw the missing cells, by correcting a draw of the prior."""
        if self.readings.complete:
            return residuals
        prior = sds * (rng.normal(size=residuals.shape) @ self.root.T)
        solved = self.solve(np.arange(len(residuals)), (residuals - prior)[:, None])[0][:, 0]
        return np.where(self.readings.observed, residuals, prior + solved @ self.covariance)

    def _pull(self, vectors: Floats) -> Floats:
        return (vectors.reshape(-1, vectors.shape[2]) @ self.precision).reshape(vectors.shape)

    def _solve_blocks(
        self, matrix: Floats, masks: Bools, replicates: Ints, vectors: Floats
    ) -> tuple[Floats, Floats]:
        patterns = self.readings.patterns[replicates]
        order = np.argsort(patterns, kind="stable")
        solved, determinants = np.empty(vectors.shape), np.empty(len(order))
        solved[order], determinants[order] = Submatrices(matrix, masks).solve(
            patterns[order], np.ascontiguousarray(vectors[order])
        )
        return solved, determinants
