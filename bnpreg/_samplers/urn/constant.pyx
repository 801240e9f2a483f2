"""PPMx's expert: one normal for each cluster."""

import numpy as np

cimport cython
from libc.math cimport exp, fmax, fmin, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.atoms cimport AtomLoops
from bnpreg._samplers.loops.clusters cimport CENTRE, CURVATURE, LANES, OFFSET
from bnpreg._samplers.urn.factors cimport Expert, slot_terms
from bnpreg._samplers.urn.priors cimport MeanPrior, NoisePrior

cdef enum:  # statistics, of the responses less `origin`
    SUM = 0
    SQUARES = 1


@cython.final
cdef class ConstantExpert(Expert):
    """y ~ N(μ_k, σ_k²), with μ_k integrated out while rows move.

    `origin` is any typical response; it keeps sums of squares and single precision accurate.
    """

    def __init__(self, NoisePrior noise, MeanPrior means, origin=0.0):
        Expert.__init__(self, 2, 3, 2)
        self.noise, self.means, self.origin = noise, means, origin
        for prior in noise, means:
            self.adopt(prior)

    def draw(self, rng):
        variances, means = np.array(self.parameters[:self.partition.n_slots].T)
        means[self.partition.candidate] = self.means.centre[0]
        variances[self.partition.candidate] += self.means.variance[0]
        return Expert.draw(self, rng) | {"means": means, "variances": variances}

    cdef void draw_prior(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        self.parameters[k, VARIANCE] = self.noise.draw_prior(rng)

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        cdef double y = self.partition.y[i] - self.origin
        self.statistics[k, SUM] += sign * y
        self.statistics[k, SQUARES] += sign * y * y

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        cdef float* term = slot_terms(self.table, k)
        cdef double variance = self.parameters[k, VARIANCE], spread = self.means.variance[0]
        cdef double inverse = 1 / (variance + self.partition.sizes[k] * spread)
        term[CENTRE * LANES] = inverse * (
            variance * (self.means.centre[0] - self.origin) + spread * self.statistics[k, SUM]
        )
        variance *= 1 + spread * inverse
        term[CURVATURE * LANES] = 0.5 / variance
        term[OFFSET * LANES] = -0.5 * log(variance)

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        cdef double y = self.partition.y[i] - self.origin
        self.loops.add_quadratics(&y, 1, self.table, self.partition.n_blocks, log_w)
        return 0

    cdef void add_atom(self, Py_ssize_t k, AtomLoops* loops, float* log_f,
                       bitgen_t* rng) noexcept nogil:
        """A cluster keeps the parameters that `update` drew."""
        cdef double* atom = &self.parameters[k, 0]
        if not self.partition.sizes[k]:
            atom[VARIANCE] = self.noise.draw_prior(rng)
            atom[MEAN] = self.means.draw_prior(rng)
        loops.add_normal(
            &self.partition.y[0], self.partition.n_rows, atom[MEAN], atom[VARIANCE], log_f
        )

    cdef int update(self, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t i, k
        cdef double n, total, mean, variance, squares
        for k in range(self.partition.n_slots):
            n, total = self.partition.sizes[k], self.statistics[k, SUM]
            if n:
                variance = self.parameters[k, VARIANCE]
                mean = self.means.draw_posterior(self.origin + total / n, variance / n, rng)
                squares = self.scatter(k) + n * (self.origin + total / n - mean) ** 2
                self.parameters[k, MEAN] = mean
                self.parameters[k, VARIANCE] = self.noise.draw_posterior(variance, n, squares, rng)
        self.noise.pool(rng)
        self.means.pool(rng)
        for i in range(self.partition.n_rows):
            if self.lower[i] < self.upper[i]:
                k = self.partition.labels[i]
                self.draw_response(i, self.parameters[k, MEAN], self.parameters[k, VARIANCE], rng)
        return 0

    cdef double scatter(self, Py_ssize_t k) noexcept nogil:
        cdef double total = self.statistics[k, SUM]
        return fmax(self.statistics[k, SQUARES] - total * total / self.partition.sizes[k], 0)

    cdef double rough_odds(self, Py_ssize_t i, Py_ssize_t k, Py_ssize_t other, double spread,
                           double log_odds) noexcept nogil:
        """Odds of slot k over the other, with variances estimated as if from `spread` at first."""
        cdef double variances[2]
        cdef double n, error
        cdef Py_ssize_t side, slot
        for side in range(2):
            slot = other if side else k
            n = self.partition.sizes[slot]
            variances[side] = (self.scatter(slot) + spread) / n
            error = self.partition.y[i] - self.origin - self.statistics[slot, SUM] / n
            log_odds += (side - 0.5) * error * error / variances[side]
        return exp(fmin(fmax(log_odds, -30), 30)) * sqrt(variances[1] / variances[0])

    cdef double propose_variance(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        return self.noise.propose(self.partition.sizes[k] - 1, self.scatter(k), rng)

    cdef double log_evidence(self, Py_ssize_t k, double variance) noexcept nogil:
        """log p(responses, variance) less the log density of proposing that variance."""
        cdef double n = self.partition.sizes[k], total = variance + n * self.means.variance[0]
        cdef double error = self.origin + self.statistics[k, SUM] / n - self.means.centre[0]
        return (
            self.noise.log_weight(variance, n - 1, self.scatter(k))
            - 0.5 * (log(total) + n * error * error / total)
        )
